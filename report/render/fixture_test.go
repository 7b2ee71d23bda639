package render

import (
	"io"
	"strings"
	"testing"

	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/report/compare"
	"github.com/etcdlab/etcdlab/report/internal/reporttest"
)

// fixture is a real run of `etcdlab reproduce`. It is never renewed: files that people have kept
// must go on loading.
func fixture() report.File {
	f := must.Get(report.Load("../testdata/schema1.json"))
	return f
}

func TestSchema1(t *testing.T) {
	text := draw(t, Table, fixture())
	golden(t, "schema1.txt", text)
	wantNarrow(t, text)
	page := draw(t, HTML, fixture())
	if curves := strings.Count(page, "<polyline"); curves != 3 {
		t.Errorf("%d percentile curves, want one for each of three locks", curves)
	}
}

func TestRequiredFieldsAreEnough(t *testing.T) {
	f, err := reporttest.LoadText(t, reporttest.Minimal)
	must.Do(err)
	for _, format := range []Format{Table, Markdown, HTML} {
		text := draw(t, format, f)
		for _, want := range []string{"lock queue, threads 20", "230 ms", "mutual_exclusion", "pass", "EPYC"} {
			if !strings.Contains(text, want) {
				t.Errorf("%s lacks %q:\n%s", format, want, text)
			}
		}
	}
}

// FuzzLoad holds that whatever loads can be drawn and compared.
func FuzzLoad(f *testing.F) {
	f.Add(reporttest.Minimal)
	f.Add(draw(f, JSON, reporttest.Sample()))
	f.Add(`{"schema":1,"sections":[{"scenario":"a","charts":[{"kind":"lines","of":"m","against":"n"},{"kind":"dots","of":"m","against":"n"}]}],
		"results":[{"scenario":"a","params":{"n":"1"},"metrics":{"m":{"samples":[0,-1]}},"timelines":[{"spans":[{"from":2,"to":1}]}]},
		{"scenario":"a","params":{"n":"1e9"},"metrics":{"m":{"samples":[1e-300],"published":{}}}}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		file, err := reporttest.LoadText(t, text)
		if err != nil {
			return
		}
		for _, format := range Formats() {
			must.Do(format.Write(io.Discard, file))
		}
		var run compare.Run
		if run.Add(file) == nil {
			wantNarrow(t, drawComparison(t, Table, compare.Runs(run, run, compare.Gate{})))
		}
		wantNarrow(t, draw(t, Table, file))
		summarized(file)
	})
}
