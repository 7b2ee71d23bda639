package report

// Ruling is what a comparison makes of one case, metric or check.
type Ruling string

// The rulings that are findings.
const (
	Regressed Ruling = "regressed"
	// Failing is a check that is violated against expectation, and did not hold in OLD either.
	Failing Ruling = "failing"
)

// The rulings that leave a comparison inconclusive.
const (
	// Suspect is far worse, in trials too scattered to be sure of it.
	Suspect      Ruling = "suspect"
	TooFewTrials Ruling = "too few trials"
	Missing      Ruling = "missing"
	// Undecided is an unknown verdict, a control that held, or figures that cannot be set side by side.
	Undecided Ruling = "undecided"
)

// The rulings that pass.
const (
	Same     Ruling = "same"
	Improved Ruling = "improved"
	// Noise is a change past the threshold that chance explains.
	Noise Ruling = "noise"
	// Tolerated is a check for which either verdict is expected.
	Tolerated Ruling = "tolerated"
	Added     Ruling = "added"
)

// Outcome is what the ruling amounts to, if it gates.
func (r Ruling) Outcome() Outcome {
	switch r {
	case Regressed, Failing:
		return Finding
	case Same, Improved, Noise, Tolerated, Added:
		return AsExpected
	default:
		return Inconclusive
	}
}

// decisive says that both sides were really held against each other.
func (r Ruling) decisive() bool {
	return r == Same || r == Improved || r == Noise || r == Regressed
}
