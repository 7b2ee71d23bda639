package report

import (
	"fmt"
	"regexp"
	"strconv"

	"github.com/etcdlab/etcdlab/internal/words"
)

// RepeatNote is the note of a case in which some trials had to be run again.
func RepeatNote(trials int, cause string) string {
	return fmt.Sprintf("%s %s thrown away and repeated because %s.", words.Plural(trials, "trial"), words.Form(trials, "was", "were"), cause)
}

// A note may begin with the name of its check. The second pattern is the wording of earlier releases.
var repeatNotes = []*regexp.Regexp{
	regexp.MustCompile(`^(?:\S+: )?(?P<trials>\d{1,9}) trials? (?:was|were) thrown away and repeated because (?P<cause>.+)\.$`),
	regexp.MustCompile(`^(?:\S+: )?Trials thrown away and repeated because (?P<cause>.+): (?P<trials>\d{1,9})\.$`),
}

// ParseRepeatNote undoes RepeatNote. For any other note it returns no trials.
func ParseRepeatNote(note string) (trials int, cause string) {
	for _, pattern := range repeatNotes {
		if match := pattern.FindStringSubmatch(note); match != nil {
			trials, _ = strconv.Atoi(match[pattern.SubexpIndex("trials")])
			return trials, match[pattern.SubexpIndex("cause")]
		}
	}
	return 0, ""
}
