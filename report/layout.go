package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

func (f File) document() document {
	doc := document{Title: "etcdlab report", Verdict: f.verdict(), Footer: f.Env.sentence()}
	for _, section := range f.sections() {
		doc.Parts = append(doc.Parts, section.part(casesOf(section, f.Results)))
	}
	if len(f.Results) == 0 {
		doc.Parts = append(doc.Parts, part{Conclusion: "Nothing was measured."})
	}
	if len(f.Claims) > 0 {
		doc.Parts = append(doc.Parts, claimsPart(f.Claims))
	}
	if f.Stopped != "" {
		doc.Parts = append(doc.Parts, part{Notes: []note{{Label: cell{"stopped early", doubtful}, Text: f.Stopped}}})
	}
	return doc
}

func (f File) verdict() cell {
	outcome := f.Outcome()
	text := [...]string{
		AsExpected:   "Every case was measured, and every check came out as expected.",
		Inconclusive: "Inconclusive: not everything could be measured or judged.",
		Finding:      "A finding: a check or a claim did not come out as expected.",
	}[outcome]
	return cell{text, outcome.tone()}
}

// sections leaves no result out, and no section empty.
func (f File) sections() []Section {
	scenarios := scenariosIn(f.Results)
	sections := slices.DeleteFunc(slices.Clone(f.Sections), func(s Section) bool {
		return !slices.Contains(scenarios, s.Scenario)
	})
	for _, scenario := range scenarios {
		if !slices.ContainsFunc(sections, func(s Section) bool { return s.Scenario == scenario }) {
			sections = append(sections, Section{Scenario: scenario})
		}
	}
	return sections
}

func (s Section) part(c cases) part {
	p := part{
		Title:      cmp.Or(s.Title, s.Scenario),
		About:      s.About,
		Settings:   c.settings(),
		Figures:    func() []figure { return c.figures(s.Charts) },
		Captions:   c.captions(),
		Notes:      c.notes(),
		Conclusion: s.Conclusion,
	}
	tables := s.Tables
	if len(tables) == 0 {
		tables = []Table{c.everything()}
	}
	for _, table := range tables {
		draw := c.grid
		if table.Transposed {
			draw = c.transposed
		}
		if g := draw(table); len(table.Columns) > 0 && len(g.Rows) > 0 {
			p.Grids = append(p.Grids, g)
		}
	}
	return p
}

// everything is the table of a section that asks for none.
func (c cases) everything() Table {
	var columns []Column
	for _, name := range namesIn(c.results, func(r Result) map[string]Metric { return r.Metrics }) {
		columns = append(columns, Column{Heading: name, Metric: name})
	}
	for _, name := range namesIn(c.results, func(r Result) map[string][]string { return r.Facts }) {
		columns = append(columns, Column{Heading: name, Fact: name})
	}
	for _, name := range namesIn(c.results, func(r Result) map[string]Check { return r.Checks }) {
		columns = append(columns, Column{Heading: name, Check: name})
	}
	return Table{Columns: columns}
}

// notes explain whatever did not go as expected, whether or not a table has a column for it.
func (c cases) notes() []note {
	var notes []note
	for _, result := range c.results {
		for _, name := range slices.Sorted(maps.Keys(result.Checks)) {
			check, evidence := result.Checks[name], result.evidence(name)
			if check.Outcome() != AsExpected || check.Why != "" || evidence.Check != "" {
				text := joinPresent(": ", c.name(result), name, check.Evidence)
				notes = append(notes, note{
					Label: check.cell(), Text: text,
					Details: present(detail{"steps", evidence.Caption}, detail{"why", check.Why}, detail{"remedy", check.Remedy}),
					Figures: evidence.bareFigure,
				})
			}
		}
		if result.Unfinished != "" {
			text := joinPresent(": ", c.name(result), result.Unfinished)
			notes = append(notes, note{Label: cell{"unfinished", doubtful}, Text: text})
		}
	}
	return notes
}

// evidence shows what led to a check's verdict. It may be empty.
func (r Result) evidence(check string) Timeline {
	for _, timeline := range r.Timelines {
		if timeline.Check == check {
			return timeline
		}
	}
	return Timeline{}
}

func present(details ...detail) []detail {
	return slices.DeleteFunc(details, func(d detail) bool { return d.Text == "" })
}

func claimsPart(claims []Claim) part {
	p := part{Title: "Published claims"}
	for _, claim := range claims {
		p.Notes = append(p.Notes, note{
			Label:   claim.cell(),
			Text:    claim.Statement,
			Details: present(detail{"published", claim.Published}, detail{"measured", claim.Measured}, detail{"caveat", claim.Caveat}),
		})
	}
	return p
}

func (c Claim) cell() cell {
	switch {
	case c.Verdict == Held:
		return cell{"reproduced", good}
	case c.Verdict != Violated:
		return cell{"unknown", doubtful}
	case c.Caveat != "":
		return cell{"differs", doubtful}
	default:
		return cell{"differs", bad}
	}
}

func (e Env) sentence() string {
	var members, cluster, started string
	if e.Members > 0 {
		members = plural(e.Members, "member")
	}
	if e.Cluster != "" {
		cluster = "cluster " + e.Cluster
	}
	if !e.Started.IsZero() {
		started = e.Started.UTC().Format("2006-01-02")
	}
	etcd := joinPresent(", ", "etcd "+cmp.Or(e.Etcd, "unknown"), members, cluster, e.security())
	return joinPresent("; ", etcd, e.Machine, fmt.Sprint("seed ", e.Seed), started)
}

// security is empty for plain text with no login.
func (e Env) security() string {
	var tls, auth string
	if e.TLS {
		tls = "TLS"
	}
	if e.Auth != "" {
		auth = e.Auth + " auth"
	}
	return joinPresent(" and ", tls, auth)
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
