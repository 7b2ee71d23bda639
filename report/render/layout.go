package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
)

func fileDocument(f report.File) document {
	doc := document{Title: "etcdlab report", Opening: opening(f), Notes: stopped(f), Setup: describeEnv(f.Env)}
	for _, section := range sectionsOf(f) {
		doc.Parts = append(doc.Parts, casesOf(section, f.Results).part(section, f.Env))
	}
	if len(f.Claims) > 0 {
		doc.Parts = append(doc.Parts, claimsPart(f.Claims))
	}
	return doc
}

func stopped(f report.File) []note {
	if f.Stopped == "" {
		return nil
	}
	return []note{{Label: cell{"stopped early", doubtful}, Text: f.Stopped}}
}

// sectionsOf drops the sections that have no results, and adds one for results that have no section.
// The conclusion of a lone section is its answer.
func sectionsOf(f report.File) []report.Section {
	scenarios := scenariosIn(f.Results)
	sections := slices.DeleteFunc(slices.Clone(f.Sections), func(s report.Section) bool {
		return !slices.Contains(scenarios, s.Scenario)
	})
	for _, scenario := range scenarios {
		if !slices.ContainsFunc(sections, func(s report.Section) bool { return s.Scenario == scenario }) {
			sections = append(sections, report.Section{Scenario: scenario})
		}
	}
	if len(sections) == 1 && sections[0].Answer == "" {
		sections[0].Answer, sections[0].Conclusion = sections[0].Conclusion, ""
	}
	return sections
}

func (c cases) part(s report.Section, env report.Env) part {
	p := part{
		Title:      cmp.Or(s.Title, s.Scenario),
		About:      s.About,
		Settings:   slices.Concat(sentence("Settings", c.settings()), sentence("Conditions", describeConditions(env))),
		Captions:   c.captions(),
		Lists:      filled(append(c.failures(), list{Title: "Notes", Notes: c.disturbances()})...),
		Figures:    func() []figure { return c.figures(s.Charts) },
		Conclusion: s.Conclusion,
		Command:    s.Command,
	}
	tables := c.tables(s)
	if trials := c.trials(tables[0]); trials != "" {
		p.Settings = append(p.Settings, trials)
	}
	for _, table := range tables {
		c := c.only(table.Only)
		draw := c.grid
		if table.Transposed {
			draw = c.matrix
		}
		if g := draw(table); len(table.Columns) > 0 && len(g.Rows) > 0 {
			p.Grids = append(p.Grids, g)
		}
	}
	if g := c.shares(); len(g.Rows) > 0 {
		p.Grids = append(p.Grids, g)
	}
	return p
}

// sentence returns "Name: text.", or nothing if there is no text.
func sentence(name, text string) []string {
	if text == "" {
		return nil
	}
	return []string{name + ": " + text + "."}
}

// tables are those of the section, or else one with everything.
func (c cases) tables(s report.Section) []report.Table {
	if len(s.Tables) > 0 {
		return s.Tables
	}
	var columns []report.Column
	for _, name := range namesIn(c.results, func(r report.Result) map[string]report.Metric { return r.Metrics }) {
		columns = append(columns, report.Column{Heading: name, Metric: name})
	}
	for _, name := range namesIn(c.results, func(r report.Result) map[string][]string { return r.Facts }) {
		columns = append(columns, report.Column{Heading: name, Fact: name})
	}
	for _, name := range namesIn(c.results, func(r report.Result) map[string]report.Check { return r.Checks }) {
		columns = append(columns, report.Column{Heading: name, Check: name})
	}
	return []report.Table{{Columns: columns}}
}

// disturbances say which of the figures above them should be read with care.
func (c cases) disturbances() []note {
	var notes []note
	for _, result := range c.results {
		if result.Unfinished != "" {
			notes = append(notes, note{Label: cell{"unfinished", doubtful}, Text: words.Join(": ", c.name(result), result.Unfinished)})
		}
		notes = append(notes, notesOn(c.name(result), result.Notes)...)
	}
	return notes
}

// notesOn states each text once, however many trials recorded it.
func notesOn(caseName string, texts []string) []note {
	var notes []note
	for _, same := range groupBy(texts, func(text string) string { return text }) {
		text := words.Join(": ", caseName, same[0])
		if len(same) > 1 {
			text += fmt.Sprintf(" (%d times)", len(same))
		}
		notes = append(notes, note{Label: cell{"note", doubtful}, Text: text})
	}
	return notes
}

func claimsPart(claims []report.Claim) part {
	return part{Title: "Published claims", Lists: []list{{Notes: claimNotes(claims)}}}
}

func claimNotes(claims []report.Claim) (notes []note) {
	for _, claim := range claims {
		notes = append(notes, note{
			Label: claimCell(claim),
			Text:  claim.Statement,
			Details: present(
				detail{Name: "published", Text: claim.Published},
				detail{Name: "measured", Text: claim.Measured},
				detail{Name: "caveat", Text: claim.Caveat},
			),
		})
	}
	return notes
}

func claimCell(c report.Claim) cell {
	switch {
	case c.Verdict == report.Held:
		return cell{"reproduced", good}
	case c.Verdict != report.Violated:
		return cell{"unknown", doubtful}
	case c.Caveat != "":
		return cell{"differs", doubtful}
	default:
		return cell{"differs", bad}
	}
}

func describeEnv(e report.Env) string {
	var members, cluster, started string
	if e.Members > 0 {
		members = words.Plural(e.Members, "member")
	}
	if e.Cluster != "" {
		cluster = "cluster " + e.Cluster
	}
	if !e.Started.IsZero() {
		started = e.Started.UTC().Format(time.DateOnly)
	}
	etcd := words.Join(", ", "etcd "+cmp.Or(e.Etcd, "unknown"), members, cluster, e.Security())
	return words.Join("; ", etcd, e.Machine, fmt.Sprint("seed ", e.Seed), started)
}

var conditionNames = map[string]string{
	"rtt":              "added to the round trip to etcd",
	"peer_rtt":         "added to the round trip between members",
	"fsync":            "added to each fsync",
	"heartbeat":        "between heartbeats",
	"election_timeout": "election timeout",
}

func describeConditions(e report.Env) string {
	var texts []string
	if e.Storage == report.InMemory {
		texts = append(texts, "etcd's data in memory (tmpfs), where an fsync is free")
	}
	for _, condition := range e.Conditions {
		text := report.Seconds.Format(condition.Asked) + " " + cmp.Or(conditionNames[condition.Name], condition.Name)
		if condition.Measured != 0 {
			text += " (measured " + report.Seconds.Format(condition.Measured) + ")"
		}
		texts = append(texts, text)
	}
	return strings.Join(texts, ", ")
}
