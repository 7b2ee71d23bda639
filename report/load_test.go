package report

import (
	"encoding/json"
	"io"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"github.com/HdrHistogram/hdrhistogram-go"
	"golang.org/x/text/encoding/unicode"
)

const minimal = `{"schema": 1,
 "env": {"etcd": "3.7.5", "members": 1, "machine": "linux/amd64, 2 x EPYC, 5f1c…", "seed": 7},
 "results": [
  {"scenario": "locks",
   "params":  {"lock": "queue", "threads": "20"},
   "metrics": {"wait_p99": {"unit": "s", "better": "lower", "samples": [0.232, 0.228]}},
   "checks":  {"mutual_exclusion": {"expected": "held", "observed": "held", "evidence": "300 entries"}}}]}`

func loadText(t *testing.T, text string) (File, error) {
	path := filepath.Join(t.TempDir(), "result.json")
	must(t, os.WriteFile(path, []byte(text), 0o644))
	return Load(path)
}

func wantError(t *testing.T, err error, says string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), says) {
		t.Errorf("got error %v, want one that says %q", err, says)
	}
}

func TestRequiredFieldsAreEnough(t *testing.T) {
	f, err := loadText(t, minimal)
	must(t, err)
	for _, format := range []Format{FormatTable, FormatMarkdown, FormatHTML} {
		text := draw(t, format, f)
		for _, want := range []string{"lock queue, threads 20", "230 ms", "mutual_exclusion", "held", "EPYC"} {
			if !strings.Contains(text, want) {
				t.Errorf("%s lacks %q:\n%s", format, want, text)
			}
		}
	}
}

func TestSavedAgainElsewhere(t *testing.T) {
	want, err := loadText(t, minimal)
	must(t, err)
	var loose map[string]json.RawMessage
	must(t, json.Unmarshal([]byte(minimal), &loose))
	reordered, err := json.MarshalIndent(loose, "", "\t")
	must(t, err)
	windows := strings.ReplaceAll(minimal, "\n", "\r\n")
	powerShell, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	must(t, err)
	for name, text := range map[string]string{"reordered": string(reordered), "Notepad": "\ufeff" + windows, "PowerShell": powerShell} {
		if got, err := loadText(t, text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestUnreadableFilesSayWhy(t *testing.T) {
	swap := func(from, to string) string { return strings.Replace(minimal, from, to, 1) }
	histogram := func(text Distribution) string {
		return swap(`"checks"`, `"distributions": {"wait": "`+string(text)+`"}, "checks"`)
	}
	vast, err := NewDistribution(hdrhistogram.New(1, math.MaxInt64, 5))
	must(t, err)
	for _, test := range []struct{ text, says string }{
		{"", "empty"},
		{" \r\n", "empty"},
		{minimal[:200], "truncated"},
		{"lock,threads\nqueue,20\n", "not an etcdlab result"},
		{`{"name": "package"}`, "not an etcdlab result"},
		{`{"results": []}`, "not an etcdlab result"},
		{swap(`"schema": 1`, `"schema": "1"`), `"schema" cannot hold this string`},
		{"[" + minimal + "]", "not an etcdlab result"},
		{`{"schema": 2, "results": "elsewhere"}`, "schema 2, newer"},
		{minimal + strings.Repeat(" ", maxFileSize), "limit of 16 MiB"},
		{`{"schema": 1, "results": [{}` + strings.Repeat(",{}", maxCases) + "]}", "2001 cases"},
		{swap(`"results"`, `"sections": [{}`+strings.Repeat(",{}", maxSections)+`], "results"`), "101 sections"},
		{minimal + "\n" + minimal, "damaged at line 8"},
		{swap(`"queue",`, `"queue"`), "damaged at line 5"},
		{swap("0.232", `"fast"`), "damaged at line 6"},
		{swap("0.232", "null"), "not a number"},
		{swap("0.232", "1e300"), "wait_p99"},
		{swap(`"observed": "held"`, `"observed": "fine"`), `observed is "fine"`},
		{swap(`"scenario": "locks",`, ""), "no scenario"},
		{histogram("HISTFAAAAA=="), `distribution "wait"`},
		{histogram(vast), "limit of 4 MiB"},
	} {
		_, err := loadText(t, test.text)
		wantError(t, err, test.says)
	}
	_, err = Load(t.TempDir())
	wantError(t, err, "is a directory")
}

func TestSaveAndLoadLoseNothing(t *testing.T) {
	want := tainted(gallery(t), markup)
	path := filepath.Join(t.TempDir(), "result.json")
	must(t, Save(path, sample()))
	must(t, Save(path, want))
	got, err := Load(path)
	must(t, err)
	if got.Stopped != want.Stopped || draw(t, FormatHTML, got) != draw(t, FormatHTML, want) {
		t.Error("the file draws differently after saving")
	}
	if text := draw(t, FormatJSON, File{Results: []Result{{}, {Metrics: map[string]Metric{"m": {}}}}}); strings.Contains(text, "null") {
		t.Error("an empty collection was written as null")
	}
}

func TestCheckWritable(t *testing.T) {
	folder := t.TempDir()
	must(t, CheckWritable(filepath.Join(folder, "result.json")))
	if entries, _ := os.ReadDir(folder); len(entries) > 0 {
		t.Errorf("left %v behind", entries)
	}
	must(t, syscall.Mkfifo(filepath.Join(folder, "pipe"), 0o644))
	must(t, os.WriteFile(filepath.Join(folder, "kept"), nil, 0o444))
	for name, says := range map[string]string{
		".": "folder", "pipe": "plain file", "kept": "read-only", "absent/result.json": "no such file", "kept/result.json": "not a directory",
	} {
		wantError(t, CheckWritable(filepath.Join(folder, name)), says)
		wantError(t, Save(filepath.Join(folder, name), sample()), says)
	}
}

// FuzzLoad holds that whatever loads can be drawn and compared.
func FuzzLoad(f *testing.F) {
	f.Add(minimal)
	f.Add(draw(f, FormatJSON, sample()))
	f.Add(`{"schema":1,"sections":[{"scenario":"a","charts":[{"kind":"lines","of":"m","against":"n"},{"kind":"dots","of":"m","against":"n"}]}],
		"results":[{"scenario":"a","params":{"n":"1"},"metrics":{"m":{"samples":[0,-1]}},"timelines":[{"spans":[{"from":2,"to":1}]}]},
		{"scenario":"a","params":{"n":"1e9"},"metrics":{"m":{"samples":[1e-300],"published":{}}}}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		file, err := parse([]byte(text))
		if err != nil {
			return
		}
		for _, format := range Formats() {
			must(t, format.Write(io.Discard, file))
		}
		var run Run
		if run.Add(file) == nil {
			wantNarrow(t, drawComparison(t, FormatTable, Compare(run, run, tenPercent)))
		}
		wantNarrow(t, draw(t, FormatTable, file))
	})
}
