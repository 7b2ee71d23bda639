package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "etcdlab",
		Short: "Measure and break etcd's locks, elections, watches and service discovery",
		Example: "  etcdlab reproduce\n" +
			"  etcdlab bench failover --ttl 5s\n" +
			"  etcdlab check",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(reproduceCommand(), benchCommand(), checkCommand(), tuneCommand(), probeCommand(), reportCommand(), compareCommand(),
		explainCommand(), upCommand(), lockCommand(), reapCommand(), statusCommand(), versionCommand())
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages ", ".FlagUsagesWrapped 100 "))
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if _, unknown := errors.AsType[*pflag.NotExistError](err); unknown {
			return fmt.Errorf("%w; %s --help lists the flags", err, cmd.CommandPath())
		}
		return err
	})
	completeFlags(root)
	return root
}

// completeFlags tells the shell the values of every flag that has a list of them, also after a comma.
func completeFlags(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		value, ok := flag.Value.(interface{ Choices() []string })
		if !ok {
			return
		}
		_ = cmd.RegisterFlagCompletionFunc(flag.Name, func(_ *cobra.Command, _ []string, typed string) (offers []string, _ cobra.ShellCompDirective) {
			for _, choice := range value.Choices() {
				offers = append(offers, typed[:strings.LastIndex(typed, ",")+1]+choice)
			}
			return offers, cobra.ShellCompDirectiveNoFileComp
		})
	})
	for _, child := range cmd.Commands() {
		completeFlags(child)
	}
}
