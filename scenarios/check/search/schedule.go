package search

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// phase is where a client stands in its turn.
type phase string

const (
	idle      phase = "idle"
	acquiring phase = "acquire"
	// waking is the part of a wait that follows the holder's release.
	waking    phase = "wake"
	holding   phase = "hold"
	releasing phase = "release"
)

// step is a moment in a client's turn: a message of some kind, or the beginning of a phase.
type step struct {
	role    string
	phase   phase
	message string
}

// begins stands for the message of a step that is the beginning of its phase.
const begins = "begins"

func (s step) String() string { return fmt.Sprintf("%s.%s.%s", s.role, s.phase, s.message) }

// strike is some faults, one after the other, at the first time that a step is taken.
type strike struct {
	step
	faults []*faultKind
}

func (s strike) faultNames() string {
	var names []string
	for _, f := range s.faults {
		names = append(names, f.name)
	}
	return strings.Join(names, "+")
}

// Schedule is a workload and what is done to it. Each strike waits until the one before it has landed.
type Schedule struct {
	workload *workload
	strikes  []strike
}

// String is what --replay takes: "holder:A.hold.renew=stall,A.release.txn-delete=lose".
func (s Schedule) String() string {
	var strikes []string
	for _, strike := range s.strikes {
		strikes = append(strikes, strike.String()+"="+strike.faultNames())
	}
	return strings.TrimSuffix(s.workload.name+":"+strings.Join(strikes, ","), ":")
}

const maxStrikes = 100

var strikeForm = regexp.MustCompile(`^([A-Z])\.(idle|acquire|wake|hold|release)\.([a-z-]+)=([a-z+-]+)$`)

// Parse reads what String wrote.
func Parse(text string) (s Schedule, _ error) {
	name, rest, _ := strings.Cut(strings.TrimSpace(text), ":")
	i := slices.IndexFunc(workloads, func(w *workload) bool { return w.name == name })
	if i < 0 {
		return s, fmt.Errorf("no workload is called %.40q; copy the schedule from a failure's repeat command", name)
	}
	s.workload = workloads[i]
	for text := range strings.FieldsFuncSeq(rest, func(r rune) bool { return r == ',' }) {
		parts := strikeForm.FindStringSubmatch(text)
		if parts == nil || int(parts[1][0]-'A') >= s.workload.clients {
			return s, fmt.Errorf("%.80q is not CLIENT.PHASE.MESSAGE=FAULT for a client of that workload; copy the schedule from a failure's repeat command", text)
		}
		next := strike{step: step{parts[1], phase(parts[2]), parts[3]}}
		for name := range strings.SplitSeq(parts[4], "+") {
			i := slices.IndexFunc(faults, func(f *faultKind) bool { return f.name == name })
			if i < 0 {
				return s, fmt.Errorf("no fault is called %.40q", name)
			}
			next.faults = append(next.faults, faults[i])
		}
		if s.strikes = append(s.strikes, next); len(s.strikes) > maxStrikes {
			return s, errors.New("a schedule has at most 100 strikes")
		}
	}
	return s, nil
}

func (s Schedule) with(next strike) Schedule {
	return Schedule{s.workload, append(slices.Clip(s.strikes), next)}
}

func (s Schedule) without(i int) Schedule {
	return Schedule{s.workload, slices.Delete(slices.Clone(s.strikes), i, i+1)}
}

func (s Schedule) allFaults() (all []*faultKind) {
	for _, strike := range s.strikes {
		all = append(all, strike.faults...)
	}
	return all
}

// strikesEtcd reports whether the schedule needs a cluster that other schedules do not use.
func (s Schedule) strikesEtcd() bool {
	return slices.ContainsFunc(s.allFaults(), func(f *faultKind) bool { return f.onEtcd != nil })
}

// strikesProcess reports whether a client needs a process of its own.
func (s Schedule) strikesProcess(role string) bool {
	return slices.ContainsFunc(s.strikes, func(strike strike) bool { return strike.role == role && strike.onProcess() })
}

func (s strike) onProcess() bool {
	return slices.ContainsFunc(s.faults, func(f *faultKind) bool { return f == freeze || f == kill || f == freezeMain || f == killAll })
}
