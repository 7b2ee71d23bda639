package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/etcdlab/etcdlab/internal/words"
)

// Env says where a run was measured. It holds no host name, address, path or secret.
type Env struct {
	Etcd    string `json:"etcd"`
	Members int    `json:"members"`
	// Machine tells two machines apart: "linux/amd64, 2 x AMD EPYC, 5f1c09ab".
	Machine string `json:"machine"`
	Seed    int64  `json:"seed"`
	// Cluster is set when etcdlab did not start etcd itself. It tells two such clusters apart,
	// since their hardware is not Machine's.
	Cluster string `json:"cluster,omitempty"`
	TLS     bool   `json:"tls,omitempty"`
	// Auth is what clients proved themselves with: "password", "certificate" or nothing.
	Auth string `json:"auth,omitempty"`
	// Storage is where an etcd that etcdlab started kept its data. It is empty where that is not known.
	Storage Storage `json:"storage,omitempty"`
	// DriversApart says that no driver has a built-in subject's name, which earlier releases allowed.
	DriversApart bool `json:"drivers_apart,omitempty"`
	// Conditions are the delays and timers that the run asked for. Those left alone are not listed.
	Conditions []Condition `json:"conditions,omitempty"`
	Started    time.Time   `json:"started,omitzero"`
}

// Storage is a kind of file system.
type Storage string

// The kinds. In memory, as on a tmpfs, an fsync costs nothing.
const (
	OnDisk   Storage = "disk"
	InMemory Storage = "memory"
)

// Differs reports whether both kinds are known, and are not the same.
func (s Storage) Differs(other Storage) bool { return s != "" && other != "" && s != other }

// Condition is one way in which the lab imitated production. Its values are in seconds.
type Condition struct {
	// Name is rtt, peer_rtt, fsync, heartbeat or election_timeout.
	Name  string  `json:"name"`
	Asked float64 `json:"asked"`
	// Measured is zero if the condition was not measured.
	Measured float64 `json:"measured,omitempty"`
}

// Security describes how clients connected: "TLS and password auth". It is empty for plain text
// with no login.
func (e Env) Security() string {
	var tls, auth string
	if e.TLS {
		tls = "TLS"
	}
	if e.Auth != "" {
		auth = e.Auth + " auth"
	}
	return words.Join(" and ", tls, auth)
}

// Asked describes the conditions that the run asked for: "fsync 4ms, rtt 2ms". Two runs had the
// same conditions if these texts are equal, whatever they measured.
func (e Env) Asked() string {
	var asked []string
	for _, condition := range e.Conditions {
		if condition.Asked != 0 {
			asked = append(asked, fmt.Sprint(condition.Name, " ", time.Duration(condition.Asked*1e9).Round(time.Microsecond)))
		}
	}
	slices.Sort(asked)
	return strings.Join(asked, ", ")
}

// Setup describes everything that two runs must share for their trials to be pooled: the etcd, the
// security, the conditions and the machine.
func (e Env) Setup() string {
	etcd := "etcd " + cmp.Or(e.Etcd, "unknown")
	if e.Cluster != "" {
		etcd += " (cluster " + e.Cluster + ")"
	}
	if e.Storage == InMemory {
		etcd += " in memory"
	}
	return words.Join(" on ", words.Join(" with ", etcd, words.Join(", ", e.Security(), e.Asked())), e.Machine)
}
