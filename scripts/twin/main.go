// Command twin slows two clusters down in different ways, builds a twin of each from the flags that
// "etcdlab probe" prints, and compares the two. It fails if a twin is off by more than a quarter.
package main

import (
	"bufio"
	"errors"
	"fmt"
	"log"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/etcdlab/etcdlab/report"
)

const (
	tolerance = 0.25
	// rounds alternate between the original and the twin, so that a drift in the machine's speed hits both.
	rounds = 3
)

var originals = []string{
	"--members 3 --rtt 1ms --peer-rtt 2ms --fsync 4ms --election-timeout 2.5s",
	"--members 3 --rtt 8ms --peer-rtt 5ms --fsync 1ms",
}

var figures = []struct {
	heading, command, metric string
	unit                     report.Unit
}{
	{"commit", "probe", "commit", report.Seconds},
	{"queue lock", "bench locks --lock queue --iterations 5", "throughput", report.PerSecond},
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: twin ETCDLAB")
	}
	var failures []error
	for _, original := range originals {
		failures = append(failures, compare(os.Args[1], original))
	}
	if err := errors.Join(failures...); err != nil {
		log.Fatal(err)
	}
}

func compare(etcdlab, original string) (missed error) {
	up := exec.Command(etcdlab, strings.Fields("up --port 0 "+original)...)
	output, err := up.StdoutPipe()
	if err == nil {
		err = up.Start()
	}
	if err != nil {
		return err
	}
	defer func() { _, _ = up.Process.Signal(os.Interrupt), up.Wait() }()
	endpoints, err := bufio.NewReader(output).ReadString('\n')
	if err != nil {
		return fmt.Errorf("etcdlab up %s did not start", original)
	}
	probed, err := run(etcdlab, "probe", "--endpoints "+endpoints)
	if err != nil {
		return err
	}
	twin := probed.Sections[0].Command
	fmt.Printf("original: %s\ntwin:     %s\n", original, twin)
	for _, figure := range figures {
		var samples [2][]float64
		for range rounds {
			for i, target := range []string{"--endpoints " + endpoints, twin} {
				file, err := run(etcdlab, figure.command, target)
				if err != nil {
					return err
				}
				samples[i] = append(samples[i], file.Results[0].Metrics[figure.metric].Samples...)
			}
		}
		theirs, ours := report.Median.Of(samples[0]), report.Median.Of(samples[1])
		off := ours/theirs - 1
		fmt.Printf("  %-13s %10s %10s %+5.0f%%\n", figure.heading, figure.unit.Format(theirs), figure.unit.Format(ours), 100*off)
		if math.IsNaN(off) || math.Abs(off) > tolerance {
			missed = errors.Join(missed, fmt.Errorf("%s is off by more than %.0f%% in the twin of %s", figure.heading, 100*tolerance, original))
		}
	}
	return missed
}

func run(etcdlab, command, target string) (report.File, error) {
	folder, err := os.MkdirTemp("", "twin")
	if err != nil {
		return report.File{}, err
	}
	defer os.RemoveAll(folder)
	out := filepath.Join(folder, "result.json")
	if said, err := exec.Command(etcdlab, slices.Concat(strings.Fields(command+" "+target), []string{"--out", out})...).CombinedOutput(); err != nil {
		return report.File{}, fmt.Errorf("etcdlab %s %s: %w\n%s", command, target, err, said)
	}
	return report.Load(out)
}
