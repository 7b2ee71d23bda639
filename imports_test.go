package etcdlab_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/etcdlab/etcdlab/"

var (
	libraryParts = []string{"internal/client/await", "internal/client/connect", "internal/client/retry", "internal/client/watch", "session", "internal/client/claim", "locks", "locks/lockstest", "election", "discovery"}
	// layers may each import only those before them.
	layers = slices.Concat([]string{
		"report/internal/words", "report/internal/stats", "report", "report/internal/reporttest",
		"report/compare", "report/render/internal/chart", "report/render",
	}, libraryParts, []string{
		"internal/bench/option", "internal/clock", "driver", "internal/lab/wire", "internal/lab/link", "internal/history", "internal/runner/load", "internal/subject/counter", "internal/lab/tether", "internal/lab/proc", "internal/lab", "internal/lab/fault", "internal/lab/labtest", "internal/client/libtest",
		"scenarios/explain", "internal/runner/workers", "internal/runner", "internal/runner/runnertest", "internal/subject", "internal/subject/subjecttest", "scenarios/check/trap", "scenarios/check/soak", "internal/outage", "internal/succession",
		"internal/property", "internal/contention", "internal/keyspace", "internal/fanout", "internal/fleet", "internal/fencing",
		"scenarios", "cmd/etcdlab", "scripts/chart", "scripts/targets", "scripts/twin",
		"examples/drivers/stock", "examples/drivers/queue",
	})
)

func list(t *testing.T, args ...string) []string {
	t.Helper()
	out, err := exec.Command("go", append([]string{"list"}, args...)...).Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSpace(strings.ReplaceAll(string(out), module, "")), "\n")
}

func TestImportsPointOneWay(t *testing.T) {
	for _, line := range list(t, "-f", `{{if .GoFiles}}{{.ImportPath}} {{join .Imports " "}}{{end}}`, "./...") {
		names := strings.Fields(line)
		layer := slices.Index(layers, names[0])
		if layer < 0 {
			t.Errorf("%s has no place among the layers", names[0])
		}
		for _, imported := range names[1:] {
			if slices.Index(layers, imported) > layer {
				t.Errorf("%s imports %s, which comes later in layers", names[0], imported)
			}
		}
	}
}

func TestLibrariesPullInNeitherTheServerNorTheTool(t *testing.T) {
	for _, name := range list(t, "-deps", "./session", "./locks", "./election", "./discovery") {
		ours := slices.Contains(layers, name) && !slices.Contains(libraryParts, name)
		if ours || strings.HasPrefix(name, "go.etcd.io/etcd/server") || strings.HasPrefix(name, "github.com/spf13/") {
			t.Errorf("a library depends on %s", name)
		}
	}
}

func TestOnlyCommandsDependOnARenderer(t *testing.T) {
	for _, line := range list(t, "-f", `{{.ImportPath}} {{.Name}} {{join .Imports " "}}`, "./...") {
		if names := strings.Fields(line); names[1] != "main" && slices.Contains(names[2:], "report/render") {
			t.Errorf("%s imports the renderers", names[0])
		}
	}
}

func TestOnlyCommandsImportARenderer(t *testing.T) {
	for _, name := range list(t, "-deps", "./scenarios", "./internal/...") {
		if strings.HasPrefix(name, "report/render") {
			t.Errorf("an experiment, a checker or the lab depends on %s", name)
		}
	}
}
