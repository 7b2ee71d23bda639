package report

// Section lays out the results of one scenario.
type Section struct {
	Scenario string `json:"scenario"`
	Title    string `json:"title"`
	// Answer is the one or two sentences that answer the question that the command was run for.
	// Reports show it first.
	Answer string `json:"answer,omitempty"`
	// Final says that Answer takes account of every check in the file, so that it stands for the verdict.
	Final bool `json:"final,omitempty"`
	// Demonstrates names a check whose expected failures are the point of the experiment. The answer
	// or the conclusion gives them as results, so the verdict and the summary do not list them.
	Demonstrates string `json:"demonstrates,omitempty"`
	// About says in a sentence what was done.
	About string `json:"about,omitempty"`
	// Params orders the parameters. Those that differ between cases become the first columns of
	// every table; the rest are stated once, above.
	Params []string `json:"params,omitempty"`
	// Tables come in order of importance. A summary shows the first, and those that are transposed.
	Tables []Table `json:"tables,omitempty"`
	Charts []Chart `json:"charts,omitempty"`
	// Conclusion says what the figures show, in a section that only supports the answer of another.
	// It is shown after them. The first release had no Answer, so in a lone section it stands in for that.
	Conclusion string `json:"conclusion,omitempty"`
	// Command is a command line, or some flags, for the reader to copy. It is shown unwrapped, as
	// the last text of the section.
	Command string `json:"command,omitempty"`
}

// Table has a row for each case, and one more under it where a figure has been published.
type Table struct {
	Title   string   `json:"title,omitempty"`
	Columns []Column `json:"columns"`
	// Transposed turns the table on its side, for many checks of few cases. Cases and columns
	// that would be empty are left out.
	Transposed bool `json:"transposed,omitempty"`
	// Only, if set, keeps the table to the cases that have exactly these parameters.
	Only []Params `json:"only,omitempty"`
}

// Column shows one of a metric, a check or a fact.
type Column struct {
	Heading string `json:"heading"`
	Metric  string `json:"metric,omitempty"`
	Stat    Stat   `json:"stat,omitempty"`
	Check   string `json:"check,omitempty"`
	Fact    string `json:"fact,omitempty"`
	// Severity is the usual one of the check, by which a transposed table sorts it if no case has it.
	Severity Severity `json:"severity,omitempty"`
	// Explain is for a heading that an engineer who knows etcd would not understand. It is shown under the table.
	Explain string `json:"explain,omitempty"`
}

// Chart asks for a picture of a section's results. Timelines are drawn without being asked for.
type Chart struct {
	Kind  ChartKind `json:"kind"`
	Title string    `json:"title"`
	// Of names the distribution or the metric to draw.
	Of string `json:"of"`
	// Against names a parameter with numbers or durations for values.
	Against string `json:"against,omitempty"`
}

// ChartKind is one of the few shapes that a chart can have.
type ChartKind string

// The kinds of chart.
const (
	// Percentiles draws a distribution as one curve for each case.
	Percentiles ChartKind = "percentiles"
	// Dots draws every sample of a metric, in a row for each case, with Against as a mark.
	Dots ChartKind = "dots"
	// Lines draws a metric's median over Against, one line for each setting of the other parameters.
	Lines ChartKind = "lines"
)
