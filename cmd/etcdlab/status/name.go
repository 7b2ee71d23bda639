package status

import (
	"context"
	"fmt"
	"slices"
)

// nameKeys is what could be read of a name, in any of its spellings.
type nameKeys struct {
	snapshot
	// partial says that keys under the name are missing, and ownHidden that the name's own key may be.
	partial, ownHidden bool
	notes              []string
}

// limit keeps a name from being called free when not all of it could be seen.
func (n nameKeys) limit(state State) State {
	if state == Free && n.ownHidden {
		return Unknown
	}
	return state
}

// readName reads the keys at and under a name, at a revision or at the latest for 0.
func (r *reader) readName(ctx context.Context, name string, revision int64) (n nameKeys, err error) {
	name = bare(name)
	n.snapshot, err = r.readSpan(ctx, under(name+"/"), revision)
	hidden := denied(err)
	if n.partial = n.unread > 0 || hidden; hidden {
		n.notes = append(n.notes, fmt.Sprintf("This user may not read the keys under %s, where a queue would be.", quoted(name+"/")))
	} else if err != nil {
		return n, err
	}
	if err = r.addKeys(ctx, &n.snapshot, name); hidden && (denied(err) || name == "") {
		return n, errNoPermission
	} else if n.ownHidden = denied(err); n.ownHidden {
		n.notes = append(n.notes, fmt.Sprintf("This user may not read the key %s, where a lock of one key would be.", quoted(name)))
	} else if err != nil {
		return n, err
	}
	if n.unread > 0 {
		n.notes = append(n.notes, fmt.Sprintf("There are too many keys under this name to read: %d more, any of which may hold or block it.", n.unread))
	}
	return n, nil
}

// addQueueByLeases finds a name's contenders among more keys than can be read, if the leases can be.
func (r *reader) addQueueByLeases(ctx context.Context, found *nameKeys, name string) error {
	if name = bare(name); found.unread == 0 || r.local {
		return nil
	}
	leases, err := r.listLeases(ctx)
	if refused(err) || denied(err) {
		return nil
	} else if err != nil {
		return err
	}
	s := newSurvey(name + "/")
	if err := r.scan(ctx, leases, s); err != nil {
		return err
	}
	return r.addKeys(ctx, &found.snapshot, slices.Concat(s.queues[name], s.queues[name+"/"])...)
}
