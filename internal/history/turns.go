package history

import (
	"cmp"
	"slices"
	"time"

	"github.com/etcdlab/etcdlab/report"
)

// Turn is one acquisition by one of several workers that share no clock. Its moments are the
// revisions of three writes: one that was answered before the worker asked for the lock, and two
// that were sent and answered while it held. So an overlap between two turns is real.
type Turn struct {
	Entry
	// Worker counts from 1.
	Worker               int
	Asked, Entered, Left int64
}

// TurnsJudged is what the turns of all workers at one lock show.
type TurnsJudged struct {
	MutualExclusion, FIFO Judgement
	MostInside            int
	// FIFOShare is nil if the order of joining was not seen.
	FIFOShare *float64
}

// JudgeTurns passes a lock only if every worker was seen to compete with another.
func JudgeTurns(turns []Turn, workers int, tokens bool) TurnsJudged {
	turns = slices.SortedFunc(slices.Values(turns), func(a, b Turn) int { return cmp.Compare(a.Entered, b.Entered) })
	witness := Witness{Tokenless: !tokens}
	var inside []Turn
	var overlap Judgement
	for _, turn := range turns {
		inside = slices.DeleteFunc(inside, func(earlier Turn) bool {
			if earlier.Left < turn.Entered {
				witness.Leave(earlier.Entry)
				return true
			}
			if Excludes(earlier.Shared, turn.Shared) {
				overlap = cmp.Or(overlap, Violated("worker %d was inside at revision %d, while worker %d was inside from revision %d to %d",
					turn.Worker, turn.Entered, earlier.Worker, earlier.Entered, earlier.Left))
			}
			return false
		})
		witness.Enter(turn.Entry)
		inside = append(inside, turn)
	}

	judged := TurnsJudged{MutualExclusion: cmp.Or(overlap, witness.MutualExclusion()), FIFO: witness.FIFO(), MostInside: witness.MostInside()}
	if share, known := witness.FIFOShare(); known {
		judged.FIFOShare = &share
	}
	competing := competingWorkers(turns)
	for _, judgement := range []*Judgement{&judged.MutualExclusion, &judged.FIFO} {
		if judgement.Verdict == report.Held && competing < workers {
			*judgement = Unknown("only %d of %d workers were seen to compete with another", competing, workers)
		} else if judgement.Verdict == report.Held {
			judgement.Evidence += ", in a round that ordered all workers by etcd's revisions"
		}
	}
	return judged
}

// competingWorkers counts the workers of which one entered while another was asking. The turns are in the order of entry.
func competingWorkers(turns []Turn) int {
	competing := map[int]bool{}
	for i, turn := range turns {
		for _, earlier := range slices.Backward(turns[:i]) {
			if earlier.Entered < turn.Asked {
				break
			}
			if earlier.Worker != turn.Worker {
				competing[earlier.Worker], competing[turn.Worker] = true, true
			}
		}
	}
	return len(competing)
}

// HoldsFit judges exclusive holds by their total length alone: on each name, they have to fit one
// after another into a span that contains them all. That needs clocks that run alike, not clocks that agree.
func HoldsFit(held time.Duration, names int, span time.Duration) Judgement {
	const drift = 1.01
	if held.Seconds() > drift*float64(names)*span.Seconds() {
		return Violated("the holds add up to %v, but all were within %v, so some overlapped", held.Round(time.Millisecond), span.Round(time.Millisecond))
	}
	return Unknown("the holds would fit one after another")
}
