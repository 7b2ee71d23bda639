package status

import (
	"cmp"
	"context"
	"slices"

	"go.etcd.io/etcd/api/v3/authpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// noEnd is how etcd spells the end of a range that runs to the last key. It is also the first key.
const noEnd = "\x00"

// A span is the keys from one up to, but without, another.
type span struct{ from, end string }

func under(prefix string) span {
	return span{cmp.Or(prefix, noEnd), clientv3.GetPrefixRangeEnd(prefix)}
}

func only(key string) span { return span{key, key + "\x00"} }

// option makes a request for the span's first key cover all of it. To an old etcd,
// permission for a key is not permission for the range that has only that key.
func (s span) option() clientv3.OpOption {
	if s == only(s.from) {
		return clientv3.WithRange("")
	}
	return clientv3.WithRange(s.end)
}

func (s span) overlap(other span) (_ span, exists bool) {
	if s.from = max(s.from, other.from); s.end == noEnd || other.end != noEnd && other.end < s.end {
		s.end = other.end
	}
	return s, s.end == noEnd || s.from < s.end
}

func (s span) covers(other span) bool {
	shared, _ := s.overlap(other)
	return shared == other
}

// permitted returns the parts of a span that the user's roles let it read. etcd tells a user its own roles.
// It returns none for a user who is known by a certificate, since the client does not know that name.
func (r *reader) permitted(ctx context.Context, wanted span) (parts []span) {
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	user, err := r.client.UserGet(ctx, r.client.Username)
	if err != nil {
		return nil
	}
	for _, name := range user.Roles {
		role, err := r.client.RoleGet(ctx, name)
		if err != nil {
			continue
		}
		for _, p := range role.Perm {
			granted := span{cmp.Or(string(p.Key), noEnd), cmp.Or(string(p.RangeEnd), only(string(p.Key)).end)}
			if part, exists := wanted.overlap(granted); exists && p.PermType != authpb.Permission_WRITE && !slices.Contains(parts, part) {
				parts = append(parts, part)
			}
		}
	}
	return parts
}
