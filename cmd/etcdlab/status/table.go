package status

import (
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/etcdlab/etcdlab/internal/words"
)

// shownTrouble is about a screenful.
const shownTrouble = 10

// table aligns rows whose cells are separated by tabs.
func table(head string, rows []string) string {
	if len(rows) == 0 {
		return ""
	}
	var text strings.Builder
	aligned := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range append([]string{head}, rows...) {
		fmt.Fprintln(aligned, row)
	}
	_ = aligned.Flush() // A strings.Builder takes everything.
	return text.String()
}

func (k Record) leaseCell() string {
	if k.lease == 0 {
		return "none"
	}
	return k.Lease
}

func (l Lifetime) cells() string {
	if l.Left == nil {
		return "-\t-"
	}
	return fmt.Sprintf("%ds\t%ds", l.TTL, *l.Left)
}

// Text has a row for each key, and then the findings.
func (l Lock) Text() string {
	var rows []string
	add := func(place string, c Contender) {
		origin, value := "-\t-\t-", printable(c.Value)
		if c.PID != 0 {
			origin, value = fmt.Sprintf("%s\t%d\t%s", printable(c.Host), c.PID, c.Started.Format(time.RFC3339)), ""
		}
		rows = append(rows, strings.Join([]string{place, origin, c.leaseCell(), c.cells(), keyCell(c.Key), value}, "\t"))
	}
	for _, c := range l.Holders {
		add(map[bool]string{false: "holder", true: "unsure"}[c.Unsure], c)
	}
	for i, c := range l.Waiters {
		add(fmt.Sprint(map[bool]string{false: "waiter ", true: "blocked "}[c.BlockedBy != ""], i+1), c)
	}
	for _, c := range l.Instances {
		add("instance", c)
	}
	for _, k := range l.Others {
		add("other", Contender{Record: k})
	}
	var verdict string
	switch {
	case l.State == Free:
		verdict = quoted(l.Name) + " is free. Without a name, status lists every lock.\n"
	case l.State == Unknown && len(l.Others) > 0 && len(l.Holders)+len(l.Waiters) == 0:
		verdict = fmt.Sprintf("%s has keys under it, but no lock that status knows. --prefix lists the locks beneath a name.\n", quoted(l.Name))
	}
	return words.Join("\n", verdict, table("place\thost\tpid\tstarted\tlease\tttl\tleft\tkey\tvalue", rows), l.Findings.Text())
}

// Text has a row for each name, and then the findings, where a terminal still shows them after a long list.
func (l Listing) Text() string {
	if len(l.Locks) == 0 {
		return words.Join("\n", "Found no key with a lease.\n", l.Findings.Text())
	}
	return words.Join("\n", l.table(), l.Findings.Text())
}

// PreviewText is for a listing of the longest queues so far.
func (l Listing) PreviewText() string {
	if len(l.Locks) == 0 {
		return "There is much to read, and a sample has no queue. The whole list follows.\n\n"
	}
	return "There is much to read. These are the longest queues in a sample, and the whole list follows.\n" + l.table() + "\n"
}

func (l Listing) table() string {
	var rows []string
	for _, s := range l.Locks {
		holder, life := "-", Lifetime{}
		if len(s.Holders) > 0 {
			holder, life = s.Holders[0].leaseCell(), s.Holders[0].Lifetime
		} else if s.State == Registered {
			holder, life = words.Plural(s.Keys, "instance"), s.front[0].Lifetime
		}
		if len(s.Holders) > 1 {
			holder += fmt.Sprintf(" and %d more", len(s.Holders)-1)
		}
		kind := string(s.Kind)
		if s.Kind == Data {
			kind = words.Plural(s.Keys, "key")
		}
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%d\t%s\t%s", kind, s.State, holder, s.Waiting, life.cells(), keyCell(s.Name)))
	}
	// The name comes last, so that one long name does not widen every row.
	return table("kind\tstate\tholder\twaiting\tttl\tleft\tname", rows)
}

// Text has a paragraph for each trouble and each note.
func (f Findings) Text() string {
	var text strings.Builder
	for _, t := range f.Trouble[:min(len(f.Trouble), shownTrouble)] {
		fmt.Fprintf(&text, "! %s\n", t.Message)
		if t.Command != "" {
			fmt.Fprintf(&text, "  To remove it:  %s\n  Risk:          %s\n", t.Command, t.Risk)
		}
	}
	if more := len(f.Trouble) - shownTrouble; more > 0 {
		fmt.Fprintf(&text, "! --format json has %d more.\n", more)
	}
	for _, note := range f.Notes {
		fmt.Fprintln(&text, note)
	}
	return text.String()
}
