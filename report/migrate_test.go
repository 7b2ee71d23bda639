package report_test

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/report"
)

// holds reports whether got has everything that want has.
func holds(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		fields, _ := got.(map[string]any)
		for name, value := range want {
			if !holds(fields[name], value) {
				return false
			}
		}
		return true
	case []any:
		elements, _ := got.([]any)
		return slices.EqualFunc(elements, want, holds)
	default:
		return got == want
	}
}

// The files in testdata are real runs of the first release. They are never renewed, because files
// that people have kept must go on loading.
func TestFirstReleasesFilesOpenWhole(t *testing.T) {
	paths, err := filepath.Glob("testdata/schema1*.json")
	if err != nil || len(paths) < 4 {
		t.Fatal(paths, err)
	}
	for _, path := range paths {
		original, err := os.ReadFile(path)
		must.Do(err)
		f := must.Get(report.Load(path))
		var got, want any
		must.Do(errors.Join(json.Unmarshal(original, &want), json.Unmarshal([]byte(encoded(f)), &got)))
		if !holds(got, want) {
			t.Errorf("%s lost something", path)
		}
	}
}

func TestFirstReleasesChecksGetASeverity(t *testing.T) {
	f := must.Get(report.Load("testdata/schema1-check.json"))
	for _, result := range f.Results {
		if result.Control != (result.Params["subject"] == "broken") {
			t.Errorf("%s: control is %v", result.Params, result.Control)
		}
		for name, check := range result.Checks {
			if check.Severity == "" || name == "cut-off" && check.Severity != report.Safety {
				t.Errorf("%s has the severity %q", name, check.Severity)
			}
		}
	}
}
