package report

import (
	"cmp"
	"maps"
	"slices"
)

// DriverSuffix is added to the name of a driver that calls itself like a built-in subject.
const DriverSuffix = "-driver"

// The first release saved no severities, and marked neither its controls nor its waits. These
// tables say what it meant by its names, so that nothing else has to know a scenario or a check.
var (
	firstWaits = map[string]string{"locks": "wait", "kv": "latency", "watch": "delivery"}

	firstSeverities = map[string]Severity{
		"mutual_exclusion": Safety, "no_lost_update": Safety, "no_lost_write": Safety, "linearizable": Safety,
		"single_leader": Safety, "replies_true": Safety, "complete_in_order": Safety,
		"contend": Safety, "long-hold": Safety, "crash": Safety, "pause": Safety, "cut-off": Safety, "mixed": Safety,
		"dead-waiter": Safety, "shared-session": Safety, "zombie": Safety,

		"progress": Liveness, "converges": Liveness,
		"stuck-waiter": Liveness, "give-up": Liveness, "nested-name": Liveness, "deadline": Liveness, "lost-reply": Liveness,
		"late-watch": Liveness, "vacancy": Liveness, "long-outage": Liveness, "compacted": Liveness, "stale-member": Liveness,

		"leases_kept": Availability, "silent-member": Availability,
	}
)

// migrate fills in what a file of the first release leaves out. It never changes what a file says.
func (f *File) migrate() {
	f.migrateLayout()
	for i, result := range f.Results {
		if result.Params["subject"] == "broken" || result.Params["lock"] == "broken" {
			f.Results[i].Control = result.expectsFailure() || result.Control
		}
		for name, check := range result.Checks {
			check.Severity = cmp.Or(check.Severity, firstSeverities[name])
			result.Checks[name] = check
		}
		for suffix, percentile := range map[string]float64{"_p50": 50, "_p99": 99} {
			name := firstWaits[result.Scenario] + suffix
			if metric, ok := result.Metrics[name]; ok {
				metric.Percentile = cmp.Or(metric.Percentile, percentile)
				result.Metrics[name] = metric
			}
		}
	}
}

// earlierOwners are those of the built-in subjects, for the files that do not name any.
var earlierOwners = map[string]Owner{
	"cas": Ours, "queue": Ours, "handoff": Ours, "rw": Ours, "election": Ours, "etcdlab": Ours, "discovery": Ours,
	"mutex": Etcds, "stock": Etcds, "endpoints": Etcds,
}

// migrateLayout fills in what earlier releases did not say about how to show their results.
func (f *File) migrateLayout() {
	for i, section := range f.Sections {
		switch section.Scenario {
		case "fencing":
			f.Sections[i].Demonstrates = cmp.Or(section.Demonstrates, "no_lost_update")
		case "check":
			f.Sections[i].Final = section.Final || section.Answer != ""
		}
	}
	// A driver could once have a built-in subject's name. Only the default matrix is sure to have none.
	has := func(name string) bool {
		return slices.ContainsFunc(f.Results, func(r Result) bool { return r.Params["subject"] == name })
	}
	if f.Env.DriversApart || has("cas") && has("mutex") && has("stock") && has("endpoints") {
		for i, result := range f.Results {
			if result.Scenario == "check" {
				f.Results[i].Owner = cmp.Or(result.Owner, earlierOwners[result.Params["subject"]])
			}
		}
	}
}

// expectsFailure tells the first release's control from a user's lock that has the same name.
func (r Result) expectsFailure() bool {
	for _, check := range r.Checks {
		if check.Expected == Violated {
			return true
		}
	}
	return false
}

// CurrentParams returns the parameters under the names that today's release gives the same case.
func (r Result) CurrentParams() Params {
	if r.Params["election"] != "etcdlab" {
		return r.Params
	}
	params := maps.Clone(r.Params)
	params["election"] = "election"
	return params
}

// NoLongerDefault reports whether earlier releases ran the case by default, and today's only on request.
func (r Result) NoLongerDefault() bool {
	return r.Params["subject"] == "handoff" || r.Scenario == "locks" && r.Params["lock"] == "handoff"
}

// AsDriver returns the result under the name that its subject has today, if that was a driver with a
// built-in subject's name. Only a file without Env.DriversApart can have such a driver.
func (r Result) AsDriver() Result {
	r.Params = maps.Clone(r.Params)
	for _, param := range []string{"subject", "lock", "election"} {
		if name, ok := r.Params[param]; ok {
			r.Params[param] = name + DriverSuffix
		}
	}
	return r
}
