// Targets measures the libraries against their targets of cost and speed, and prints the tables
// that docs/results.md draws on:
//
//	go run ./scripts/targets ETCDLAB FOLDER [PART...]
//
// Ours and stock run on one etcd, and take turns wherever they are timed. The runs of "bench locks" are kept in FOLDER.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"syscall"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
)

func main() {
	log.SetFlags(0)
	if lab.IsChild() {
		check(lab.RunChild())
		return
	}
	if endpoint := os.Getenv(bareVariable); endpoint != "" {
		bareLoop(endpoint)
	}
	var names []string
	for _, part := range parts {
		names = append(names, part.name)
	}
	if len(os.Args) < 3 || slices.ContainsFunc(os.Args[3:], func(name string) bool { return !slices.Contains(names, name) }) {
		log.Fatalf("usage: targets ETCDLAB FOLDER [PART...], where the parts are %s", words.And(names))
	}
	for _, part := range parts {
		if chosen := os.Args[3:]; len(chosen) == 0 || slices.Contains(chosen, part.name) {
			part.print()
			fmt.Println()
		}
	}
}

var parts = []struct {
	name  string
	print func()
}{
	{"cost", printCost}, {"fresh", printFreshNames}, {"one-name", printOneName}, {"gap", printGap}, {"crowd", printCrowd},
	{"recipes", printRecipes}, {"overhead", func() { withEtcd(printOverhead) }},
}

// disk is one of the two that the locks are timed on.
type disk struct{ name, fsync string }

var (
	quick = disk{"quick", "0s"}
	slow  = disk{"slow", "4ms"}
)

// bench runs "bench locks" on an etcd that etcdlab starts with this disk.
func (d disk) bench(name string, args ...string) []report.Result {
	results, _ := benchLocks(d.name+"-"+name, append(args, "--fsync="+d.fsync)...)
	return results
}

// withEtcd is for runs whose etcd may not be a child of etcdlab.
func withEtcd(run func(endpoint string)) {
	withLab(lab.Config{}, func(_ context.Context, l *lab.Lab) { run(l.Endpoints()[0]) })
}

func withLab(config lab.Config, run func(context.Context, *lab.Lab)) {
	l := get(lab.Open(context.Background(), config))
	run(l.Healthy(), l)
	check(l.Close())
}

func benchLocks(name string, args ...string) (results []report.Result, peakBytes int64) {
	out := filepath.Join(os.Args[2], name+".json")
	cmd := exec.Command(os.Args[1], append([]string{"bench", "locks", "--out", out}, args...)...)
	if output, err := cmd.CombinedOutput(); err != nil {
		log.Fatalf("%s\n%v", output, err)
	}
	file, err := report.Load(out)
	check(err)
	peakBytes = cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS == "linux" {
		peakBytes *= 1024
	}
	return file.Results, peakBytes
}

func rate(r report.Result) string { return report.PerSecond.Format(median(r, "throughput")) }

// against gives a rate, its ratio to another, and the floor for that ratio if there is one.
func against(result, base report.Result, floor float64) string {
	ratio := median(result, "throughput") / median(base, "throughput")
	text := fmt.Sprintf("%s, %.3g×", rate(result), ratio)
	if floor > 0 {
		text += fmt.Sprintf(" (%g×%s)", floor, missedIf(ratio < floor))
	}
	return text
}

func missedIf(missed bool) string {
	if missed {
		return ", **missed**"
	}
	return ""
}

func perAcquisition(r report.Result) float64 {
	return median(r, "requests") / median(r, "acquisitions")
}

func median(r report.Result, metric string) float64 {
	return report.Median.Of(r.Metrics[metric].Samples)
}

func flag(name string, value int) string { return "--" + name + "=" + strconv.Itoa(value) }

func number(n int) string { return report.Count.Format(float64(n)) }

// check may exit with etcd running, since the lab's janitor tidies up.
func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func get[T any](value T, err error) T {
	check(err)
	return value
}
