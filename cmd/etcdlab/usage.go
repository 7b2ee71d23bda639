package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/words"
)

// These word the mistakes that cobra would report in fragments, such as "accepts 1 arg(s), received 0".

// arguments accepts a number of them.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case least <= len(args) && len(args) <= most:
			return nil
		case most == 0:
			return fmt.Errorf("%s takes no arguments, but was given %q; %s --help lists its flags", cmd.Name(), args[0], cmd.CommandPath())
		default:
			return fmt.Errorf("%s takes %s%s, but was given %d; write it as %s",
				cmd.Name(), words.When(least < most, "at most "), words.Plural(most, "argument"), len(args), cmd.UseLine())
		}
	}
}

// helpOrUnknown runs a command that only has others beneath it. kind is what those are called.
func helpOrUnknown(kind string) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		if alike := cmd.SuggestionsFor(args[0]); len(alike) > 0 {
			return fmt.Errorf("there is no %s %q; did you mean %s?", kind, args[0], strings.Join(alike, " or "))
		}
		return fmt.Errorf("there is no %s %q; %s --help lists them", kind, args[0], cmd.CommandPath())
	}
}

func flagMistake(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		if args := cmd.Flags().Args(); cmd.HasSubCommands() && cmd.RunE != nil && len(args) > 0 { // The flag may be right, and the command misspelt.
			return cmd.RunE(cmd, args)
		}
		dashes := "-" + words.When(unknown.GetSpecifiedShortnames() == "", "-")
		return fmt.Errorf("there is no flag %s%s; %s --help lists the flags", dashes, unknown.GetSpecifiedName(), cmd.CommandPath())
	}
	if bare, ok := errors.AsType[*pflag.ValueRequiredError](err); ok {
		return fmt.Errorf("--%s needs a value", bare.GetFlag().Name)
	}
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return fmt.Errorf("--%s cannot be %q: %w", invalid.GetFlag().Name, invalid.GetValue(), invalid.Unwrap())
	}
	return err
}

// checkRequired fails if a flag that is marked as required was not given.
func checkRequired(cmd *cobra.Command) (err error) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Annotations[cobra.BashCompOneRequiredFlag] != nil && !flag.Changed {
			err = fmt.Errorf("%s needs --%s; %s --help has an example", cmd.Name(), flag.Name, cmd.CommandPath())
		}
	})
	return err
}

func notBoth(cmd *cobra.Command, one, other string) error {
	if cmd.Flags().Changed(one) && cmd.Flags().Changed(other) {
		return fmt.Errorf("give --%s or --%s, not both", one, other)
	}
	return nil
}
