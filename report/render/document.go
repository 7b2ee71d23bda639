package render

import "slices"

// document is a report whose words and figures are settled. Each format only lays it out, so all of
// them say the same. The fields of these types are drawn in the order in which they are declared.
type document struct {
	Title string
	// Opening answers the question that the command was run for.
	Opening []statement
	// Notes concern the whole run.
	Notes []note
	// Setup says what was measured, and where.
	Setup string
	Parts []part
}

// statement is a paragraph of the opening: the verdict, or the answer of one section.
type statement struct {
	// About names the section, if several have an answer.
	About string
	Text  string
	// Tone and Besides are set for the verdict only. Besides follows the text, with less stress.
	Tone    tone
	Besides string
}

// part is a stretch of a document under one heading.
type part struct {
	Title string
	// Folded hides the part in Markdown until the reader opens it.
	Folded bool
	About  string
	// Settings are the sentences that say what the figures were measured with.
	Settings []string
	Grids    []grid
	// Captions stand in for the timelines in formats that cannot draw.
	Captions   grid
	Lists      []list
	Conclusion string
	// Figures draws the pictures, in formats that can show them. It may be nil.
	Figures func() []figure
	// Command is for the reader to copy, so it is never wrapped.
	Command string
}

// grid is a table of finished cells.
type grid struct {
	Title   string
	Columns []gridColumn
	// Keys is how many of the first columns say which row this is.
	Keys int
	Rows []row
	// Legend explains the table's symbols and columns.
	Legend []detail
	// Folded hides the table until the reader opens it, in formats that can.
	Folded bool
}

type gridColumn struct {
	Heading string
	Numeric bool
}

type row struct {
	Cells []cell
	// Quoted marks somebody else's figures, which belong to the row above.
	Quoted bool
	// Heading marks a row whose first cell names the rows below it. Its other cells are empty.
	Heading bool
}

type cell struct {
	Text string
	Tone tone
}

// list is a group of notes, with a title if it needs one.
type list struct {
	Title string
	// Folded hides the list in Markdown until the reader opens it.
	Folded bool
	Notes  []note
}

// note is a labelled statement, with details to go under it.
type note struct {
	Label   cell
	Text    string
	Details []detail
	// More has the details that HTML folds away, with the figures.
	More []detail
	// Figures draws the evidence, in formats that can show it. It may be nil.
	Figures func() []figure
}

func (n note) all() []detail { return slices.Concat(n.Details, n.More) }

type detail struct {
	Name, Text string
	// Verbatim text, such as a log or a command, keeps its lines and its spaces.
	Verbatim bool
}

// tone lets a format stress what the words already say.
type tone string

const (
	good     tone = "good"
	neutral  tone = "neutral"
	doubtful tone = "doubtful"
	bad      tone = "bad"
)

// tables lists what a format without pictures shows as tables.
func (p part) tables() []grid {
	if len(p.Captions.Rows) == 0 {
		return p.Grids
	}
	return append(slices.Clip(p.Grids), p.Captions)
}

// present drops the details that have no text.
func present(details ...detail) []detail {
	return slices.DeleteFunc(details, func(d detail) bool { return d.Text == "" })
}

// filled drops the lists that have no notes.
func filled(lists ...list) []list {
	return slices.DeleteFunc(lists, func(l list) bool { return len(l.Notes) == 0 })
}
