package main

import (
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func TestWrongUsageNamesTheWayOut(t *testing.T) {
	t.Parallel()
	missing := filepath.Join(t.TempDir(), "missing", "run.json")
	for args, message := range map[string]string{
		"bench lokcs":                          `there is no experiment "lokcs"; did you mean locks?`,
		"chekc":                                `there is no command "chekc"; did you mean check?`,
		"report":                               "etcdlab report FILE",
		"compare a":                            "takes 2 arguments, but was given 1",
		"up 3":                                 "takes no arguments",
		"bench locks --threads":                "--threads needs a value",
		"bench kv --endpoints a:1 --members 3": "give --endpoints or --members, not both",
		"lock --endpoints a:1 --wait 5 --no-wait name -- true": "not both",
		"reap folder":                               "needs --endpoints",
		"bench locks --thread 5":                    "etcdlab bench locks --help lists the flags",
		"bench locks --lock cas, queue":             "without spaces",
		"bench locks --threads 0":                   "from 1 to 20000",
		"bench locks --threads 20,1000000000":       "from 1 to 20000",
		"bench locks --hold -5ms":                   "from 0 to",
		"bench locks --rtt 5":                       "a bare number means seconds",
		"bench locks --lock spin":                   "cas, queue",
		"bench locks --threads 1 --iterations 1":    "proves nothing",
		"bench locks --trials 0":                    "from 1 to",
		"bench locks --format xml":                  "markdown",
		"bench locks --out " + missing:              "missing",
		"bench locks --endpoints localhost":         "host:port",
		"bench locks --etcd-bin " + missing:         "missing",
		"bench locks --user ann":                    "name one with --endpoints",
		"tune --endpoints a:1 --user ann":           "ETCDCTL_PASSWORD",
		"tune --endpoints a:1 --cert c":             "both --cert and --key",
		"tune --endpoints a:1 --cacert missing":     "missing",
		"tune --endpoints http://a:1 --cacert c":    "write https://",
		"tune --endpoints http://a:1,https://b:1":   "cannot mix",
		"bench crash --ttl 2500ms":                  "whole seconds",
		"bench crash --ttl 0":                       "above zero",
		"bench crash --ttl 1":                       "would raise a TTL of 1s to 2s",
		"bench fencing --pause 1s":                  "proves nothing",
		"bench failover --candidates 1":             "from 2 to",
		"bench raft --endpoints 127.0.0.1:1":        "only members that it started",
		"bench raft --members 1":                    "--members 3",
		"bench raft --members 4":                    "1, 3, 5",
		"bench raft --fault isolate --etcd-bin env": "built-in etcd",
		"bench failover --fault crash-with-etcd":    "--members 3",
		"check --wrap env;env":                      "without a shell",
		"check --wrap {host}":                       "not {host}",
		"check --driver {name}":                     "not {name}",
		"check --token-env T":                       "belongs to a --wrap",
		"lock --wait soon name -- true":             "give a duration",
		"status --endpoints a:1 a b":                "status [NAME]",
		"status --endpoints a:1 a --prefix b":       "either it or a NAME",
		"bench locks --workers 2":                   "go together",
		"bench kv --workers 2 --run a":              "name it with --endpoints",
		"bench kv --workers 2 --run a/b":            "letters, digits",
		"bench kv --workers 1001 --run a":           "from 1 to 1000",
		"bench kv --rate 1":                         "raise --rate",
		"lock name true":                            "NAME -- COMMAND",
		"lock name -- true":                         "endpoints",
		"tune":                                      "--under 5s",
		"up --members 3 --port 65535":               "lower --port",
		"report " + missing:                         "missing",
		"reproduce --endpoints a:1 --etcd-bin env":  "etcd-bin",
	} {
		// These run in this process, since starting fifty would take much longer.
		root, stdout := rootCommand(), new(output)
		root.SetArgs(strings.Fields(args))
		root.SetOut(stdout)
		root.SetErr(io.Discard)
		if err := root.ExecuteContext(t.Context()); codeOf(err) != exitUsage || !strings.Contains(err.Error(), message) || stdout.String() != "" {
			t.Errorf("%s: exit %d with %v, want %q; it printed %q", args, codeOf(err), err, message, stdout)
		}
	}
	// A wrapper's job is etcdlab again, so this one needs the program.
	start(t, "check", "--wrap=env", "--traps=lost-reply").expect(exitUsage, "write a driver to meet this trap); leave out --traps")
}

func TestEveryDurationFlagTakesABareNumberOfSeconds(t *testing.T) {
	t.Parallel()
	found := 0
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if kind := flag.Value.Type(); !strings.HasPrefix(kind, "duration") && !strings.HasPrefix(kind, "ttl") {
				return
			}
			found++
			for _, text := range []string{"1", "1s", "1000ms"} {
				if err := flag.Value.Set(text); err != nil || flag.Value.String() != "1s" {
					t.Errorf("%s --%s %s gives %s, %v", cmd.CommandPath(), flag.Name, text, flag.Value, err)
				}
			}
		})
		for _, child := range cmd.Commands() {
			visit(child)
		}
	}
	if visit(rootCommand()); found < 50 {
		t.Errorf("only %d flags were found", found)
	}
}
