package compare

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
)

// Run is one side of a comparison: the figures and checks of one or more result files, with the
// trials of each case pooled.
type Run struct {
	env     report.Env
	stopped string
	starts  []time.Time // one for each file
	results []report.Result
	// index finds a case in results, and members says how large a cluster it ran on.
	index   map[caseID]int
	members map[caseID]int
	// pooled has a digest of each result so far, and copies counts those that came again.
	pooled map[[sha256.Size]byte]bool
	copies int
}

type caseID string

func idOf(r report.Result) caseID {
	return caseID(fmt.Sprintf("%q%q", r.Scenario, map[string]string(r.CurrentParams())))
}

// LoadRun reads a result file, or pools all the .json files of a folder.
func LoadRun(path string) (Run, error) {
	paths, err := resultFiles(path)
	if err != nil {
		return Run{}, err
	}
	var run Run
	for _, path := range paths {
		file, err := report.Load(path)
		if err != nil {
			return Run{}, err
		}
		if err := run.Add(file); err != nil {
			return Run{}, fmt.Errorf("cannot pool %s: %s", words.OneLine(path), words.OneLine(err.Error()))
		}
	}
	return run, nil
}

func resultFiles(path string) ([]string, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, nil // Load says what is wrong with it.
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, entry := range entries {
		if name := entry.Name(); strings.EqualFold(filepath.Ext(name), ".json") && !strings.HasPrefix(name, ".") {
			paths = append(paths, filepath.Join(path, name))
		}
	}
	if len(paths) == 0 {
		return nil, fmt.Errorf("cannot read %s: the folder has no .json file", words.OneLine(path))
	}
	return paths, nil
}

// Add pools a file with those before it, which must have measured the same etcd, on the same
// machine and under the same conditions. A copy of trials that are already pooled adds nothing.
func (r *Run) Add(f report.File) error {
	if r.index == nil {
		r.env, r.index, r.members, r.pooled = f.Env, map[caseID]int{}, map[caseID]int{}, map[[sha256.Size]byte]bool{}
	}
	// A run that stopped before etcd answered has no version, and no figures to mix up.
	if len(f.Results) > 0 && len(r.results) == 0 {
		r.env = f.Env
	}
	if len(f.Results) > 0 && f.Env.Setup() != r.env.Setup() {
		return fmt.Errorf("it measured %s, but the files before it %s", f.Env.Setup(), r.env.Setup())
	}
	r.stopped = cmp.Or(r.stopped, f.Stopped)
	r.starts = append(r.starts, f.Env.Started)
	bare := isBare(f)
	for _, result := range f.Results {
		digest, err := digestOf(f.Env, result)
		if err != nil {
			return err
		}
		if r.pooled[digest] {
			r.copies++
			continue
		}
		r.pooled[digest] = true
		id := idOf(result)
		if _, ok := r.index[id]; !ok {
			r.index[id], r.members[id] = len(r.results), f.Env.Members
			r.results = append(r.results, report.Result{})
		}
		if r.members[id] != f.Env.Members {
			return fmt.Errorf("%s ran on %s, but before on %d", result.Scenario, words.Plural(f.Env.Members, "member"), r.members[id])
		}
		pooled := &r.results[r.index[id]]
		if err := pooled.Merge(result); err != nil {
			return err
		}
		for name, metric := range pooled.Metrics {
			metric.Headline = metric.Headline || bare
			pooled.Metrics[name] = metric
		}
	}
	return nil
}

// digestOf identifies some trials by their run and their content, however their file is named or indented.
func digestOf(env report.Env, result report.Result) ([sha256.Size]byte, error) {
	content, err := json.Marshal([]any{env, result})
	return sha256.Sum256(content), err
}

func (r Run) find(like report.Result) (report.Result, bool) {
	i, ok := r.index[idOf(like)]
	if !ok {
		return report.Result{}, false
	}
	return r.results[i], true
}

// isBare reports whether a file has only the required fields. Nobody chose its headline metrics, so
// all of its metrics gate.
func isBare(f report.File) bool {
	return len(f.Sections) == 0 && !slices.ContainsFunc(f.Results, func(r report.Result) bool {
		return slices.ContainsFunc(slices.Collect(maps.Values(r.Metrics)), func(m report.Metric) bool { return m.Headline })
	})
}
