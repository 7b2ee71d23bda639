package history

import "sync"

// rememberedNames is how many lock names keep their witness while they are idle, so that their tokens
// are compared over the whole run. Any other name's tokens are compared only while it stays in use.
const rememberedNames = 4096

// Names has a witness for each of many locks, which are numbered from 0. Its size follows the
// attempts that are under way, not the names. The zero Names is ready.
type Names struct {
	// Tokenless is as in Witness.
	Tokenless bool

	mu        sync.Mutex
	witnesses map[int]*namedWitness
	forgotten findings
}

type namedWitness struct {
	Witness
	// sessions has those with an attempt under way.
	sessions map[int]attempts
	// wanting counts the attempts that wait or hold.
	wanting int
}

// attempts are one session's on one name. etcd cannot tell them apart, so once two have overlapped,
// none has a place of its own in the queue until all have ended.
type attempts struct {
	open       int
	overlapped bool
}

// Attempt lasts from before a contender asks for a name until after it has released it.
type Attempt struct {
	names         *Names
	name, session int
	witness       *namedWitness
	entry         Entry
	// hadRival says that somebody else wanted the name when the attempt began.
	hadRival bool
}

// Begin starts an attempt by a session. It has to be ended.
func (n *Names) Begin(name, session int) *Attempt {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.witnesses == nil {
		n.witnesses = map[int]*namedWitness{}
	}
	w := n.witnesses[name]
	if w == nil {
		w = &namedWitness{Witness: Witness{Tokenless: n.Tokenless}, sessions: map[int]attempts{}}
		n.witnesses[name] = w
	}
	earlier := w.sessions[session].open
	w.sessions[session] = attempts{open: earlier + 1, overlapped: earlier > 0}
	w.wanting++
	return &Attempt{names: n, name: name, session: session, witness: w, hadRival: w.wanting > 1}
}

// Enter is as in Witness.
func (a *Attempt) Enter(entry Entry) (violated bool) {
	a.names.mu.Lock()
	entry.Unordered = a.witness.sessions[a.session].overlapped
	a.names.mu.Unlock()
	a.entry = entry
	return a.witness.Enter(entry)
}

// Leave records that the contender is about to release.
func (a *Attempt) Leave() {
	a.witness.Leave(a.entry)
	a.names.mu.Lock()
	defer a.names.mu.Unlock()
	a.witness.wanting--
	a.witness.contended = a.witness.contended || !a.entry.Shared && (a.hadRival || a.witness.wanting > 0)
}

// End records that the contender has released, or failed.
func (a *Attempt) End() {
	a.names.mu.Lock()
	defer a.names.mu.Unlock()
	sessions := a.witness.sessions
	if own := sessions[a.session]; own.open > 1 {
		sessions[a.session] = attempts{own.open - 1, own.overlapped}
		return
	}
	if delete(sessions, a.session); len(sessions) == 0 && a.name >= rememberedNames {
		a.names.forgotten.add(a.witness.findings)
		delete(a.names.witnesses, a.name)
	}
}

// Total returns a witness that has the findings of all names. It is for when every attempt has ended.
func (n *Names) Total() *Witness {
	total := &Witness{findings: n.forgotten}
	for _, w := range n.witnesses {
		total.add(w.findings)
	}
	return total
}
