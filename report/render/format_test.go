package render

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"html"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/clipperhouse/displaywidth"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	renderer "github.com/yuin/goldmark/renderer/html"

	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/report/internal/reporttest"
)

func TestTransposedTableLeavesOutWhatIsEmptyAndExplainsViolations(t *testing.T) {
	result := func(subject, trap string, check report.Check) report.Result {
		r := report.Result{Scenario: "check", Params: report.Params{"subject": subject}, Checks: map[string]report.Check{trap: check}}
		if check.Observed == report.Violated {
			r.Timelines = []report.Timeline{{Check: trap, Caption: "A holds → B holds"}}
		}
		return r
	}
	var drawn strings.Builder
	err := Table.Write(&drawn, report.File{
		Results: []report.Result{
			result("ours", "crash", report.Check{Expected: report.Held, Observed: report.Held}),
			result("theirs", "crash", report.Check{Expected: report.Violated, Observed: report.Violated, Evidence: "two inside", Why: "No lease.", Remedy: "Use one."}),
			result("other", "vacancy", report.Check{Expected: report.Held, Observed: report.Held}),
		},
		Sections: []report.Section{{Scenario: "check", Tables: []report.Table{{Transposed: true, Columns: []report.Column{
			{Heading: "crash", Check: "crash"}, {Heading: "pause", Check: "pause"},
		}}}}},
	})
	if err != nil {
		t.Fatal(err)
	}
	golden(t, "matrix.txt", drawn.String())
}

func TestComparisonLayout(t *testing.T) {
	golden(t, "comparison.txt", drawComparison(t, Table, sampleComparison(t)))
	golden(t, "comparison.md", drawComparison(t, Markdown, sampleComparison(t)))
}

func TestCrowdedMatrix(t *testing.T) {
	golden(t, "crowded.txt", draw(t, Table, reporttest.Matrix(9)))
	golden(t, "crowded.md", draw(t, Markdown, reporttest.Matrix(9)))
}

func TestTable(t *testing.T)    { golden(t, "sample.txt", draw(t, Table, reporttest.Sample())) }
func TestMarkdown(t *testing.T) { golden(t, "sample.md", draw(t, Markdown, reporttest.Sample())) }

func wantNarrow(t *testing.T, text string) {
	t.Helper()
	for line := range strings.Lines(text) {
		if width := displaywidth.String(line); width > pageWidth {
			t.Fatalf("%d columns: %s", width, line)
		}
	}
}

func TestWideTableIsSplitAndKeepsItsKeys(t *testing.T) {
	f := reporttest.Sample()
	f.Sections = nil
	for i := range 30 {
		f.Results[0].Metrics[fmt.Sprint("metric_", i)] = reporttest.Metric(report.Count, float64(700+i))
	}
	text := draw(t, Table, f)
	wantNarrow(t, text)
	for i := range 30 {
		if !regexp.MustCompile(fmt.Sprintf(`(?m)^queue .* %d\b`, 700+i)).MatchString(text) {
			t.Fatalf("metric %d is not in a row of its case:\n%s", i, text)
		}
	}
}

func TestLongTextIsWrapped(t *testing.T) {
	for _, text := range []string{reporttest.Markup, strings.Repeat("选举", 90), strings.Repeat("x", 300)} {
		wantNarrow(t, draw(t, Table, reporttest.Tainted(reporttest.Sample(), text)))
	}
}

func everyField() report.File {
	f, matrix := reporttest.Gallery(), reporttest.Matrix(12)
	f.Env, f.Results, f.Sections = matrix.Env, append(f.Results, matrix.Results...), append(f.Sections, matrix.Sections...)
	return f
}

func TestNoFormatPassesOnControlCharacters(t *testing.T) {
	f := reporttest.Tainted(everyField(), reporttest.Markup)
	texts := map[string]string{"comparison": drawComparison(t, Table, comparisonOf(t, f, f))}
	for _, format := range Formats() {
		texts[string(format)] = draw(t, format, f)
	}
	for name, text := range texts {
		if i := strings.IndexFunc(text, func(r rune) bool { return r != '\n' && unicode.In(r, unicode.Cc, unicode.Cf) }); i >= 0 {
			t.Errorf("%s has %q", name, text[i:i+3])
		}
	}
}

// rendered turns Markdown into HTML, and parts its tags from its text.
func rendered(markdown string) (tags []string, text string) {
	var out bytes.Buffer
	converter := goldmark.New(goldmark.WithExtensions(extension.GFM), goldmark.WithRendererOptions(renderer.WithUnsafe()))
	must.Do(converter.Convert([]byte(markdown), &out))
	page, tag := strings.ReplaceAll(out.String(), "<!---->", ""), regexp.MustCompile(`<[^>]*>`)
	return tag.FindAllString(page, -1), html.UnescapeString(tag.ReplaceAllString(page, ""))
}

func TestTextStaysTextInMarkdown(t *testing.T) {
	want, _ := rendered(draw(t, Markdown, reporttest.Tainted(everyField(), " x")))
	got, text := rendered(draw(t, Markdown, reporttest.Tainted(everyField(), " "+reporttest.Markup)))
	if !slices.Equal(got, want) || !strings.Contains(text, words.OneLine(reporttest.Markup)) {
		t.Errorf("the text changed the page, or was changed:\n%v\n%s", got, text)
	}
	changed := func(text string) []string {
		tags, _ := rendered(drawComparison(t, Markdown, comparisonOf(t, reporttest.Tainted(speeds("a", "b"), text), reporttest.Tainted(speeds("a"), text))))
		return tags
	}
	if !slices.Equal(changed(reporttest.Markup), changed("x")) {
		t.Error("the text changed a comparison")
	}
	for _, line := range []string{"# a", "- a", "+ a", "1. a", "2) a", "> a", "---", "===", "```", "    a", "[a]: b", "___", "__a__ b_c", "www.a.invalid", "@a", "1.5 s"} {
		if tags, text := rendered(escapeMarkdown(line)); len(tags) != 2 || text != words.OneLine(line)+"\n" {
			t.Errorf("%q became %v %q", line, tags, text)
		}
	}
}

func TestTextStaysTextInSVG(t *testing.T) {
	for _, scenario := range []string{"scale", "failover"} {
		svg, err := SVG(reporttest.Tainted(reporttest.Gallery(), reporttest.Markup), scenario+reporttest.Markup)
		must.Do(err)
		for decoder := xml.NewDecoder(strings.NewReader(svg)); ; {
			token, err := decoder.Token()
			if errors.Is(err, io.EOF) {
				break
			}
			must.Do(err)
			if element, ok := token.(xml.StartElement); ok && (element.Name.Local == "script" || element.Name.Local == "img") {
				t.Errorf("%s has an element %s", scenario, element.Name.Local)
			}
		}
	}
}

func TestBenchstatReadsIt(t *testing.T) {
	t.Parallel()
	arguments := []string{"tool", "benchstat"}
	upgraded := speeds("queue")
	upgraded.Env.Etcd = "3.8.0"
	scale(upgraded.Results[0].Metrics["throughput"], 0.7)
	for _, f := range []report.File{speeds("queue"), upgraded} {
		f.Results[0].Params["odd name"] = "a/b\nBenchmarkForged 1 1 requests"
		path := filepath.Join(t.TempDir(), "bench.txt")
		must.Do(os.WriteFile(path, []byte(draw(t, Benchstat, f)), 0o644))
		arguments = append(arguments, path)
	}
	out, err := exec.CommandContext(t.Context(), "go", arguments...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for _, want := range []string{`throughput/s`, `wait_max-sec`, `(?m)^Locks/lock=queue/\S+ +100.00 ± 2% +70.00 ± 2% +-30.00% \(p=0.002 n=6\)`} {
		if !regexp.MustCompile(want).Match(out) || bytes.Contains(out, []byte("\nForged")) {
			t.Errorf("benchstat does not say %s:\n%s", want, out)
		}
	}
}
