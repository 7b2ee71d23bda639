package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/bench/option"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/runner/workers"
)

// meeting is the flags of a run from many hosts. Its size is 0 for a run in one process.
type meeting struct {
	size int
	name string
}

// maxShares keeps a result file, which has each worker's share of each case, small enough to be read again.
const maxShares = 40_000

// runName keeps a name from reaching into another's keys, and safe to print.
var runName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._:@-]{0,127}$`)

// ownFlags may differ between the copies, since they change nothing that is measured.
var ownFlags = []string{"endpoints", "cacert", "cert", "key", "insecure-skip-tls-verify", "user", "password", "prefix", "out", "format", "start-timeout"}

func (m *meeting) addFlags(cmd *cobra.Command) {
	cmd.Flags().Var(option.Between(1, workers.Max).One(&m.size), "workers",
		"be one of this many identical copies, which meet in etcd; --threads is then for each, and --rate for all")
	cmd.Flags().Func("run", "meet the other workers under this `name`", func(name string) error {
		if m.name = name; !runName.MatchString(name) {
			return errors.New("use at most 128 letters, digits and . _ : @ -, beginning with a letter or a digit")
		}
		return nil
	})
}

func (m *meeting) check(target lab.Config) error {
	switch {
	case (m.size == 0) != (m.name == ""):
		return errors.New("--workers and --run go together, as in --workers 4 --run nightly")
	case m.size > 0 && len(target.Endpoints) == 0:
		return errors.New("workers meet in a running etcd; name it with --endpoints")
	}
	return nil
}

// join waits for all the workers. leave removes this one's keys.
func (m *meeting) join(cmd *cobra.Command, target lab.Config, study runner.Study) (_ *workers.Group, leave func(), _ error) {
	if cases := len(study.Plans[0].Cases); cases*m.size > maxShares {
		return nil, nil, fmt.Errorf("%d cases are too many for the result file of %d workers; run at most %d at a time", cases, m.size, maxShares/m.size)
	}
	ctx := cmd.Context()
	// The lab's clients will not do, since they stop writing when the quota guard says so, or etcd is given up.
	client, err := plainClient(ctx, clientv3.ConfigSpec{Endpoints: target.Endpoints, Secure: target.Secure, Auth: target.Auth})
	if err != nil {
		return nil, nil, err
	}
	group, err := workers.Join(ctx, client, workers.Config{
		Prefix: target.Parent() + "runs/" + m.name + "/", Name: m.name, Size: m.size, Settings: sharedSettings(cmd, study),
		Arrived: func(count int) {
			if count < m.size {
				cmd.PrintErrf("Waiting for the other workers of %s: %d of %d are here.\n", m.name, count, m.size)
			}
		},
	})
	if err != nil {
		_ = client.Close()
		if _, refused := errors.AsType[workers.RefusedError](err); refused {
			return nil, nil, err
		}
		return nil, nil, cannotMeasure(err)
	}
	cmd.PrintErrf("All %d workers are here. This is %v.\n", m.size, group.Self())
	return group, func() {
		group.Leave(ctx)
		_ = client.Close()
	}, nil
}

// sharedSettings is what the copies must agree on. They store it in etcd.
func sharedSettings(cmd *cobra.Command, study runner.Study) []workers.Setting {
	settings := []workers.Setting{{Name: "version", Value: buildVersion()}, {Name: "command", Value: cmd.CommandPath()}}
	digest := func(text string) string { return fmt.Sprintf("SHA-256 %.8x", sha256.Sum256([]byte(text))) }
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		value := flag.Value.String()
		if flag.Name == "driver" { // A command line may hold a secret.
			value = digest(value)
		}
		if !slices.Contains(ownFlags, flag.Name) {
			settings = append(settings, workers.Setting{Name: "--" + flag.Name, Value: value})
		}
	})
	// The same flags give other cases if a driver is another program on one host.
	var cases strings.Builder
	for _, c := range study.Plans[0].Cases {
		fmt.Fprintln(&cases, c.Params)
	}
	return append(settings, workers.Setting{Name: "list of cases", Value: digest(cases.String())})
}
