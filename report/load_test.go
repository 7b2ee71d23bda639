package report_test

import (
	"encoding/json"
	"errors"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"github.com/HdrHistogram/hdrhistogram-go"
	"golang.org/x/text/encoding/unicode"

	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/report/internal/reporttest"
)

func TestSavedAgainElsewhere(t *testing.T) {
	want, err := reporttest.LoadText(t, reporttest.Minimal)
	must.Do(err)
	var loose map[string]json.RawMessage
	must.Do(json.Unmarshal([]byte(reporttest.Minimal), &loose))
	reordered, err := json.MarshalIndent(loose, "", "\t")
	must.Do(err)
	windows := strings.ReplaceAll(reporttest.Minimal, "\n", "\r\n")
	powerShell, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	must.Do(err)
	for name, text := range map[string]string{"reordered": string(reordered), "Notepad": "\ufeff" + windows, "PowerShell": powerShell} {
		if got, err := reporttest.LoadText(t, text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestUnreadableFilesSayWhy(t *testing.T) {
	swap := func(from, to string) string { return strings.Replace(reporttest.Minimal, from, to, 1) }
	histogram := func(text report.Distribution) string {
		return swap(`"checks"`, `"distributions": {"wait": "`+string(text)+`"}, "checks"`)
	}
	vast, err := report.NewDistribution(hdrhistogram.New(1, math.MaxInt64, 5))
	must.Do(err)
	for _, test := range []struct{ text, says string }{
		{"", "empty"},
		{" \r\n", "empty"},
		{reporttest.Minimal[:200], "truncated"},
		{"lock,threads\nqueue,20\n", "not an etcdlab result"},
		{`{"name": "package"}`, "not an etcdlab result"},
		{`{"results": []}`, "not an etcdlab result"},
		{swap(`"schema": 1`, `"schema": "1"`), `"schema" cannot hold this string`},
		{"[" + reporttest.Minimal + "]", "not an etcdlab result"},
		{`{"schema": 2, "results": "elsewhere"}`, "schema 2, newer"},
		{reporttest.Minimal + strings.Repeat(" ", 16<<20), "limit of 16 MiB"},
		{`{"schema": 1, "results": [{}` + strings.Repeat(",{}", 2000) + "]}", "2001 cases"},
		{swap(`"results"`, `"sections": [{}`+strings.Repeat(",{}", 100)+`], "results"`), "101 sections"},
		{reporttest.Minimal + "\n" + reporttest.Minimal, "damaged at line 8"},
		{swap(`"queue",`, `"queue"`), "damaged at line 5"},
		{swap("0.232", `"fast"`), "damaged at line 6"},
		{swap("0.232", "null"), "not a number"},
		{swap("0.232", "1e300"), "wait_p99"},
		{swap(`"samples"`, `"references": [{"round": 0, "share": 1}], "samples"`), "has a reference"},
		{swap(`"samples"`, `"references": [{"round": 1, "share": 2}], "samples"`), "has a reference"},
		{swap(`"observed": "held"`, `"observed": "fine"`), `observed is "fine"`},
		{swap(`"observed": "held"`, `"observed": "held", "severity": "grave"`), `severity is "grave"`},
		{swap(`"scenario": "locks",`, ""), "no scenario"},
		{histogram("HISTFAAAAA=="), `distribution "wait"`},
		{histogram(vast), "limit of 4 MiB"},
	} {
		_, err := reporttest.LoadText(t, test.text)
		reporttest.WantError(t, err, test.says)
	}
	_, err = report.Load(t.TempDir())
	reporttest.WantError(t, err, "is a directory")
}

func TestSaveAndLoadLoseNothing(t *testing.T) {
	want := reporttest.Gallery()
	matrix := reporttest.Matrix(5)
	want.Env, want.Results, want.Sections = matrix.Env, append(want.Results, matrix.Results...), append(want.Sections, matrix.Sections...)
	want = reporttest.Tainted(want, reporttest.Markup)
	path := filepath.Join(t.TempDir(), "result.json")
	must.Do(report.Save(path, reporttest.Sample()))
	must.Do(report.Save(path, want))
	got := must.Get(report.Load(path))
	if got.Stopped != want.Stopped || encoded(got) != encoded(want) || !reflect.DeepEqual(got.Sections, want.Sections) {
		t.Error("the file is different after saving")
	}
	if text := encoded(report.File{Results: []report.Result{{}, {Metrics: map[string]report.Metric{"m": {}}}}}); strings.Contains(text, "null") {
		t.Error("an empty collection was written as null")
	}
}

func TestCheckWritable(t *testing.T) {
	folder := t.TempDir()
	must.Do(report.CheckWritable(filepath.Join(folder, "result.json")))
	if entries, _ := os.ReadDir(folder); len(entries) > 0 {
		t.Errorf("left %v behind", entries)
	}
	must.Do(syscall.Mkfifo(filepath.Join(folder, "pipe"), 0o644))
	must.Do(os.WriteFile(filepath.Join(folder, "kept"), nil, 0o444))
	for name, says := range map[string]string{
		".": "folder", "pipe": "plain file", "kept": "read-only", "absent/result.json": "no such file", "kept/result.json": "not a directory",
	} {
		reporttest.WantError(t, report.CheckWritable(filepath.Join(folder, name)), says)
		reporttest.WantError(t, report.Save(filepath.Join(folder, name), reporttest.Sample()), says)
	}
}

func encoded(f report.File) string {
	text, err := f.JSON()
	must.Do(err)
	return text
}

func TestFiguresAreNeverReplacedWithNothing(t *testing.T) {
	nothing := report.File{Results: []report.Result{{
		Scenario: "locks", Unfinished: "timed out",
		Metrics: map[string]report.Metric{"wait": {}}, Checks: map[string]report.Check{"fifo": {Expected: report.Held, Observed: report.Unknown}},
	}}}
	verdict := `{"schema": 1, "results": [{"scenario": "a", "checks": {"b": {"expected": "held", "observed": "violated"}}}]}`
	for before, kept := range map[string]bool{reporttest.Minimal: true, verdict: true, `{"schema": 2}`: true, "": false, encoded(report.File{}): false} {
		path := filepath.Join(t.TempDir(), "result.json")
		must.Do(os.WriteFile(path, []byte(before), 0o644))
		err := report.Save(path, nothing)
		after, _ := os.ReadFile(path)
		entries, _ := os.ReadDir(filepath.Dir(path))
		if errors.Is(err, report.ErrKept) != kept || (string(after) == before) != kept || len(entries) != 1 {
			t.Errorf("over %q: got %v and %d files, want kept = %v", before, err, len(entries), kept)
		}
	}
	must.Do(report.Save(filepath.Join(t.TempDir(), "new.json"), nothing))
}

// A process that is killed leaves the file as a reader would have found it at that moment.
func TestReaderNeverFindsHalfAFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "result.json")
	must.Do(report.Save(path, reporttest.Sample()))
	saved := make(chan error)
	go func() {
		var err error
		for i := 0; i < 20 && err == nil; i++ {
			err = report.Save(path, reporttest.Matrix(5+i))
		}
		saved <- err
	}()
	for {
		if _, err := report.Load(path); err != nil {
			t.Error(err)
		}
		select {
		case err := <-saved:
			must.Do(err)
			return
		default:
		}
	}
}

func BenchmarkSave(b *testing.B) {
	f, path := reporttest.Gallery(), filepath.Join(b.TempDir(), "result.json")
	for b.Loop() {
		must.Do(report.Save(path, f))
	}
}
