package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
	etcd "go.etcd.io/etcd/api/v3/version"
)

// version is set by "make dist". Other builds have the one that Go derives from the commit.
var version string

func buildVersion() string {
	build, _ := debug.ReadBuildInfo()
	return cmp.Or(version, build.Main.Version)
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Name this build, and the etcd that is built in",
		Example: "  etcdlab version",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "etcdlab %s (etcd %s, %s, %s/%s)\n",
				buildVersion(), etcd.Version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return err
		},
	}
}
