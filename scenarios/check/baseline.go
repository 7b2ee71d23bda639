package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/scenarios/check/trap"
)

// accept marks the failures that a subject has in a saved run as known ones.
func accept(s subject.Subject, baseline report.File) subject.Subject {
	s.Accepted = map[string]report.Severity{}
	for _, result := range baseline.Results {
		for name, check := range result.Checks {
			_, cause, found := strings.Cut(name, report.CauseSeparator)
			switch {
			case result.Params["subject"] != s.Name || check.Observed != report.Violated:
			case found: // One mistake can break another promise the next time.
				if key := report.CauseSeparator + cause; check.Severity.Graver(s.Accepted[key]) {
					s.Accepted[key] = check.Severity
				}
			case result.Scenario == trap.Scenario:
				s.Accepted[name] = check.Severity
			}
		}
	}
	return s
}

// checkBaseline refuses a saved run that says nothing about the subjects, since that is the wrong file.
func checkBaseline(baseline report.File, subjects []subject.Subject) error {
	for _, result := range baseline.Results {
		if slices.ContainsFunc(subjects, func(s subject.Subject) bool { return s.Name == result.Params["subject"] }) {
			return nil
		}
	}
	return fmt.Errorf("the --baseline is not a run of check on %s; save one with --out", words.And(subject.Catalogue(subjects).Names()))
}
