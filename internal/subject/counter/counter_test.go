package counter_test

import (
	"testing"

	"github.com/etcdlab/etcdlab/internal/subject/counter"
)

func TestOnlyFullFencingStopsAStaleWriteBetweenTheNextHoldersReadAndWrite(t *testing.T) {
	for fencing, want := range map[counter.Fencing]int64{counter.Unfenced: 1, counter.FencedWrites: 1, counter.FullyFenced: 0} {
		c := counter.New(fencing)
		a, b := c.Read("A", 1), c.Read("B", 2)
		c.Write("A", 1, a.Value+1)
		c.Write("B", 2, b.Value+1)
		if lost := c.Accesses().LostUpdates(); lost != want {
			t.Errorf("fencing %s lost %d updates: %s", fencing, lost, c.Accesses().Summary())
		}
		if late := c.Write("A", 1, 1); late.Refused == (fencing == counter.Unfenced) {
			t.Errorf("fencing %s: a stale write after a newer one: %+v", fencing, late)
		}
	}
}
