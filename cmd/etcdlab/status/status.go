// Package status finds out who holds a lock and who waits for it, for "etcdlab status".
package status

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// Lock is the state of one lock.
type Lock struct {
	Name string `json:"name"`
	// Holders has more than one entry only while readers share the lock.
	Holders []Contender `json:"holders"`
	Waiters []Contender `json:"waiters"`
}

// Read returns the state of the named lock.
func Read(ctx context.Context, client *clientv3.Client, name string) (Lock, error) {
	all, err := Contenders(ctx, client, name)
	s := Lock{Name: name, Holders: []Contender{}, Waiters: []Contender{}}
	for _, c := range all {
		if c.holds {
			s.Holders = append(s.Holders, c)
		} else {
			s.Waiters = append(s.Waiters, c)
		}
	}
	return s, err
}

// WriteTable writes a row for each holder and each waiter.
func (s Lock) WriteTable(out io.Writer) error {
	if len(s.Holders)+len(s.Waiters) == 0 {
		_, err := fmt.Fprintf(out, "%q is free.\n", s.Name)
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(place string, c Contender) {
		who := "-\t-\t-\t" + c.Lease + "\t" + printable(c.Value)
		if c.PID != 0 {
			who = fmt.Sprintf("%s\t%d\t%s\t%s\t", printable(c.Host), c.PID, c.Started.Format(time.RFC3339), c.Lease)
		}
		fmt.Fprintf(table, "%s\t%s\n", place, who)
	}
	fmt.Fprintln(table, "place\thost\tpid\tstarted\tlease\tvalue")
	for _, c := range s.Holders {
		row("holder", c)
	}
	for i, c := range s.Waiters {
		row(fmt.Sprint("waiter ", i+1), c)
	}
	return table.Flush()
}

// WriteJSON also escapes the characters that JSON allows but a terminal would act on.
func (s Lock) WriteJSON(out io.Writer) error {
	encoded, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	var text strings.Builder
	for _, r := range string(encoded) {
		if unicode.IsGraphic(r) || r == '\n' {
			text.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&text, `\u%04x`, unit)
		}
	}
	_, err = fmt.Fprintln(out, &text)
	return err
}
