package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/spf13/cobra"

	"github.com/etcdlab/etcdlab/internal/bench/option"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status NAME",
		Short: "Show who holds a lock, and who is waiting for it",
		Long: "Show the holder of the lock NAME, and its waiters in order. It knows the locks of etcdlab lock,\n" +
			"of etcdlab's libraries, of etcdctl lock and of concurrency.Mutex. It writes nothing to etcd.",
		Example: "  etcdlab status --endpoints 127.0.0.1:2379 jobs/nightly",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || args[0] == "" {
				return errors.New("want the lock's name: etcdlab status NAME")
			}
			return nil
		},
	}
	format := "table"
	cmd.Flags().SortFlags = false
	cmd.Flags().Var(option.OneOf("table", "json").One(&format), "format", "what to print: table or json")
	target := connectionFlags(cmd, "the `addresses` of the etcd that keeps the lock (required)")
	_ = cmd.MarkFlagRequired("endpoints")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		spec, err := target()
		if err != nil {
			return err
		}
		client, err := plainClient(cmd.Context(), spec)
		if err != nil {
			return err
		}
		defer client.Close()
		ctx, cancel := context.WithTimeout(cmd.Context(), answerLimit)
		defer cancel()
		all, err := listContenders(ctx, client, args[0])
		if err != nil {
			return unreachable(cmd.Context(), spec, err)
		}
		write := newLockStatus(args[0], all).writeTable
		if format == "json" {
			write = newLockStatus(args[0], all).writeJSON
		}
		if err := write(cmd.OutOrStdout()); err != nil {
			return cannotMeasure(err)
		}
		return nil
	}
	return cmd
}

type lockStatus struct {
	Name string `json:"name"`
	// Holders has more than one entry only while readers share the lock.
	Holders []contender `json:"holders"`
	Waiters []contender `json:"waiters"`
}

func newLockStatus(name string, all []contender) lockStatus {
	s := lockStatus{Name: name, Holders: []contender{}, Waiters: []contender{}}
	for _, c := range all {
		if c.holds {
			s.Holders = append(s.Holders, c)
		} else {
			s.Waiters = append(s.Waiters, c)
		}
	}
	return s
}

func (s lockStatus) writeTable(out io.Writer) error {
	if len(s.Holders)+len(s.Waiters) == 0 {
		_, err := fmt.Fprintf(out, "%q is free.\n", s.Name)
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(place string, c contender) {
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

// writeJSON also escapes the characters that JSON allows but a terminal would act on.
func (s lockStatus) writeJSON(out io.Writer) error {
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
