package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/cmd/etcdlab/status"
	"github.com/etcdlab/etcdlab/internal/bench/option"
	"github.com/etcdlab/etcdlab/internal/words"
)

// statusRequest is one run of "etcdlab status".
type statusRequest struct {
	name, prefix, format string
	watch                bool

	out    io.Writer
	client *clientv3.Client
	// endpoints are spelled for etcdctl.
	endpoints []string
}

func statusCommand() *cobra.Command {
	r := statusRequest{format: "table"}
	cmd := &cobra.Command{
		Use:   "status [NAME]",
		Short: "Show who holds which lock, who is stuck, and why",
		Long: "List the locks, elections and registrations of any library, with the longest queues first, or show\n" +
			"the holder and the waiters of NAME. It points out what is wrong with them or with the\n" +
			"cluster, and only reads.",
		Example: "  etcdlab status --endpoints 127.0.0.1:2379\n" +
			"  etcdlab status --endpoints 127.0.0.1:2379 jobs/nightly --watch",
		Args: func(_ *cobra.Command, args []string) error {
			switch {
			case len(args) > 1 || len(args) == 1 && args[0] == "":
				return errors.New("want one lock's name, or none to list them all: etcdlab status [NAME]")
			case len(args) == 1 && r.prefix != "":
				return errors.New("--prefix narrows the listing, so give either it or a NAME")
			case len(args) == 1:
				r.name = args[0]
			}
			return nil
		},
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().StringVar(&r.prefix, "prefix", "", "list only the keys that start with this `text`")
	cmd.Flags().BoolVar(&r.watch, "watch", false, "print a line for each change of holder, until interrupted")
	cmd.Flags().Var(option.OneOf("table", "json").One(&r.format), "format", "what to print: table or json")
	target := connectionFlags(cmd, "the `addresses` of the etcd that keeps the locks (required)")
	_ = cmd.MarkFlagRequired("endpoints")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		spec, err := target()
		if err != nil {
			return err
		}
		if r.client, err = plainClient(cmd.Context(), spec); err != nil {
			return err
		}
		defer r.client.Close()
		r.out, r.endpoints = cmd.OutOrStdout(), etcdctlEndpoints(spec)
		err = r.run(cmd.Context())
		if _, refused := errors.AsType[status.RefusedError](err); refused {
			return cannotMeasure(err)
		} else if _, told := errors.AsType[exitError](err); told || err == nil {
			return err
		} else if cmd.Context().Err() != nil {
			return exitError{code: exitInterrupted}
		}
		return unreachable(cmd.Context(), spec, err)
	}
	return cmd
}

func etcdctlEndpoints(spec clientv3.ConfigSpec) (endpoints []string) {
	for _, endpoint := range spec.Endpoints {
		if path, socket := strings.CutPrefix(endpoint, "unix:"); spec.Secure != nil && socket {
			endpoint = "unixs:" + path
		} else if spec.Secure != nil {
			endpoint = "https://" + endpoint
		}
		endpoints = append(endpoints, endpoint)
	}
	return endpoints
}

func (r statusRequest) run(ctx context.Context) error {
	switch {
	case r.watch:
		return status.Watch(ctx, r.client, r.name, r.prefix, r.printEvent)
	case r.name != "":
		lock, err := status.Read(ctx, r.client, r.name)
		return r.report(lock, lock.Findings, err)
	}
	var preview func(status.Listing)
	if r.format == "table" {
		preview = func(l status.Listing) { _ = r.print(l.PreviewText()) } // The next write fails too.
	}
	listing, err := status.List(ctx, r.client, r.prefix, preview)
	if err != nil && r.format == "table" { // An empty table would say that there are no locks.
		return r.report(listing.Findings, listing.Findings, err)
	}
	return r.report(listing, listing.Findings, err)
}

// report prints what was found, which after a failure is worth it only if it helps to explain that.
func (r statusRequest) report(found interface{ Text() string }, findings status.Findings, failure error) error {
	if failure != nil && len(findings.Trouble)+len(findings.Notes) == 0 {
		return failure
	}
	findings.AddCommands(r.endpoints)
	text, err := found.Text(), error(nil)
	if r.format == "json" {
		if text, err = words.JSON(found); err != nil {
			return cannotMeasure(err)
		}
	}
	if err := r.print(text); err != nil {
		return err
	}
	return failure
}

func (r statusRequest) printEvent(e status.Event) error {
	if r.format == "table" {
		return r.print(e.Text())
	}
	line, err := json.Marshal(e)
	if err != nil {
		return cannotMeasure(err)
	}
	return r.print(words.Visible(string(line)) + "\n")
}

func (r statusRequest) print(text string) error {
	if _, err := fmt.Fprint(r.out, text); err != nil {
		return cannotMeasure(err)
	}
	return nil
}
