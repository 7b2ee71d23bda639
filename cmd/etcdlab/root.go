package main

import (
	"cmp"
	"slices"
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
		Args:                       cobra.ArbitraryArgs,
		RunE:                       helpOrUnknown("command"),
		SuggestionsMinimumDistance: 2,
		SilenceUsage:               true,
		SilenceErrors:              true,
	}
	root.AddCommand(reproduceCommand(), benchCommand(), checkCommand(), tuneCommand(), probeCommand(), reportCommand(), compareCommand(),
		explainCommand(), upCommand(), lockCommand(), reapCommand(), statusCommand(), versionCommand())
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages ", ".FlagUsagesWrapped 100 "))
	root.SetFlagErrorFunc(flagMistake)
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error { return checkRequired(cmd) }
	explainDurations(root)
	completeFlags(root)
	return root
}

// explainDurations ends the help of each command that takes a duration with how to write one.
func explainDurations(cmd *cobra.Command) {
	takesOne := false
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		takesOne = takesOne || slices.Contains([]string{"duration", "ttl", "ttls"}, flag.Value.Type())
	})
	if takesOne {
		cmd.Long = strings.TrimSpace(cmp.Or(cmd.Long, cmd.Short+".")) + "\n\nWrite a duration or a TTL as 500ms, 5s or 2m. A bare number means seconds."
	}
	for _, child := range cmd.Commands() {
		explainDurations(child)
	}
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
