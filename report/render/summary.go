package render

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/clipperhouse/displaywidth"

	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
)

// The rows that a summary may take on a terminal that is pageWidth columns wide.
const (
	benchmarkRows = 20
	screenRows    = 80
)

// WriteSummary draws a result file as short text: the answer, the main tables, and then what needs
// action. more is the last line, which tells the reader how to see the rest. Only a command that the
// file gives its reader to copy comes after it.
//
// One benchmark takes at most 20 lines and anything else at most 80, unless the rows of the tables,
// the notes and the names of the failures need more, since those are never left out.
func WriteSummary(w io.Writer, f report.File, more string) error {
	_, err := io.WriteString(w, summaryOf(f, more).fit())
	return err
}

// summary is all that the short text could say, and how much of it there is room for.
type summary struct {
	limit    int
	opening  string
	sections []sectionSummary
	failures []failure
	omitted  []caseCheck
	// stopped, claims and notes are always shown.
	stopped, claims, notes []note
	setup                  []string
	more                   string
	// closing is the section that has a command to copy, if there is one.
	closing report.Section

	withAbout, spaced, ruled, withLegends, withReasons bool
}

type sectionSummary struct {
	title, about, settings, conclusion string
	grids                              []grid
}

func summaryOf(f report.File, more string) *summary {
	s := &summary{
		limit: benchmarkRows, opening: shortOpening(f), more: more, stopped: stopped(f), claims: shortClaims(f.Claims),
		setup: append(wrap(describeEnv(f.Env), pageWidth), wrap(strings.Join(sentence("Conditions", describeConditions(f.Env)), ""), pageWidth)...),
	}
	sections, final := sectionsOf(f), isFinal(f)
	var checks []caseCheck
	var notes []caseNote
	for _, section := range sections {
		c := casesOf(section, f.Results)
		if section.Command != "" && s.closing.Command == "" {
			s.closing, section.Conclusion = section, ""
		}
		part := c.summary(section)
		if len(sections) > 1 {
			part.title = cmp.Or(section.Title, section.Scenario)
		}
		s.sections = append(s.sections, part)
		if len(sections) > 1 || section.Final || len(f.Claims) > 0 || slices.ContainsFunc(section.Tables, func(t report.Table) bool { return t.Transposed }) {
			s.limit = screenRows
		}

		// The lists of all sections are joined, so they say which experiment a case is of, if that is not plain.
		alone := len(c.subjects()) == 1
		name := func(r report.Result) string {
			return words.Join(" ", words.When(len(sections) > 1 && !final, section.Scenario), words.When(!alone || r.Control, c.brief(r, "")))
		}
		rename := func(checks []caseCheck) []caseCheck {
			for i := range checks {
				checks[i].caseName = name(checks[i].result)
			}
			return checks
		}
		checks, s.omitted = append(checks, rename(c.checks())...), append(s.omitted, rename(c.omitted())...)
		for _, result := range c.results {
			notes = append(notes, caseNotes(result, name(result))...)
		}
	}
	s.failures, s.notes = failuresAmong(checks), mergeNotes(notes, len(f.Results))
	return s
}

// shortOpening leaves out a verdict that has no news, or that an answer stands for.
func shortOpening(f report.File) string {
	var texts []string
	answers := answersOf(f)
	if !isFinal(f) && (len(answers) == 0 || f.Outcome() != report.AsExpected) {
		texts = append(texts, verdict(f).Text)
	}
	for _, answer := range answers {
		texts = append(texts, words.Join(": ", answer.About, answer.Text))
	}
	return strings.Join(texts, " ")
}

// shortClaims lists only those that were not reproduced.
func shortClaims(claims []report.Claim) (notes []note) {
	for _, c := range unreproduced(claims) {
		text := fmt.Sprintf("%s: the published figures are %s, and ours are %s.", c.Statement, c.Published, c.Measured)
		notes = append(notes, note{Label: claimCell(c), Text: words.Join(" ", text, c.Caveat)})
	}
	return notes
}

// subjects are the results that are no controls.
func (c cases) subjects() []report.Result {
	return keep(c.results, func(r report.Result) bool { return !r.Control })
}

func (c cases) summary(section report.Section) sectionSummary {
	tables := c.tables(section)
	shown := tables[0]
	shown.Columns = c.filledColumns(shown.Columns)
	s := sectionSummary{
		about: section.About, conclusion: section.Conclusion,
		settings: words.Join(" ", append(sentence("Settings", c.settings()), c.trials(shown))...),
	}
	for i, table := range tables {
		var g grid
		switch only := c.only(table.Only); {
		case table.Transposed && len(c.subjects()) == 1:
			g = only.byVerdict(table)
		case table.Transposed:
			g = only.matrix(table)
		case i == 0:
			g = only.shortGrid(table)
		}
		if len(table.Columns) > 0 && len(g.Rows) > 0 {
			s.grids = append(s.grids, g)
		}
	}
	return s
}

// shortGrid leaves out the title and the columns that would be empty.
func (c cases) shortGrid(table report.Table) grid {
	table.Title, table.Columns = "", c.filledColumns(table.Columns)
	g := c.grid(table)
	for _, r := range g.Rows {
		for i := range r.Cells {
			r.Cells[i] = briefly(r.Cells[i])
		}
	}
	g.Legend = append(g.verdicts(), explained(table.Columns)...)
	return g
}

// fit begins with the least that may be said, and adds the rest in order of importance while there is room.
func (s *summary) fit() string {
	fits := func() bool { return rowsOf(s.text()) <= s.limit }
	try := func(feature *bool) {
		*feature = true
		*feature = fits()
	}
	// deepen goes from the worst failure down, so that none is told more fully than a worse one of its kind.
	deepen := func(to depth, known bool) {
		for i := range s.failures {
			f := &s.failures[i]
			if f.known() != known || f.depth >= to {
				continue
			}
			if f.depth++; f.depth < to || !fits() {
				f.depth--
				return
			}
		}
	}
	if len(s.failures) > 0 {
		worst := &s.failures[0]
		if worst.depth = evidenced; worst.known() && !fits() {
			worst.depth = named
		}
	}
	try(&s.withAbout)
	try(&s.spaced)
	deepen(evidenced, false)
	deepen(diagnosed, false)
	try(&s.withLegends)
	try(&s.ruled)
	try(&s.withReasons)
	deepen(evidenced, true)
	// The known failures of several subjects are for reference, and need no action.
	if len(s.failures) <= mostTold || !slices.ContainsFunc(s.failures, func(f failure) bool { return f.cases[0].caseName != "" }) {
		deepen(diagnosed, true)
	}
	// A few failures, as after a command that repeats one, are told in full. Of many, that would bury the rest.
	if len(s.failures) <= mostTold {
		deepen(told, false)
		deepen(told, true)
	}
	return s.text()
}

func (s *summary) text() string {
	var text blocks
	text.add(append(wrap(s.opening, pageWidth), terminalNotes(s.stopped, false)...)...)
	var explainedAbove []detail
	for _, section := range s.sections {
		lines := wrap(section.title, pageWidth)
		if s.ruled {
			lines = underlined(section.title, "═")
		}
		lines = append(lines, wrap(words.Join(" ", words.When(s.withAbout, section.about), section.settings), pageWidth)...)
		var legend []detail
		for i, g := range section.grids {
			for j, piece := range g.terminal(s.ruled) {
				if i+j > 0 {
					text.add(lines...)
					lines = nil
				}
				lines = append(lines, piece...)
			}
			legend = append(legend, g.Legend...)
		}
		if s.withLegends {
			legend = keep(words.Distinct(legend), func(d detail) bool { return !slices.Contains(explainedAbove, d) })
			lines, explainedAbove = append(lines, terminalDetails(gutter, legend, widestName(legend))...), append(explainedAbove, legend...)
		}
		text.add(append(lines, wrap(section.conclusion, pageWidth)...)...)
	}
	text.add(failureLines(s.failures)...)
	text.add(terminalNotes(slices.Concat(s.claims, s.leftOut(), s.notes), false)...)
	text.add(slices.Concat(s.setup, verbatim(s.more))...)
	text.add(append(wrap(s.closing.Conclusion, pageWidth), verbatim(s.closing.Command)...)...)
	return strings.Join(text, words.When(s.spaced, "\n"))
}

func (s *summary) leftOut() []note {
	if s.withReasons || len(s.omitted) == 0 {
		return leftOutNotes(s.omitted)
	}
	return []note{{Label: leftOut, Text: "The run left out " + strings.Join(byCase(s.omitted, len(s.omitted)), "; ") + ". --verbose says why."}}
}

// rowsOf counts a line as often as a terminal would have to wrap it, as it does a long command.
func rowsOf(text string) (rows int) {
	for line := range strings.Lines(text) {
		rows += max(1, (displaywidth.String(strings.TrimSuffix(line, "\n"))+pageWidth-1)/pageWidth)
	}
	return rows
}
