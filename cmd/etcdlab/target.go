package main

import (
	"errors"
	"fmt"
	"net"
	"os/exec"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/scenarios"
)

// targetFlags choose the etcd to measure. No environment variable does: an inherited
// ETCDCTL_ENDPOINTS must never aim a benchmark at somebody's production cluster.
func targetFlags(cmd *cobra.Command, config *lab.Config) {
	config.Prefix = lab.DefaultPrefix
	cmd.Flags().Func("endpoints", "measure the running etcd at these `addresses` instead of starting one", func(list string) error {
		for endpoint := range strings.SplitSeq(list, ",") {
			endpoint = strings.TrimSuffix(strings.TrimSpace(endpoint), "/")
			if err := checkEndpoint(endpoint); err != nil {
				return err
			}
			config.Endpoints = append(config.Endpoints, endpoint)
		}
		return nil
	})
	cmd.Flags().StringVar(&config.Prefix, "prefix", config.Prefix, "write only under a fresh child of this `key`")
	ownEtcdFlags(cmd, config)
	cmd.MarkFlagsMutuallyExclusive("endpoints", "etcd-bin")
	cmd.MarkFlagsMutuallyExclusive("endpoints", "members")
}

// ownEtcdFlags shape an etcd that we start.
func ownEtcdFlags(cmd *cobra.Command, config *lab.Config) {
	config.Members = max(config.Members, 1)
	cmd.Flags().Var(scenarios.Members.One(&config.Members), "members", "size of the cluster to start: 1, 3 or 5")
	cmd.Flags().Func("etcd-bin", "start this etcd `program` (3.4 to 3.7) instead of the built-in one", func(path string) (err error) {
		config.EtcdBin, err = exec.LookPath(path)
		return err
	})
}

func checkEndpoint(endpoint string) error {
	if strings.HasPrefix(endpoint, "https://") {
		return errors.New("TLS is not supported; give a plain-text endpoint")
	}
	host, port, err := net.SplitHostPort(strings.TrimPrefix(endpoint, "http://"))
	if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil || host == "" {
		return fmt.Errorf("want host:port, such as 127.0.0.1:2379, but got %q", endpoint)
	}
	return nil
}
