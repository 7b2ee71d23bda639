package main

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/etcdlab/etcdlab/internal/lab/labtest"
)

func TestCaseThatNeedsMoreDescriptorsThanAllowedIsRefusedBeforeEtcdStarts(t *testing.T) {
	t.Parallel()
	for _, bench := range []string{
		"watch --watchers 300 --streams 300", "locks --threads 300 --connections 300", "kv --threads 300 --connections 300", "discovery --watchers 300",
	} {
		// An etcd that cannot start would give another error.
		cmd := exec.CommandContext(labtest.Context(t), "sh", "-c", `ulimit -n 256 && exec "$0" bench `+bench+" --etcd-bin false", programFor(nil))
		cmd.Env = append(os.Environ(), asProgram+"=1", "GORACE=atexit_sleep_ms=0")
		output, err := cmd.CombinedOutput()
		if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != int(exitUsage) || !strings.Contains(string(output), "the limit is 256; raise it with ulimit -n") {
			t.Errorf("bench %s: %v: %s", bench, err, output)
		}
	}
}

func TestBacklogIsRefusedOnSomebodysCluster(t *testing.T) {
	t.Parallel()
	for _, bench := range []string{"crash", "failover"} {
		start(t, "bench", bench, "--backlog=10", "--endpoints", labtest.Shared().Endpoints()[0]).expect(exitUsage, "leave out --endpoints")
	}
}
