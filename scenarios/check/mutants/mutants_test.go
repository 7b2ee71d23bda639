// Package mutants scores the search. Each file in testdata turns one of two sound locks into one with a single mistake.
package mutants

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/pflag"
	"golang.org/x/tools/txtar"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/runner/runnertest"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/internal/subject/subjecttest"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/scenarios/check"
	"github.com/etcdlab/etcdlab/scenarios/check/search"
)

var (
	corpus = flag.String("corpus", "testdata", "the folder with the mutants")
	score  = flag.Bool("score", false, "search each mutant until it fails")
	update = flag.Bool("update", false, "with -score, write into each mutant's file what caught it")
)

func TestMain(m *testing.M) { subjecttest.Main(m) }

// sources has the files of each sound lock.
var sources = map[string]string{"key": "../../../examples/your-repo", "queue": "queue"}

// mutant is an archive whose comment has lines of the form "name: value", and whose files are pairs of an old and a new text.
type mutant struct {
	path string
	*txtar.Archive
}

func (m mutant) field(name string) string {
	_, value, _ := strings.Cut(regexp.MustCompile(`(?m)^`+name+`: .*`).FindString(string(m.Comment)), ": ")
	return value
}

func eachMutant(t *testing.T, test func(*testing.T, mutant)) {
	paths := must.Get(filepath.Glob(filepath.Join(*corpus, "*.txt")))
	if len(paths) == 0 {
		t.Fatal("there are no mutants in", *corpus)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			m := mutant{path, must.Get(txtar.ParseFile(path))}
			if m.field("found") != history.HotRetry.Name { // A hot loop shows only if it gets the processor.
				t.Parallel()
			}
			test(t, m)
		})
	}
}

// mutate writes the lock's files with the mistake into a folder, and returns where each went.
func (m mutant) mutate(t *testing.T, folder string) map[string]string {
	source, moved := must.Get(filepath.Abs(sources[m.field("lock")])), map[string]string{}
	must.Do(os.CopyFS(folder, os.DirFS(source)))
	for pair := range slices.Chunk(m.Files, 2) {
		name := strings.TrimPrefix(pair[0].Name, "old ")
		path := filepath.Join(folder, name)
		text := string(must.Get(os.ReadFile(path)))
		if strings.Count(text, string(pair[0].Data)) != 1 {
			t.Fatalf("%s does not have this exactly once:\n%s", name, pair[0].Data)
		}
		must.Do(os.WriteFile(path, []byte(strings.Replace(text, string(pair[0].Data), string(pair[1].Data), 1)), 0o600))
		moved[filepath.Join(source, name)] = path
	}
	return moved
}

// linking lets one Go mutant be built at a time, so that the builds do not starve the running ones.
var linking sync.Mutex

// driver builds the mutant, and returns the value of --driver.
func (m mutant) driver(t *testing.T) string {
	folder := t.TempDir()
	moved := m.mutate(t, folder)
	if m.field("lock") == "key" {
		_, err := os.Stat(python)
		must.Have(t, err == nil, python)
		return shellescape.QuoteCommand([]string{python, filepath.Join(folder, "driver.py")}) + " {endpoints} {ttl}"
	}
	overlay, program := filepath.Join(folder, "overlay.json"), filepath.Join(folder, "queue")
	must.Do(os.WriteFile(overlay, must.Get(json.Marshal(map[string]any{"Replace": moved})), 0o600))
	linking.Lock()
	defer linking.Unlock()
	if out, err := exec.Command("nice", "go", "build", "-ldflags=-s -w", "-overlay", overlay, "-o", program, "./queue").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return shellescape.Quote(program) + " {endpoints} {ttl}"
}

const python = "/usr/bin/python3"

// failures returns the checks that a run failed: the mistakes that the search names, and the traps.
func failures(file report.File) map[string]report.Check {
	failed := map[string]report.Check{}
	for _, result := range file.Results {
		for name, check := range result.Checks {
			if check.Outcome() == report.Finding && !result.SumsUp(name) {
				failed[name] = check
			}
		}
	}
	return failed
}

func TestEveryMutantApplies(t *testing.T) {
	eachMutant(t, func(t *testing.T, m mutant) {
		if len(m.mutate(t, t.TempDir())) == 0 || m.field("mistake") == "" {
			t.Error("it has no mistake")
		}
	})
}

func TestEachMutantFailsWhatCaughtIt(t *testing.T) {
	if testing.Short() || *score {
		t.Skip("it builds and runs every mutant")
	}
	eachMutant(t, func(t *testing.T, m mutant) {
		switch m.field("caught by") {
		case "":
			t.Skip("nothing catches it yet")
		case atStart:
			if _, err := start(t, m.driver(t)); err == nil || !strings.Contains(err.Error(), m.field("found")) {
				t.Errorf("%s\nIts start gave %v.", m.field("mistake"), err)
			}
			return
		}
		args := append(strings.Fields(m.field("caught by")), "--driver", m.driver(t))
		failed := slices.Collect(maps.Keys(failures(runnertest.Run(t, labtest.Shared(), check.New(subject.BuiltIn()), args...))))
		if !slices.ContainsFunc(failed, func(name string) bool { return filepath.Base(name) == m.field("found") }) {
			t.Errorf("%s\nIt failed %v, and not for %s.", m.field("mistake"), failed, m.field("found"))
		}
	})
}

// TestScore is "make mutants". A mutant that neither the search nor a trap catches fails it.
func TestScore(t *testing.T) {
	if !*score {
		t.Skip("it takes long; run make mutants")
	}
	eachMutant(t, func(t *testing.T, m mutant) {
		driver, began := m.driver(t), time.Now()
		subjects, err := start(t, driver)
		if err != nil {
			t.Logf("%s\ncaught at its start: %v", m.field("mistake"), err)
			m.note(atStart, "could not")
			return
		}
		file := searchOf(t, subjects, true)
		if file.Outcome() == report.Inconclusive { // It stopped for something that no replay showed again.
			file = searchOf(t, subjects, false)
		}
		failed := failures(file)
		if len(failed) == 0 {
			failed = failures(runnertest.Run(t, labtest.Shared(), check.New(subject.BuiltIn()), "--search=0", "--driver", driver))
			// The sound queue fails these too: it does not notice a restore, and its margin is all that short-outage leaves.
			delete(failed, "restore")
			delete(failed, "short-outage")
		}
		names := slices.Sorted(maps.Keys(failed))
		if len(names) == 0 {
			t.Fatalf("missed: %s", m.field("mistake"))
		}
		name := slices.MaxFunc(names, func(a, b string) int {
			return strings.Compare(fmt.Sprint(failed[a].Severity), fmt.Sprint(failed[b].Severity))
		})
		flags := regexp.MustCompile(`--(replay|traps) \S+`).FindString(failed[name].Repeat)
		t.Logf("%s\ncaught in %.0f s for %v, by %s\n%s", m.field("mistake"), time.Since(began).Seconds(), names, flags, strings.Join(failed[name].Story, "\n"))
		m.note(flags, filepath.Base(name))
	})
}

// atStart stands for the flags that catch a mutant which cannot even take and release a free lock.
const atStart = "its start"

func (m mutant) note(caughtBy, found string) {
	if *update {
		m.Comment = regexp.MustCompile(`(?m)^(caught by|found): .*\n`).ReplaceAll(m.Comment, nil)
		m.Comment = fmt.Appendf(m.Comment, "caught by: %s\nfound: %s\n", caughtBy, found)
		must.Do(os.WriteFile(m.path, txtar.Format(m.Archive), 0o600))
	}
}

func sharedSetup() runner.Setup {
	return runner.Setup{Lab: func() (*lab.Lab, error) { return labtest.Shared(), nil }}
}

// start has a driver take and release a free lock, as every command does first.
func start(t *testing.T, driver string) ([]subject.Subject, error) {
	selection, flags := subject.Select(subject.BuiltIn()), pflag.NewFlagSet("", pflag.PanicOnError)
	selection.Flags(flags, "subject", "")
	must.Do(flags.Set("driver", driver))
	return selection.Resolve(t.Context(), sharedSetup())
}

func searchOf(t *testing.T, subjects []subject.Subject, untilFirst bool) report.File {
	plan := must.Get(search.Plan(subjects, search.Settings{TTL: 2 * time.Second, UntilFirst: untilFirst}, sharedSetup()))
	return runnertest.RunStudy(t, labtest.Shared(), runner.Study{Plans: []runner.Plan{plan}})
}
