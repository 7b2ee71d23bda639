package render

import (
	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
)

// caseNote is a note on one case.
type caseNote struct {
	label          cell
	text, caseName string
}

func caseNotes(result report.Result, caseName string) (notes []caseNote) {
	if result.Unfinished != "" {
		notes = append(notes, caseNote{cell{"unfinished", doubtful}, result.Unfinished, caseName})
	}
	for _, text := range words.Distinct(result.Notes) {
		notes = append(notes, caseNote{cell{"note", doubtful}, text, caseName})
	}
	return notes
}

// mergeNotes states each text once, with its cases unless it concerns all of them. The trials that were
// repeated come last, added up for each cause, since no figure includes them.
func mergeNotes(all []caseNote, cases int) []note {
	var notes, repeats []note
	key := func(n caseNote) [2]string {
		if trials, cause := report.ParseRepeatNote(n.text); trials > 0 {
			return [2]string{"repeated", cause}
		}
		return [2]string{n.label.Text, n.text}
	}
	for _, same := range groupBy(all, key) {
		var names []string
		repeated := 0
		for _, n := range same {
			trials, _ := report.ParseRepeatNote(n.text)
			names, repeated = append(names, n.caseName), repeated+trials
		}
		if first := same[0]; repeated > 0 {
			repeats = append(repeats, note{Label: first.label, Text: report.RepeatNote(repeated, key(first)[1])})
		} else {
			notes = append(notes, note{Label: first.label, Text: words.Join(": ", words.When(len(same) < cases, joinNames(words.Distinct(names))), first.text)})
		}
	}
	return append(notes, repeats...)
}
