package status

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/etcdlab/etcdlab/internal/client/claim"
)

// A role is what a key is to one name, as far as its spelling and its value show.
type role int

const (
	// stray is data, a key of a nested name, or anything else that is not understood.
	stray role = iota
	// single is the key that is the name itself.
	single
	instance

	// The rest stand in the name's queue.

	stockMutex
	stockReader
	stockWriter
	ourWriter
	ourReader
	// candidate has a value of its caller's, so any library may have written it.
	candidate
	// guessed is named after some generated ID other than its lease.
	guessed
	roles
)

func (r role) queues() bool { return r >= stockMutex }

var (
	// stockRW matches the keys of recipes.RWMutex, which end with the time in nanoseconds.
	stockRW     = regexp.MustCompile(`(?s)^(.*)/(read|write)/\d{18,19}$`)
	generatedID = regexp.MustCompile(`^[^/]*[0-9a-fA-F]{12}[^/]*$`)
)

// queueOf returns the name in whose queue a key stands, if its spelling alone shows that.
func queueOf(key []byte, lease int64) (name string, _ role) {
	name, last, nested := splitLast(string(key))
	if !nested || lease == 0 {
		return "", stray
	}
	for _, base := range []int{16, 10} {
		if id, err := strconv.ParseInt(last, base, 64); err == nil && id == lease {
			return name, stockMutex
		}
	}
	if strings.HasSuffix(name, "/read") && stockRW.Match(key) {
		return strings.TrimSuffix(name, "/read"), stockReader
	}
	if strings.HasSuffix(name, "/write") && stockRW.Match(key) {
		return strings.TrimSuffix(name, "/write"), stockWriter
	}
	if at := strings.LastIndex(name, "/~"); at >= 0 && claim.IsReader(name[:at], &mvccpb.KeyValue{Key: key}) {
		return name[:at], ourReader
	}
	return "", stray
}

func splitLast(key string) (parent, last string, nested bool) {
	at := strings.LastIndexByte(key, '/')
	return key[:max(at, 0)], key[at+1:], at >= 0
}

// within reports whether a key is at or under a name.
func within(name string, key []byte) bool {
	return len(key) >= len(name) && string(key[:len(name)]) == name && (len(key) == len(name) || key[len(name)] == '/')
}

// isInstance knows the value of discovery.Register and of etcd's naming/endpoints. It is strict,
// since a leader's value is often some other JSON with an address.
func isInstance(kv *mvccpb.KeyValue) bool {
	return bytes.HasPrefix(kv.Value, []byte(`{"Op":0,"Addr":"`))
}

// roleOf takes a key that is within the name.
func roleOf(name string, kv *mvccpb.KeyValue) role {
	queue, spelled := queueOf(kv.Key, kv.Lease)
	switch {
	case isInstance(kv):
		return instance
	case len(kv.Key) == len(name):
		return single
	case spelled == stray && claim.IsContender(name, kv) && generatedID.Match(kv.Key[len(name)+1:]):
		return guessed
	case spelled == stray || queue != name:
		return stray
	case spelled != stockMutex || len(kv.Value) == 0:
		return spelled
	case claim.Value(kv) == "" || isOrigin(kv.Value):
		return ourWriter
	}
	return candidate
}

// An entry is a key with its role.
type entry struct {
	*mvccpb.KeyValue
	role role
	// rival says that etcdlab's locks wait for the key.
	rival bool
}

func newEntry(name string, kv *mvccpb.KeyValue) entry {
	return entry{kv, roleOf(name, kv), len(kv.Key) > len(name) && claim.IsContender(name, kv)}
}

// waitsFor is each library's rule for an older key under the name. Where
// the library is not known, it is that of etcd's recipes, which wait for any key.
func (r role) waitsFor(name string, older entry) bool {
	switch r {
	case ourWriter:
		return older.rival
	case ourReader:
		return older.rival && older.role != ourReader
	case stockReader:
		return bytes.HasPrefix(older.Key[len(name):], []byte("/write"))
	default:
		return true
	}
}

// surelyWaitsFor is false if the key may just as well be ignored. etcdlab's elections ignore data
// and nested names, and recipes.RWMutex misses a key that is written again before it gets to it.
func (e entry) surelyWaitsFor(older entry) bool {
	switch e.role {
	case guessed:
		return false
	case candidate:
		return older.rival
	case stockReader, stockWriter:
		return older.ModRevision < e.CreateRevision
	default:
		return true
	}
}
