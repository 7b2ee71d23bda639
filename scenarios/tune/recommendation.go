package tune

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/scenarios/probe"
)

// choice is what one TTL would bring at worst. Times are in seconds.
type choice struct {
	ttl time.Duration
	// failover includes the death of etcd's leader, where that was measured.
	failover float64
	// A healthy leader can do without etcd for tolerance, and etcd's election can keep it waiting for silence.
	tolerance, silence float64
	fits               bool
	// threat says what can depose a healthy leader at this TTL. It is empty if nothing that was tried can.
	threat string
	trials []report.Result
}

const etcdsElection = "an election of etcd's can depose a healthy leader"

func (c choice) survives() bool { return c.threat == "" }

// closeCall is the share of the silence by which tolerance can differ from one run to the next.
const closeCall = 0.2

// narrowly hedges the claim that a healthy leader survives.
func (c choice) narrowly() string {
	if c.tolerance < c.silence*(1+closeCall) {
		return fmt.Sprintf(" (at %v only just, so another run may disagree)", c.ttl)
	}
	return ""
}

// choices weighs every candidate TTL, shortest first. It returns none unless all were measured in full.
func (s *ttlSearch) choices(results []report.Result, election string) (choices []choice) {
	alone := bench.Matching(results, candidateSection.Scenario, report.Params{"election": election})
	withEtcd := bench.Matching(results, withEtcdSection.Scenario, report.Params{"election": election})
	if len(alone) < len(s.ttls) || s.strikesEtcd && len(withEtcd) < len(s.ttls) ||
		slices.ContainsFunc(slices.Concat(alone, withEtcd), func(r report.Result) bool { return r.Outcome() != report.AsExpected }) {
		return nil
	}
	at := func(results []report.Result, ttl time.Duration, metric string) []float64 {
		return bench.Pool(bench.Where(results, "ttl", ttl.String()), metric)
	}
	// What comes on top of the TTL does not depend on it, so the worst seen at any counts for all.
	var excess, lag float64
	for _, ttl := range s.ttls {
		bound := report.Max.Of(at(alone, ttl, "failover_bound"))
		if s.strikesEtcd {
			bound = max(bound+s.etcdsDelay().Seconds(), report.Max.Of(at(withEtcd, ttl, "failover_bound")))
		}
		excess = max(excess, bound-ttl.Seconds())
	}
	longestElection := max(s.longestElection().Seconds(), report.Max.Of(bench.Pool(withEtcd, "etcd_election")))
	for _, ttl := range s.ttls {
		c := choice{ttl: ttl, failover: ttl.Seconds() + excess, trials: bench.Where(alone, "ttl", ttl.String())}
		if c.fits = c.failover <= s.under.Seconds(); s.strikesEtcd {
			// A client with a longer TTL may be slower to try again, but not quicker.
			lag = max(lag, report.Max.Of(at(withEtcd, ttl, "renewal_lag")))
			c.tolerance, c.silence = report.Min.Of(at(alone, ttl, "tolerance")), longestElection+lag
			if outlasts := c.tolerance >= c.silence && report.Sum.Of(at(withEtcd, ttl, "sessions_lost")) == 0; !outlasts {
				c.threat = etcdsElection
			}
		}
		if c.survives() && s.survive > 0 && slices.Contains(at(alone, ttl, "deposed"), 1) {
			c.threat = fmt.Sprintf("a stall of %v deposed a healthy leader in %s at TTL %v", s.survive, deposals(c.trials), ttl)
		}
		for i := range choices { // What is too short at this TTL is too short at a shorter one.
			choices[i].threat = cmp.Or(choices[i].threat, c.threat)
		}
		choices = append(choices, c)
	}
	return choices
}

// recommend adds the answer of a tuning to the file. The other sections then only support it.
func (s *ttlSearch) recommend(file *report.File) {
	if len(file.Results) == 0 {
		return
	}
	for i := range file.Sections {
		section := &file.Sections[i]
		section.Answer, section.Conclusion = "", section.Answer
	}
	section, measured := recommendationSection, file.Results
	var answers []string
	var tradeOffs, recommendations []report.Result
	for _, election := range s.elections {
		choices := s.choices(measured, election.Name)
		result, answer := s.recommendation(choices)
		if len(s.elections) > 1 {
			result.Params["election"], answer = election.Name, election.Name+": "+answer
		}
		recommendations, answers = append(recommendations, result), append(answers, answer)
		for _, c := range choices {
			if s.strikesEtcd {
				tradeOffs = append(tradeOffs, c.result(election.Name))
			}
		}
	}
	section.Answer = bench.Join(answers, " ")
	section.Final = file.Outcome() == report.AsExpected // The answer covers the recommendation's check, but not the trials'.
	if tradeOffs != nil {
		file.Sections = append(file.Sections, windowSection)
	}
	if !s.strikesEtcd {
		section.Conclusion, section.Command = s.notCovered(measured)
	}
	file.Sections, file.Results = append(file.Sections, section), slices.Concat(measured, tradeOffs, recommendations)
}

func (s *ttlSearch) recommendation(choices []choice) (_ report.Result, answer string) {
	result, seconds := runner.NewResult("tune", report.Params{"under": s.under.String()}), report.Seconds.Format
	fits := report.Check{Expected: report.Held, Observed: report.Violated, Severity: report.Availability}
	// The choices that fit end at longest, and those that survive begin at shortest.
	longest := len(slices.DeleteFunc(slices.Clone(choices), func(c choice) bool { return !c.fits })) - 1
	shortest := slices.IndexFunc(choices, choice.survives)
	withEtcd := ""
	if s.strikesEtcd {
		withEtcd = " if etcd's leader dies too"
	}
	switch {
	case choices == nil:
		fits.Observed, fits.Evidence = report.Unknown, "not every candidate was measured in full"
		answer = "No TTL can be recommended on these figures; run it again."
	case shortest < 0 && choices[len(choices)-1].threat != etcdsElection:
		fits.Evidence = fmt.Sprintf("even at TTL %v a failover can take %s%s, and %s", choices[0].ttl, seconds(choices[0].failover), withEtcd, choices[0].threat)
		if longest >= 0 {
			fits.Evidence = fmt.Sprintf("%v fits the budget, but %s", choices[longest].ttl, choices[longest].threat)
		}
		// Most clients renew after a third of the TTL, so two thirds of it have to outlast the stall.
		fits.Remedy = fmt.Sprintf("Lower --survive, or raise --under to allow a TTL of %v or more.",
			max((3*s.survive/2).Truncate(time.Second), choices[len(choices)-1].ttl)+time.Second)
		answer = "No TTL is both quick enough and safe: " + fits.Evidence + ". " + fits.Remedy
	case shortest < 0:
		last := choices[len(choices)-1]
		fits.Evidence = fmt.Sprintf("even at TTL %v, %s", last.ttl, last.threat)
		fits.Remedy = "Have the client renew after a third of the TTL, and try again at once, on another member, when a renewal fails. " +
			"If it does so already, shorten etcd's election timeout, or raise --under to try longer TTLs."
		answer = "No TTL that was tried is safe: " + fits.Evidence + "."
	case longest < shortest:
		safe := choices[shortest]
		enough := time.Duration(safe.failover*float64(time.Second)).Truncate(boundMargin) + boundMargin
		fits.Evidence = fmt.Sprintf("even at TTL %v a failover can take %s%s", choices[0].ttl, seconds(choices[0].failover), withEtcd)
		answer = "No TTL fits: " + fits.Evidence + "."
		if longest >= 0 {
			fits.Evidence = fmt.Sprintf("%v fits the budget, but %s; %v outlasts that, but a failover can take %s%s",
				choices[longest].ttl, choices[longest].threat, safe.ttl, seconds(safe.failover), withEtcd)
			answer = "No TTL is both quick enough and safe: " + fits.Evidence + "."
		}
		fits.Remedy = fmt.Sprintf("Allow %v or more and use a TTL of %v, or shorten etcd's election timeout.", enough, safe.ttl)
		if longest >= 0 && choices[longest].threat != etcdsElection {
			fits.Remedy = fmt.Sprintf("Allow %v or more and use a TTL of %v, or lower --survive.", enough, safe.ttl)
		}
		if hedge := safe.narrowly(); hedge != "" {
			fits.Remedy += " A healthy leader then outlasts etcd's election" + hedge + "."
		}
		answer += " " + fits.Remedy
	case s.survive > 0 && len(bench.Pool(choices[longest].trials, "deposed")) == 0:
		fits.Observed = report.Unknown
		fits.Evidence = fmt.Sprintf("%v fits the budget, but no stall could be timed, because the leader was not seen to renew its lease", choices[longest].ttl)
		answer = "No TTL can be recommended: " + fits.Evidence + ". Give --survive 0 to leave the stall out."
	default:
		best := choices[longest]
		fits.Observed, fits.Evidence = report.Held, fmt.Sprintf("a crashed leader is replaced within %s", seconds(best.failover))
		setMetric(result, runner.Higher("recommended_ttl", report.Seconds), best.ttl.Seconds())
		answer = fmt.Sprintf("Use a TTL of %v: %s as long as etcd keeps its own leader, and a stall of %v deposed a healthy one in %s.",
			best.ttl, fits.Evidence, s.survive, deposals(best.trials))
		if s.strikesEtcd {
			answer = fmt.Sprintf("Use a TTL of %v: %s, even%s. From a TTL of %v up a healthy leader outlasts etcd's election%s. At %[1]v a stall of %[6]v deposed one in %s.",
				best.ttl, fits.Evidence, withEtcd, choices[shortest].ttl, choices[shortest].narrowly(), s.survive, deposals(best.trials))
		}
	}
	if s.strikesEtcd && shortest >= 0 {
		setMetric(result, runner.Lower("shortest_safe_ttl", report.Seconds), choices[shortest].ttl.Seconds())
	}
	if fits.Observed == report.Violated {
		fits.Impact = "Whichever TTL you take, a failover can miss the budget, or healthy leaders can be deposed."
		fits.Why = "A dead leader is replaced only when its lease has expired, and etcd's election timeout decides how short a lease can be."
	}
	result.Checks["fits"] = fits
	return result, answer
}

func setMetric(result report.Result, metric runner.Metric, value float64) {
	metric.Samples = []float64{value}
	result.Metrics[metric.Name] = metric.Metric
}

func (c choice) result(election string) report.Result {
	result := runner.NewResult(windowSection.Scenario, report.Params{"election": election, "ttl": c.ttl.String()})
	setMetric(result, runner.Lower("failover_bound", report.Seconds), c.failover)
	setMetric(result, runner.Lower("silence", report.Seconds), c.silence)
	if c.tolerance >= 0 { // It is unknown for a subject that was not seen to renew.
		setMetric(result, runner.Higher("tolerance", report.Seconds), c.tolerance)
	}
	result.Facts["gives_up"] = []string{map[[2]bool]string{
		{true, true}: "nothing", {false, true}: "the budget", {true, false}: "healthy leaders", {false, false}: "both",
	}[[2]bool{c.fits, c.survives()}]}
	return result
}

// notCovered says what a tuning that could not strike etcd leaves open, and gives the command that closes it.
func (s *ttlSearch) notCovered(results []report.Result) (caveat, command string) {
	const gap = "This does not cover the death of etcd's own leader, which lengthens a failover by up to three of its election timeouts, " +
		"and can depose healthy leaders at a short TTL. "
	words := []string{"etcdlab", "tune", "--under", s.under.String(), "--survive", s.survive.String()}
	var builtIn []string
	for _, election := range s.elections {
		if words = append(words, election.Flags...); election.Flags == nil {
			builtIn = append(builtIn, election.Name)
		}
	}
	if builtIn != nil {
		words = append(words, "--election", bench.Join(builtIn, ","))
	}
	three := s.target
	three.Members, three.Endpoints = 3, nil
	probes := bench.Matching(results, probe.Section.Scenario, nil)
	if len(probes) == 0 || len(probes[0].Metrics) == 0 {
		return gap + "This command covers it, on three members that etcdlab starts:", shellescape.QuoteCommand(append(words, three.Flags()...))
	}
	return gap + "etcdlab does not strike your members, so this command covers it on a local cluster with similar delays:",
		shellescape.QuoteCommand(append(words, probe.TwinFlags(probes[0], three.Members)...))
}

var windowSection = report.Section{
	Scenario: "tune-window",
	Title:    "What each TTL gives up",
	About:    "These assume the worst luck in etcd's election, whatever the trials had.",
	Params:   []string{"election", "ttl"},
	Tables: []report.Table{{Columns: []report.Column{
		{Heading: "worst failover", Metric: "failover_bound", Explain: "The leader and etcd's leader die together."},
		{Heading: "tolerates", Metric: "tolerance", Explain: "A healthy leader can do without etcd for this long, if that begins just as a renewal is due."},
		{Heading: "must outlast", Metric: "silence", Explain: "An election of etcd's can keep it from renewing for this long."},
		{Heading: "gives up", Fact: "gives_up"},
	}}},
}

var recommendationSection = report.Section{
	Scenario: "tune", Title: "Recommendation", Params: []string{"election", "under"},
	Tables: []report.Table{{Columns: []report.Column{
		{Heading: "recommended TTL", Metric: "recommended_ttl"},
		{Heading: "shortest safe TTL", Metric: "shortest_safe_ttl", Explain: "It is the shortest of those tried at which a healthy leader outlasts both etcd's election and the stall."},
		{Heading: "fits", Check: "fits"},
	}}},
}
