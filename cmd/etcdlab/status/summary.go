package status

// Summary is one name of a listing.
type Summary struct {
	Name    string   `json:"name"`
	Kind    Kind     `json:"kind"`
	State   State    `json:"state"`
	Holders []Record `json:"holders"`
	Waiting int      `json:"waiting"`
	// Keys counts the instances of a registration, or the keys that a row of the kind Data stands for.
	Keys int `json:"keys,omitempty"`
	// front is the first few waiters or instances.
	front []Record
}

// Kind says what a name is used for.
type Kind string

// The kinds.
const (
	Mutex        Kind = "lock"
	ReadWrite    Kind = "rw-lock"
	Election     Kind = "election" // any queue whose keys carry their callers' values
	Registration Kind = "registration"
	LeasedKey    Kind = "key" // which may be a lock, or anything else
	Data         Kind = "keys"
)

func (q queue) kind() Kind {
	switch {
	case q.has(ourReader, stockReader, stockWriter):
		return ReadWrite
	case q.has(candidate):
		return Election
	case q.has(stockMutex, ourWriter, guessed):
		return Mutex
	case len(q.holders) == 0:
		return Registration
	}
	return LeasedKey
}

func (q queue) summary() Summary {
	row := Summary{Name: q.name, Kind: q.kind(), State: q.state(), Holders: []Record{}, Waiting: len(q.waiters), Keys: len(q.instances)}
	if q.partial && !q.inUse() {
		row.Kind = Mutex
	}
	for _, p := range q.holders {
		row.Holders = append(row.Holders, q.holder(p).Record)
	}
	for _, p := range q.waiters[:min(len(q.waiters), listedWaiters)] {
		row.front = append(row.front, p.record())
	}
	for _, e := range q.instances[:min(len(q.instances), listedWaiters)] {
		row.front = append(row.front, e.record())
	}
	return row
}

func (s Summary) keys() (keys []*Record) {
	for _, some := range [][]Record{s.Holders, s.front} {
		for i := range some {
			keys = append(keys, &some[i])
		}
	}
	return keys
}
