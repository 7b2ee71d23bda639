package etcdlab_test

import (
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/etcdlab/etcdlab/"

// layers may each import only those before them. Each is a package and all that lies beneath it,
// except what has a place of its own.
var layers = []string{
	"internal/must", "internal/words", "report",
	"internal/client", "session", "internal/client/claim", "locks", "election", "discovery", "driver",
	"internal/bench/option", "internal/clock", "internal/lab/dial", "internal/lab/wire", "internal/lab/link", "internal/history", "internal/lab",
	"internal/client/libtest", "internal/client/recipe", "internal/client/cost", "internal/client/stocktest", "internal/runner", "internal/subject", "internal/bench",
	"scenarios", "cmd", "scripts", "examples",
}

// layerOf returns the place of the longest entry that contains the package, or -1.
func layerOf(name string) int {
	for ; name != "."; name = path.Dir(name) {
		if layer := slices.Index(layers, name); layer >= 0 {
			return layer
		}
	}
	return -1
}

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
		layer := layerOf(names[0])
		if layer < 0 {
			t.Errorf("%s has no place among the layers", names[0])
		}
		for _, imported := range names[1:] {
			if layerOf(imported) > layer {
				t.Errorf("%s imports %s, which comes later in layers", names[0], imported)
			}
		}
	}
}

func TestLibrariesPullInNeitherTheServerNorTheTool(t *testing.T) {
	for _, name := range list(t, "-deps", "./session", "./locks", "./election", "./discovery") {
		ours := layerOf(name) >= 0 && (layerOf(name) < layerOf("internal/client") || layerOf(name) > layerOf("discovery"))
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
