package report

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"html"
	"io"
	"math"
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
)

func TestTransposedTableLeavesOutWhatIsEmptyAndExplainsViolations(t *testing.T) {
	result := func(subject, trap string, check Check) Result {
		r := Result{Scenario: "check", Params: Params{"subject": subject}, Checks: map[string]Check{trap: check}}
		if check.Observed == Violated {
			r.Timelines = []Timeline{{Check: trap, Caption: "A holds → B holds"}}
		}
		return r
	}
	var drawn strings.Builder
	err := FormatTable.Write(&drawn, File{
		Results: []Result{
			result("ours", "crash", Check{Expected: Held, Observed: Held}),
			result("theirs", "crash", Check{Expected: Violated, Observed: Violated, Evidence: "two inside", Why: "No lease.", Remedy: "Use one."}),
			result("other", "vacancy", Check{Expected: Held, Observed: Held}),
		},
		Sections: []Section{{Scenario: "check", Tables: []Table{{Transposed: true, Columns: []Column{
			{Heading: "crash", Check: "crash"}, {Heading: "pause", Check: "pause"},
		}}}}},
	})
	if err != nil {
		t.Fatal(err)
	}
	golden(t, "matrix.txt", drawn.String())
}

func TestTable(t *testing.T)    { golden(t, "sample.txt", draw(t, FormatTable, sample())) }
func TestMarkdown(t *testing.T) { golden(t, "sample.md", draw(t, FormatMarkdown, sample())) }

func TestUnitFormat(t *testing.T) {
	for unit, values := range map[Unit]map[float64]string{
		Seconds:   {2.314: "2.31 s", 0.157: "157 ms", 0.00084: "0.84 ms", 0.9997: "1.00 s", 0.000003: "0.003 ms", 0: "0 ms", -0.5: "-500 ms", math.NaN(): "-"},
		Count:     {1798: "1,798", 1798.5: "1,799", 5.021: "5.02", 0: "0"},
		Share:     {1: "100%", 0.99999: ">99.9%", 0.997: "99.7%", 0.5: "50%", 0.00001: "<0.1%", 0: "0%"},
		PerSecond: {412.3: "412/s", 20.26: "20.3/s", 12345: "12,345/s"},
	} {
		for value, want := range values {
			if got := unit.Format(value); got != want {
				t.Errorf("%v %s: got %q, want %q", value, unit, got, want)
			}
		}
	}
}

func wantNarrow(t *testing.T, text string) {
	t.Helper()
	for line := range strings.Lines(text) {
		if width := displaywidth.String(line); width > pageWidth {
			t.Fatalf("%d columns: %s", width, line)
		}
	}
}

func TestWideTableIsSplitAndKeepsItsKeys(t *testing.T) {
	f := sample()
	f.Sections = nil
	for i := range 30 {
		f.Results[0].Metrics[fmt.Sprint("metric_", i)] = metric(Count, float64(700+i))
	}
	text := draw(t, FormatTable, f)
	wantNarrow(t, text)
	for i := range 30 {
		if !regexp.MustCompile(fmt.Sprintf(`(?m)^queue .* %d\b`, 700+i)).MatchString(text) {
			t.Fatalf("metric %d is not in a row of its case:\n%s", i, text)
		}
	}
}

func TestLongTextIsWrapped(t *testing.T) {
	for _, text := range []string{markup, strings.Repeat("选举", 90), strings.Repeat("x", 300)} {
		wantNarrow(t, draw(t, FormatTable, tainted(sample(), text)))
	}
}

func TestNoFormatPassesOnControlCharacters(t *testing.T) {
	f := tainted(gallery(t), markup)
	texts := map[string]string{"comparison": drawComparison(t, FormatTable, Compare(pooled(t, f), pooled(t, f), tenPercent))}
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
func rendered(t *testing.T, markdown string) (tags []string, text string) {
	var out bytes.Buffer
	converter := goldmark.New(goldmark.WithExtensions(extension.GFM), goldmark.WithRendererOptions(renderer.WithUnsafe()))
	must(t, converter.Convert([]byte(markdown), &out))
	page, tag := strings.ReplaceAll(out.String(), "<!---->", ""), regexp.MustCompile(`<[^>]*>`)
	return tag.FindAllString(page, -1), html.UnescapeString(tag.ReplaceAllString(page, ""))
}

func TestTextStaysTextInMarkdown(t *testing.T) {
	want, _ := rendered(t, draw(t, FormatMarkdown, tainted(sample(), "x")))
	got, text := rendered(t, draw(t, FormatMarkdown, tainted(sample(), markup)))
	if !slices.Equal(got, want) || !strings.Contains(text, oneLine(markup)) {
		t.Errorf("the text changed the page, or was changed:\n%v\n%s", got, text)
	}
	for _, line := range []string{"# a", "- a", "+ a", "1. a", "2) a", "> a", "---", "===", "```", "    a", "[a]: b", "___", "__a__ b_c", "www.a.invalid", "@a", "1.5 s"} {
		if tags, text := rendered(t, escapeMarkdown(line)); len(tags) != 2 || text != oneLine(line)+"\n" {
			t.Errorf("%q became %v %q", line, tags, text)
		}
	}
}

func TestTextStaysTextInSVG(t *testing.T) {
	for _, scenario := range []string{"scale", "failover"} {
		svg, err := tainted(gallery(t), markup).SVG(scenario + markup)
		must(t, err)
		for decoder := xml.NewDecoder(strings.NewReader(svg)); ; {
			token, err := decoder.Token()
			if errors.Is(err, io.EOF) {
				break
			}
			must(t, err)
			if element, ok := token.(xml.StartElement); ok && (element.Name.Local == "script" || element.Name.Local == "img") {
				t.Errorf("%s has an element %s", scenario, element.Name.Local)
			}
		}
	}
}

func TestBenchstatReadsIt(t *testing.T) {
	t.Parallel()
	arguments := []string{"tool", "benchstat"}
	upgraded := edited(samples("throughput", times(0.7, steady)...), func(f *File) { f.Env.Etcd = "3.8.0" })
	for _, f := range []File{baseline(), upgraded} {
		f.Results[0].Params["odd name"] = "a/b\nBenchmarkForged 1 1 requests"
		path := filepath.Join(t.TempDir(), "bench.txt")
		must(t, os.WriteFile(path, []byte(draw(t, FormatBenchstat, f)), 0o644))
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
