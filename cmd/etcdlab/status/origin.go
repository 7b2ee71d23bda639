package status

import (
	"encoding/json"
	"os"
	"time"
)

// Origin is the value that "etcdlab lock" gives its key. It leaves out the job's arguments, which may hold secrets.
type Origin struct {
	Host    string    `json:"host,omitempty"`
	PID     int       `json:"pid,omitempty"`
	Started time.Time `json:"started,omitzero"`
}

// OwnOrigin describes this process.
func OwnOrigin() Origin {
	host, _ := os.Hostname() // A lock works without it.
	return Origin{Host: host, PID: os.Getpid(), Started: time.Now().UTC().Truncate(time.Second)}
}

func (o Origin) String() string {
	text, _ := json.Marshal(o) // It fails only for a clock that is past the year 9999.
	return string(text)
}

// originIn returns the empty Origin for any other value. That includes a time that Go reads
// but refuses to write, such as one in the zone +24:00.
func originIn(value []byte) (o Origin) {
	if json.Unmarshal(value, &o) != nil || o.PID == 0 || o.String() == "" {
		return Origin{}
	}
	return o
}

// isOrigin reports whether a value is exactly what "etcdlab lock" writes.
func isOrigin(value []byte) bool {
	o := originIn(value)
	return !o.Started.IsZero() && o.String() == string(value)
}
