// Targets holds the locks against their speed targets, and prints the table of docs/results.md:
//
//	go run ./scripts/targets ETCDLAB FOLDER
//
// Every ratio is between medians of trials that took turns on one etcd. The runs are kept in FOLDER.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/report"
)

var targets = []struct {
	threads, iterations, trials int
	hold                        string
	handoff, queue              float64 // times stock's rate
}{
	{1, 500, 25, "0s", 0.9, 0.9},
	{2, 20, 3, "5ms", 5, 5},
	{20, 40, 5, "0s", 2.5, 2},
	{1000, 2, 3, "0s", 3, 1},
}

func main() {
	log.SetFlags(0)
	if lab.IsChild() {
		check(lab.RunChild())
		return
	}
	if arguments := os.Getenv(bareVariable); arguments != "" {
		fmt.Println(bareLoop(arguments))
		return
	}
	if len(os.Args) != 3 {
		log.Fatal("usage: targets ETCDLAB FOLDER")
	}
	fmt.Println("| threads, hold | `mutex` | `handoff` (target) | requests | of ceiling | `queue` (target) | requests |")
	fmt.Println("|---|--:|--:|--:|--:|--:|--:|")
	for _, t := range targets {
		withEtcd(func(l *lab.Lab) {
			r, _ := benchLocks(l, fmt.Sprint("threads-", t.threads), "--lock=mutex,handoff,queue", "--hold="+t.hold,
				flag("threads", t.threads), flag("iterations", t.iterations), flag("trials", t.trials))
			mutex, handoff, queue := r[0], r[1], r[2]
			fmt.Printf("| %s, %s | %s | %s | %.1f | %.2f | %s | %.1f |\n", report.Count.Format(float64(t.threads)), t.hold,
				report.PerSecond.Format(median(mutex, "throughput")),
				against(handoff, mutex, t.handoff), perAcquisition(handoff), median(handoff, "ceiling_share"),
				against(queue, mutex, t.queue), perAcquisition(queue))
		})
	}
	withEtcd(func(l *lab.Lab) {
		r, peak := benchLocks(l, "threads-10000", "--lock=handoff", "--hold=0", "--threads=200,10000", "--iterations=3", "--trials=3")
		fmt.Printf("| 10,000, 0s | | %s, of its rate at 200 threads; etcdlab used %d MiB | %.1f | %.2f | | |\n",
			against(r[1], r[0], 0.7), peak>>20, perAcquisition(r[1]), median(r[1], "ceiling_share"))
	})
	fmt.Println()
	withEtcd(printOverhead)
}

func withEtcd(run func(*lab.Lab)) {
	l, err := lab.Open(context.Background(), lab.Config{})
	check(err)
	run(l)
	check(l.Close())
}

// benchLocks runs etcdlab against an etcd that is not its child, so that its peak memory is its own.
func benchLocks(l *lab.Lab, name string, args ...string) (results []report.Result, peakBytes int64) {
	out := filepath.Join(os.Args[2], name+".json")
	cmd := exec.Command(os.Args[1], append([]string{"bench", "locks", "--endpoints", l.Endpoints()[0], "--out", out}, args...)...)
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

func against(result, base report.Result, target float64) string {
	rate := median(result, "throughput")
	ratio, missed := rate/median(base, "throughput"), ""
	if ratio < target {
		missed = ", **missed**"
	}
	return fmt.Sprintf("%s, %.3g× (%g×%s)", report.PerSecond.Format(rate), ratio, target, missed)
}

func perAcquisition(r report.Result) float64 {
	return median(r, "requests") / median(r, "acquisitions")
}

func median(r report.Result, metric string) float64 {
	return report.Median.Of(r.Metrics[metric].Samples)
}

func flag(name string, value int) string { return "--" + name + "=" + strconv.Itoa(value) }

// check may exit with etcd running, since the lab's janitor tidies up.
func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
