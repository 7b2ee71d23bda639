package compare

import (
	"maps"
	"slices"
)

// withDriversNamedAsIn renames the cases of an earlier release that a newer run has only under a driver's name.
func (r Run) withDriversNamedAsIn(newer Run) Run {
	if r.env.DriversApart {
		return r
	}
	r.results, r.index, r.members = slices.Clone(r.results), maps.Clone(r.index), maps.Clone(r.members)
	for i, old := range r.results {
		renamed := old.AsDriver()
		_, kept := newer.find(old)
		_, taken := r.find(renamed)
		if _, found := newer.find(renamed); found && !kept && !taken {
			r.results[i], r.index[idOf(renamed)], r.members[idOf(renamed)] = renamed, i, r.members[idOf(old)]
		}
	}
	return r
}
