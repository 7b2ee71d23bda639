package reap

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
)

// judge looks at the holders that have not been killed. A revocation is for good, so asking before each kill misses none.
func (h *host) judge(holders []*process) (err error) {
	inside := 0
	for _, p := range holders {
		if p.killed.Load() {
			continue
		}
		if p.holds.Load() {
			inside++
		}
		if p.leaseID() != 0 && !h.alive(p.leaseID()) {
			err = errors.New("a living holder was reaped")
		}
	}
	if inside > 1 {
		err = errors.Join(err, fmt.Errorf("%d hold at once", inside))
	}
	return err
}

func TestRandomKillsFreezesAndRestartsReapNobodyAlive(t *testing.T) {
	t.Parallel()
	const holders, reapers, round = 3, 2, 10
	faults := 1000
	if testing.Short() {
		faults = 2 * round
	}
	h, random, counts := newHost(t), rand.New(rand.NewPCG(1, 2)), map[string]int{}
	parts := slices.Concat(slices.Repeat([]string{asHolder}, holders), slices.Repeat([]string{asReaper}, reapers))
	var all []*process
	for _, part := range parts {
		all = append(all, h.start(part))
	}
	inside := func() int {
		return slices.IndexFunc(all, func(p *process) bool { return p.holds.Load() && !p.killed.Load() })
	}
	// Nothing expires, so somebody can hold only if every dead holder before it has been reaped.
	recoverAll := func(slots ...int) {
		for _, i := range slots {
			if all[i].killed.Load() {
				all[i] = h.start(parts[i])
			}
		}
		for _, p := range all {
			p.freeze(false)
		}
		labtest.Eventually(t, "a living process holds", func() bool { return inside() >= 0 })
	}
	for n := range faults {
		i := random.IntN(len(all))
		if n%round == 0 {
			recoverAll(random.IntN(holders), holders+random.IntN(reapers))
			i = inside()
		}
		switch p, kills := all[i], random.IntN(2) == 0; {
		case p.killed.Load():
			all[i] = h.start(parts[i])
			counts["restarts of a "+parts[i]]++
			if parts[i] == asHolder && random.IntN(3) > 0 { // The others are struck while they start.
				labtest.Eventually(t, "it has a session", func() bool { return all[i].leaseID() != 0 })
			}
		case kills || p.frozen:
			if err := h.judge(all); err != nil {
				t.Fatalf("after %d faults: %v", n, err)
			}
			if p.kill(); p.holds.Load() {
				counts["kills inside the lock"]++
			}
			counts["kills of a "+parts[i]]++
			_ = p.input.Close()
		default:
			p.freeze(true)
			counts["freezes of a "+parts[i]]++
		}
	}
	recoverAll(0, 1, holders)
	if err := h.judge(all); err != nil {
		t.Fatal(err)
	}
	t.Log(counts)

	// The control is a reaper that takes a frozen holder for dead.
	suspect := all[inside()]
	suspect.freeze(true)
	must.Get(h.client.Revoke(t.Context(), suspect.leaseID()))
	labtest.Eventually(t, "the judge names both mistakes", func() bool {
		return fmt.Sprint(h.judge(all)) == "a living holder was reaped\n2 hold at once"
	})
}
