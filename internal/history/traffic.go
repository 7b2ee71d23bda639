package history

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/etcdlab/etcdlab/internal/clock"
)

// Op is a read or a write of one of several registers, all of which begin at 0. No two writes have
// the same value.
type Op struct {
	Register int
	Write    bool
	Value    int64
	Sent     clock.Instant
	// Answered is 0 if the request failed. Such a write may still have been applied, at any later time.
	Answered clock.Instant
}

// Traffic is a record of operations, in any order.
type Traffic []Op

// fewestOps is how many answered reads, and writes, a record needs before it can pass.
const fewestOps = 10

func (t Traffic) answered(write bool) Traffic {
	return slices.DeleteFunc(slices.Clone(t), func(op Op) bool { return op.Write != write || op.Answered == 0 })
}

// Outage returns the longest wait, from the sending of a write at or after since, until that write
// or a later one was acknowledged. ok is false if none was.
func (t Traffic) Outage(since clock.Instant) (from, to clock.Instant, ok bool) {
	writes := slices.DeleteFunc(slices.Clone(t), func(op Op) bool { return !op.Write || op.Sent < since })
	// Writes that were sent together count as one, so the one answered first must come last.
	rank := func(op Op) clock.Instant { return cmp.Or(op.Answered, math.MaxInt64) }
	slices.SortFunc(writes, func(a, b Op) int { return cmp.Or(cmp.Compare(a.Sent, b.Sent), cmp.Compare(rank(b), rank(a))) })
	next := clock.Instant(math.MaxInt64)
	for _, op := range slices.Backward(writes) {
		if next = min(next, rank(op)); next != math.MaxInt64 && next-op.Sent >= to-from {
			from, to, ok = op.Sent, next, true
		}
	}
	return from, to, ok
}

// NoLostWrite judges whether every member has every acknowledged write. stored has, by member,
// the values whose writes it was found to have applied.
func (t Traffic) NoLostWrite(stored map[string]map[int64]bool) Judgement {
	writes := t.answered(true)
	for _, member := range slices.Sorted(maps.Keys(stored)) {
		if lost := slices.DeleteFunc(slices.Clone(writes), func(op Op) bool { return stored[member][op.Value] }); len(lost) > 0 {
			return Violated("%s lacks %d of %d acknowledged writes", member, len(lost), len(writes))
		}
	}
	if len(writes) < fewestOps || len(stored) == 0 {
		return Unknown("only %d writes were acknowledged, and %d members read", len(writes), len(stored))
	}
	return Held("all %d members have all %d acknowledged writes", len(stored), len(writes))
}

// Linearizable judges whether one order of the operations explains all answers, and agrees with the clock.
func (t Traffic) Linearizable(limit time.Duration) Judgement {
	reads, writes := t.answered(false), t.answered(true)
	seen := map[int64]bool{}
	for _, read := range reads {
		seen[read.Value] = true
	}
	var ops []porcupine.Operation
	for _, op := range t {
		// A failed write that nobody saw fits in after everything else, so it need not be searched for.
		if op.Answered != 0 || op.Write && seen[op.Value] {
			ops = append(ops, porcupine.Operation{Input: op, Call: int64(op.Sent), Return: int64(cmp.Or(op.Answered, math.MaxInt64))})
		}
	}
	switch result := porcupine.CheckOperationsTimeout(registers, ops, limit); {
	case result == porcupine.Illegal:
		return Violated("no order of the %d reads and %d writes explains what was read", len(reads), len(writes))
	case result == porcupine.Unknown:
		return Unknown("the search for an order took more than %v", limit)
	case min(len(reads), len(writes)) < fewestOps:
		return Unknown("only %d reads and %d writes were answered", len(reads), len(writes))
	default:
		return Held("one order explains all %d reads and %d writes", len(reads), len(writes))
	}
}

var registers = porcupine.Model{
	Partition: func(ops []porcupine.Operation) [][]porcupine.Operation {
		byRegister := map[int][]porcupine.Operation{}
		for _, op := range ops {
			register := op.Input.(Op).Register
			byRegister[register] = append(byRegister[register], op)
		}
		return slices.Collect(maps.Values(byRegister))
	},
	Init: func() any { return int64(0) },
	Step: func(state, input, _ any) (bool, any) {
		op := input.(Op)
		return op.Write || op.Value == state, op.Value
	},
}
