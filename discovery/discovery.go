// Package discovery lists the instances of a service in etcd, and follows that list.
//
// Instances are stored as etcd's naming/endpoints stores them, so its gRPC resolver finds those
// that [Register] lists, and [Follow] finds those that its Manager adds.
package discovery

import (
	"bytes"
	"encoding/json"
	"errors"
)

var errNoService = errors.New("the service's name is empty")

// An Instance is one place at which a service can be reached.
type Instance struct {
	Addr string
	// Metadata is optional, and any JSON value.
	Metadata json.RawMessage
}

func (i Instance) equal(other Instance) bool {
	return i.Addr == other.Addr && bytes.Equal(i.Metadata, other.Metadata)
}

// record is the value of an instance's key. Op is always 0, which naming/endpoints calls Add.
type record struct {
	Op uint8
	Instance
}

func (i Instance) encode() (string, error) {
	if i.Addr == "" {
		return "", errors.New("the instance's address is empty")
	}
	if len(i.Metadata) == 0 {
		i.Metadata = nil
	} else if !json.Valid(i.Metadata) {
		return "", errors.New("the instance's metadata is not JSON")
	}
	value, err := json.Marshal(record{Instance: i})
	return string(value), err
}

// decode reports whether the value is an instance's at all.
func decode(value []byte) (Instance, bool) {
	var r record
	err := json.Unmarshal(value, &r)
	if string(r.Metadata) == "null" {
		r.Metadata = nil
	}
	return r.Instance, err == nil && r.Addr != ""
}
