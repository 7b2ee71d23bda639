package driver

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Ability is something that a lock can do besides being acquired and released.
type Ability string

// The abilities. etcdlab ignores those that it does not know.
const (
	// Token means that each acquisition comes with a fencing token.
	Token Ability = "token"
	// Lost means that a holder is told as soon as its lock may be gone.
	Lost Ability = "lost"
	// Cancel means that a wait can be called off.
	Cancel Ability = "cancel"
	// Concurrent means that several acquisitions may be open at once, on one session.
	Concurrent Ability = "concurrent"
	// FIFO means that waiters queue, and are served in the order of their arrival.
	FIFO Ability = "fifo"
	// Login means that it logs in as $ETCDCTL_USER with $ETCDCTL_PASSWORD, if those are set.
	Login Ability = "login"
)

// Verb is the first word of a line.
type Verb string

// The verbs, each with the form of its line. etcdlab says the first three, and a driver the rest.
const (
	VerbAcquire  Verb = "acquire"  // acquire ID LOCK
	VerbCancel   Verb = "cancel"   // cancel ID
	VerbRelease  Verb = "release"  // release ID
	VerbReady    Verb = "ready"    // ready NAME ABILITY...
	VerbAcquired Verb = "acquired" // acquired ID [TOKEN]
	VerbReleased Verb = "released" // released ID
	VerbFailed   Verb = "failed"   // failed ID MESSAGE
	VerbLost     Verb = "lost"     // lost ID
)

// Line is one line of the protocol.
type Line struct {
	Verb Verb
	// ID is the second word. In a ready line that is the driver's name.
	ID string
	// Words are the words after the ID.
	Words []string
}

// form is what may follow a verb.
type form struct {
	usage string
	// fewest and most count the words after the ID. A negative most means any number.
	fewest, most int
}

var forms = map[Verb]form{
	VerbAcquire:  {"ID LOCK", 1, 1},
	VerbCancel:   {"ID", 0, 0},
	VerbRelease:  {"ID", 0, 0},
	VerbReady:    {"NAME ABILITY...", 0, -1},
	VerbAcquired: {"ID [TOKEN]", 0, 1},
	VerbReleased: {"ID", 0, 0},
	VerbFailed:   {"ID MESSAGE", 0, -1}, // some errors have no text
	VerbLost:     {"ID", 0, 0},
}

// Parse reads a line that either side has written. Its error says what is wrong, and does not
// quote the line.
func Parse(text string) (Line, error) {
	words := strings.Fields(text)
	if len(words) == 0 {
		return Line{}, errors.New("the line is empty")
	}
	verb := Verb(words[0])
	form, known := forms[verb]
	if !known {
		return Line{}, errors.New("its first word is not a verb of the protocol")
	}
	if more := len(words) - 2; more < form.fewest || form.most >= 0 && more > form.most {
		return Line{}, fmt.Errorf("the form of this line is %q", words[0]+" "+form.usage)
	}
	line := Line{Verb: verb, ID: words[1], Words: words[2:]}
	if verb == VerbAcquired && len(line.Words) > 0 {
		if _, err := strconv.ParseInt(line.Words[0], 10, 64); err != nil {
			return Line{}, errors.New("a token must be a decimal integer that fits 64 signed bits")
		}
	}
	return line, nil
}

// Token returns the fencing token of an acquired line, if it has one.
func (l Line) Token() (int64, bool) {
	if l.Verb != VerbAcquired || len(l.Words) == 0 {
		return 0, false
	}
	token, err := strconv.ParseInt(l.Words[0], 10, 64)
	return token, err == nil
}

// String returns the line without a newline. Any white space within its words becomes one space.
func (l Line) String() string {
	text := strings.Join(slices.Concat([]string{string(l.Verb), l.ID}, l.Words), " ")
	return strings.Join(strings.Fields(text), " ")
}
