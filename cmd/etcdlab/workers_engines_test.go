package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/report"
)

// needEngine skips a test that has a make target of its own, since it needs more than Go or has to run alone.
func needEngine(t *testing.T, name string) {
	if os.Getenv("ETCDLAB_TEST_WORKERS") != name {
		t.Skipf("make test-workers-%s runs this", name)
	}
}

func TestMpirunStartsTheWorkers(t *testing.T) {
	needEngine(t, "mpirun")
	m, folder := newManyHosts(t), t.TempDir()
	mpirun := []string{
		"mpirun", "-np", "4", "--oversubscribe", "--bind-to", "none", "--output-filename", folder,
		"--mca", "plm", "isolated", "--mca", "oob_tcp_if_include", "lo", // It needs no ssh, and stays on loopback.
	}
	if os.Geteuid() == 0 {
		mpirun = append(mpirun, "--allow-run-as-root")
	}
	m.startVia(mpirun, 4, "locks", "--lock=queue", "--threads=5").expect(exitOK)
	var printed []string
	for _, path := range must.Get(filepath.Glob(filepath.Join(folder, "*", "rank.*", "stdout"))) {
		printed = append(printed, string(must.Get(os.ReadFile(path))))
	}
	result := sameResults(t, printed)[0]
	expectChecks(t, result, report.Held, "etcd's revisions", "mutual_exclusion", "fifo")
	if len(printed) != 4 || figure(result, "acquisitions") != 300 || m.keys() > 0 {
		t.Errorf("%d workers left %d keys, and printed %+v", len(printed), m.keys(), result)
	}
}

// onHost is a command that runs its arguments with another host name, and with monotonic clocks that
// are hours ahead. Linux has no namespace for the wall clock.
func onHost(name string, hours int) []string {
	ahead := fmt.Sprint(3600 * hours)
	return []string{
		"unshare", "--uts", "--time", "--monotonic", ahead, "--boottime", ahead, "--fork", "--kill-child",
		"sh", "-c", `hostname "$0" && exec "$@"`, name,
	}
}

func TestHostsWithOtherNamesAndClocksGiveTheSameVerdicts(t *testing.T) {
	needEngine(t, "namespaces")
	hosts := []string{"a", "b", "c"}
	for _, broken := range []bool{false, true} {
		m := newManyHosts(t)
		var all []*program
		for i, host := range hosts {
			command := onHost(host, 7*i)
			if broken {
				command = append(command, "env", lockSuffix+"="+host)
			}
			all = append(all, m.startVia(command, len(hosts), "locks", "--lock=queue", driverFlag("token fifo"), "--threads=2", "--iterations=10"))
		}
		results := m.results(map[bool]exitCode{false: exitOK, true: exitFinding}[broken], all...)
		if broken {
			expectChecks(t, results[0], report.Violated, "was inside at revision", "mutual_exclusion")
		} else {
			expectChecks(t, results[0], report.Held, "etcd's revisions", "mutual_exclusion", "fifo")
		}
		expectChecks(t, results[1], report.Held, "etcd's revisions", "mutual_exclusion", "fifo")
		var names []string
		for _, share := range results[1].Workers {
			names = append(names, share.Host)
		}
		if slices.Sort(names); !slices.Equal(names, hosts) || !(figure(results[1], "wait_max") < 60) {
			t.Errorf("the hosts are %s, with %+v", strings.Join(names, ", "), results[1].Metrics)
		}
	}
}
