package report

// document is a report with its words and figures settled. Each format only sets it in type,
// so all of them say the same.
type document struct {
	Title string
	// Verdict heads a page. Other formats come with an exit code instead.
	Verdict cell
	Parts   []part
	Footer  string
}

// part is a headed stretch of a document. Its fields are drawn in this order.
type part struct {
	Title    string
	About    string
	Settings string
	Grids    []grid
	// Figures draws the pictures, for the formats that can show them. It may be nil.
	Figures func() []figure
	// Captions stand in for the timelines where nothing can be drawn.
	Captions   grid
	Notes      []note
	Conclusion string
}

// grid is a table of finished cells.
type grid struct {
	Title   string
	Columns []gridColumn
	// Keys is how many of the first columns say which row this is.
	Keys int
	Rows []row
	// Minor folds the table away, where a format can.
	Minor bool
}

type gridColumn struct {
	Heading string
	Numeric bool
}

type row struct {
	Cells []cell
	// Quoted marks somebody else's figures, which belong to the row above.
	Quoted bool
}

type cell struct {
	Text string
	Tone tone
}

// note is a labelled statement, with details to go under it.
type note struct {
	Label   cell
	Text    string
	Details []detail
	// Figures are its evidence, for the formats that can show them. It may be nil.
	Figures func() []figure
}

type detail struct {
	Name, Text string
}

// tone lets a format stress what the words already say.
type tone string

const (
	good     tone = "good"
	doubtful tone = "doubtful"
	bad      tone = "bad"
)

func (o Outcome) tone() tone {
	return [...]tone{AsExpected: good, Inconclusive: doubtful, Finding: bad}[o]
}

func (o Outcome) word() string {
	return [...]string{AsExpected: "passed", Inconclusive: "inconclusive", Finding: "failed"}[o]
}

// tables lists what a format without pictures shows as tables.
func (p part) tables() []grid {
	if len(p.Captions.Rows) == 0 {
		return p.Grids
	}
	return append(p.Grids[:len(p.Grids):len(p.Grids)], p.Captions)
}
