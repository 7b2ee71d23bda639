package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/etcdlab/etcdlab/internal/bench/option"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/words"
)

// maxDelay is well above a round trip around the world, and the slowest disk on which etcd is usable.
const maxDelay = time.Second

// targetFlags choose the etcd to measure. config is complete by the time that the command runs.
func targetFlags(cmd *cobra.Command, config *lab.Config) {
	connection := connectionFlags(cmd, "measure the running etcd at these `addresses` instead of starting one")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if err := cmp.Or(notBoth(cmd, "endpoints", "etcd-bin"), notBoth(cmd, "endpoints", "members")); err != nil {
			return err
		}
		spec, err := connection()
		config.Endpoints, config.Secure, config.Auth = spec.Endpoints, spec.Secure, spec.Auth
		if err != nil {
			return err
		}
		return config.Check()
	}
	config.Prefix = lab.DefaultPrefix
	cmd.Flags().StringVar(&config.Prefix, "prefix", config.Prefix, "write only under a fresh child of this `key`")
	cmd.Flags().Var(option.Bytes.One(&config.MaxDBSize), "max-db-size", "with --endpoints, stop before the database passes this (default half of its quota)")
	cmd.Flags().Var(option.Bytes.One(&config.MaxDBGrowth), "max-db-growth", "with --endpoints, stop before it grows by this (default a tenth of its quota)")
	ownEtcdFlags(cmd, config)
}

// ownEtcdFlags shape an etcd that we start.
func ownEtcdFlags(cmd *cobra.Command, config *lab.Config) {
	config.Members = max(config.Members, 1)
	cmd.Flags().Var(option.OneOf(1, 3, 5).One(&config.Members), "members", "start a cluster of this many members: 1, 3 or 5")
	cmd.Flags().Func("etcd-bin", "start this etcd `program` (3.4 to 3.7) instead of the built-in one", func(path string) (err error) {
		config.EtcdBin, err = exec.LookPath(path)
		return err
	})
	conditions, flags := &config.Conditions, cmd.Flags()
	delay, timer := option.UpTo(maxDelay), option.Positive(option.UpTo(lab.MaxElectionTimeout))
	flags.Var(delay.One(&conditions.RTT), "rtt", "add this to each round trip between a client and etcd")
	flags.Var(delay.One(&conditions.PeerRTT), "peer-rtt", "add this to each round trip between two members")
	flags.Var(delay.One(&conditions.FSync), "fsync", "add this to each of etcd's fsync calls (Linux only)")
	flags.Var(timer.One(&conditions.Heartbeat), "heartbeat", "give etcd this heartbeat interval (default 100ms)")
	flags.Var(timer.One(&conditions.ElectionTimeout), "election-timeout", "give etcd this election timeout (default 1s)")
}

func openLab(cmd *cobra.Command, config lab.Config) (*lab.Lab, error) {
	// Quitting a pager must fail a write rather than kill us, or our keys would stay on somebody's cluster.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	l, err := lab.Open(cmd.Context(), config)
	if err != nil {
		return nil, cannotMeasure(err)
	}
	return l, nil
}

func warnOfIdlePeerDelay(cmd *cobra.Command, config lab.Config, hasPeers bool) {
	if config.Conditions.PeerRTT > 0 && !hasPeers {
		cmd.PrintErrln("etcdlab: --peer-rtt adds nothing to a cluster of one member; give --members 3 or 5.")
	}
}

// announce says what a study is about to do to a cluster that is somebody's.
func announce(out io.Writer, l *lab.Lab, study runner.Study) {
	prefix := l.Prefix()
	if l.Config().Workers > 0 {
		prefix = l.Config().Parent() // The workers write beneath the first one's prefix, and meet beside it.
	}
	var work []string
	for _, plan := range study.Plans {
		work = append(work, fmt.Sprintf("%s, in %s of %s each", plan.Section.Scenario, words.Plural(len(plan.Cases), "case"), words.Plural(plan.Trials, "trial")))
		if plan.Notice != "" {
			work = append(work, plan.Notice)
		}
	}
	fmt.Fprintf(out, `About to load the cluster at %s, which may slow its other clients. Ctrl-C stops it.
  runs:    %s
  writes:  keys under %q and leases of its own, and removes both
  leaves:  their revisions, until the cluster is next compacted
  stops:   %s
  never:   compacts, defragments, harms a member, or touches another key or lease
`, strings.Join(l.Endpoints(), ","), strings.Join(work, "\n           "), prefix, l.WriteLimits())
}
