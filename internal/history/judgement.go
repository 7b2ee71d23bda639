// Package history has what experiments record, and the pure checkers that judge it.
package history

import (
	"fmt"

	"github.com/etcdlab/etcdlab/report"
)

// Judgement is a checker's answer, with its reason in a few words.
type Judgement struct {
	Verdict  report.Verdict
	Evidence string
}

// Held judges that the property held.
func Held(format string, args ...any) Judgement {
	return Judgement{report.Held, fmt.Sprintf(format, args...)}
}

// Violated judges that the property was broken.
func Violated(format string, args ...any) Judgement {
	return Judgement{report.Violated, fmt.Sprintf(format, args...)}
}

// Unknown judges that the record shows too little to tell.
func Unknown(format string, args ...any) Judgement {
	return Judgement{report.Unknown, fmt.Sprintf(format, args...)}
}
