package history

import (
	"maps"
	"slices"
)

// Converges judges whether every watcher's view of a service has exactly the addresses that are up.
func Converges(truth []string, views [][]string) Judgement {
	if len(views) == 0 {
		return Unknown("nobody watched")
	}
	for i, view := range views {
		surplus := map[string]int{}
		for _, addr := range view {
			surplus[addr]++
		}
		for _, addr := range truth {
			if surplus[addr]--; surplus[addr] < 0 {
				return Violated("watcher %d lacks %s", i+1, addr)
			}
		}
		maps.DeleteFunc(surplus, func(_ string, n int) bool { return n == 0 })
		if len(surplus) > 0 {
			return Violated("watcher %d has a surplus %s", i+1, slices.Min(slices.Collect(maps.Keys(surplus))))
		}
	}
	return Held("every view had exactly the instances that were up")
}
