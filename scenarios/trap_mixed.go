package scenarios

import "github.com/etcdlab/etcdlab/internal/history"

var mixedTrap = trap{
	name: "mixed", applies: func(s subject) bool { return s.other != nil }, ttl: longTTL,
	why:    "Libraries keep a lock under different keys, so one name is two locks.",
	remedy: "Have every program that shares a lock use one library, or libraries with the same keys.",
	script: func(s *scene) history.Judgement {
		theirs := s.at
		theirs.cast = &wrapped{wrapper: *s.subject.other}
		rival := s.partyAt(theirs, "B (the other)")
		rival.hold().release() // shows how long it takes to start
		a := s.party("A").hold()
		b := rival.wait()
		if b.enters(patience + theirs.slack()) {
			s.needOverlap(a, b)
			return history.Violated("the other wrapper's job entered while this one's held the same name")
		}
		released := a.release()
		switch {
		case !b.enters(patience + theirs.slack()):
			return history.Unknown("the other wrapper did not enter after this one had let go either")
		case b.at < released:
			return history.Violated("the other wrapper's job entered before this one's let go")
		default:
			return history.Held("the other wrapper entered only after this one had let go")
		}
	},
}
