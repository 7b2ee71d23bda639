package main

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func ask(t *testing.T, args ...string) string {
	t.Helper()
	var out strings.Builder
	root := rootCommand()
	root.SetArgs(args)
	root.SetOut(&out)
	root.SetErr(&out)
	if err := root.Execute(); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestEveryHelpHasAnExampleAndFitsTheScreen(t *testing.T) {
	for commands := []*cobra.Command{rootCommand()}; len(commands) > 0; commands = append(commands[1:], commands[0].Commands()...) {
		path := commands[0].CommandPath()
		help := ask(t, append(strings.Fields(path)[1:], "--help")...)
		if !strings.Contains(help, "Examples:\n  "+path) {
			t.Errorf("%s has no example", path)
		}
		for line := range strings.Lines(help) {
			if len([]rune(strings.TrimRight(line, "\n"))) > 100 {
				t.Errorf("%s: too wide: %s", path, line)
			}
		}
	}
}

func TestCompletionKnowsTheValues(t *testing.T) {
	for typed, want := range map[string]string{
		"bench locks --lock cas,h": "cas,handoff\n", "bench raft --fault i": "isolate\n", "bench failover --fault c": "cut-off\n",
		"check --traps z": "zombie\n", "explain r": "revisions\n", "report --format h": "html\n",
	} {
		if offers := ask(t, append([]string{cobra.ShellCompRequestCmd}, strings.Fields(typed)...)...); !strings.Contains(offers, want) {
			t.Errorf("%s: got %q", typed, offers)
		}
	}
}

func TestVersionNamesTheEtcd(t *testing.T) {
	if said := ask(t, "version"); !strings.Contains(said, "(etcd 3.") {
		t.Error(said)
	}
}
