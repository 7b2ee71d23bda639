package compare

import "github.com/etcdlab/etcdlab/report"

// Ruling is what a comparison makes of one case, metric or check.
type Ruling string

// The rulings that are findings.
const (
	Regressed Ruling = "regressed"
	// Failing is a check that should pass and fails, but that did not pass in OLD either.
	Failing Ruling = "failing"
)

// The rulings that leave a comparison inconclusive.
const (
	// Suspect is a metric that looks worse, but whose trials or machine varied too much to be sure.
	Suspect Ruling = "suspect"
	// MaybeDrift is a speed that is worse, in runs that cannot show whether the machine was slower.
	MaybeDrift   Ruling = "maybe drift"
	TooFewTrials Ruling = "too few trials"
	Missing      Ruling = "missing"
	// NotJudged is a speed from runs that were set up differently, as on two machines.
	NotJudged Ruling = "not judged"
	// LeftOut is a check that OLD has, and that does not apply to the subject in NEW.
	LeftOut Ruling = "left out"
	// Undecided is an unknown verdict, a control that passed, or figures in different units.
	Undecided Ruling = "undecided"
)

// The rulings that pass.
const (
	Same     Ruling = "same"
	Improved Ruling = "improved"
	// Noise is a change past the threshold that chance explains.
	Noise Ruling = "noise"
	// Drift is a change past the threshold that the reference shares.
	Drift Ruling = "drift"
	// Tolerated is a check for which either verdict is expected.
	Tolerated Ruling = "tolerated"
	Added     Ruling = "added"
)

// Outcome is what the ruling amounts to, if it gates.
func (r Ruling) Outcome() report.Outcome {
	switch r {
	case Regressed, Failing:
		return report.Finding
	case Same, Improved, Noise, Drift, Tolerated, Added:
		return report.AsExpected
	default:
		return report.Inconclusive
	}
}

// Decisive reports whether the two sides were really compared, so that the ruling could have been a failure.
func (r Ruling) Decisive() bool {
	return r == Same || r == Improved || r == Noise || r == Drift || r == Regressed
}
