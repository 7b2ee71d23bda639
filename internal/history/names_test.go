package history

import (
	"testing"

	"github.com/etcdlab/etcdlab/report"
)

func enterName(n *Names, name, session int, token int64) *Attempt {
	a := n.Begin(name, session)
	a.Enter(Entry{Token: token, Joined: token})
	return a
}

func (a *Attempt) finish() {
	a.Leave()
	a.End()
}

func TestEachNameIsJudgedByItself(t *testing.T) {
	var n Names
	first, other := enterName(&n, 0, 0, 7), enterName(&n, 1, 1, 5)
	first.finish()
	other.finish()
	if n.Total().Repeated() {
		t.Error("two names counted as one")
	}
	enterName(&n, 1, 0, 6).finish()
	if total := n.Total(); total.MutualExclusion().Verdict != report.Held || total.FIFO().Verdict != report.Held {
		t.Errorf("got %+v and %+v", total.MutualExclusion(), total.FIFO())
	}
	enterName(&n, 0, 0, 6).finish()
	if total := n.Total(); total.MutualExclusion().Verdict != report.Violated || total.FIFO().Verdict != report.Violated {
		t.Errorf("after a stale token, got %+v and %+v", total.MutualExclusion(), total.FIFO())
	}
}

func TestNamesAreForgottenButTheirOverlapsAreNot(t *testing.T) {
	n := Names{Tokenless: true}
	first, second := enterName(&n, 1e6, 0, 0), enterName(&n, 1e6, 1, 0)
	first.finish()
	second.finish()
	for name := range 10 * rememberedNames {
		enterName(&n, name, 0, 0).finish()
	}
	if total := n.Total(); len(n.witnesses) > rememberedNames || total.MostInside() != 2 || total.MutualExclusion().Verdict != report.Violated {
		t.Errorf("%d witnesses, and %+v", len(n.witnesses), total.MutualExclusion())
	}
}

func TestAttemptsThatOverlapOnOneSessionHaveNoOrderAndATokenlessLockNeedsNoTokens(t *testing.T) {
	n := Names{Tokenless: true}
	waiting := n.Begin(0, 0)
	enterName(&n, 0, 0, 9).finish()
	waiting.Enter(Entry{Joined: 3})
	waiting.finish()
	if total := n.Total(); total.Ordered() || total.MutualExclusion().Verdict != report.Held {
		t.Errorf("got %+v and %+v", total.MutualExclusion(), total.FIFO())
	}
}
