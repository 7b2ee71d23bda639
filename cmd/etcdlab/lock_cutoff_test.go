package main

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/etcdlab/etcdlab/internal/lab/link"
	"github.com/etcdlab/etcdlab/internal/must"

	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
)

// stampingJob makes the test binary a job that prints the time until it is killed. SIGTERM does not stop it.
const stampingJob = "stamping-job"

func init() {
	if len(os.Args) == 2 && os.Args[1] == stampingJob {
		signal.Ignore(syscall.SIGTERM)
		for end := time.Now().Add(time.Minute); time.Now().Before(end); time.Sleep(2 * time.Millisecond) {
			fmt.Println(clock.Now())
		}
		os.Exit(0)
	}
}

// overlap cuts a holder off, lets stock's lock succeed it, and returns by how much the job's last
// time stamp came after the successor's entry. end returns once the job will stamp no more.
func overlap(l testLock, link *link.Link, stamps *output, end func(entered clock.Instant)) time.Duration {
	labtest.Eventually(l.t, "the job runs", func() bool { return stamps.String() != "" })
	successor := concurrency.NewMutex(must.Get(concurrency.NewSession(l.client)), l.name)
	link.Stall()
	if err := successor.Lock(labtest.Context(l.t)); err != nil {
		l.t.Fatal(err)
	}
	entered := clock.Now()
	end(entered)
	return lastStamp(stamps).Sub(entered)
}

func lastStamp(stamps *output) clock.Instant {
	all := strings.Fields(stamps.String())
	return clock.Instant(must.Get(strconv.ParseInt(all[len(all)-1], 10, 64)))
}

func TestLockThatIsCutOffStopsItsJobBeforeTheSuccessorEnters(t *testing.T) {
	t.Parallel()
	l, link := newTestLock(t).behindLink()
	// The job is a grandchild, since what the command starts must stop in time too.
	p := l.start(fmt.Sprintf("'%s' %s & wait", must.Get(os.Executable()), stampingJob), "--ttl=5")
	late := overlap(l, link, &p.stdout, func(clock.Instant) { p.expect(exitInconclusive, "did not last") })
	if t.Logf("the job stopped %v before its successor entered", -late); late >= 0 {
		t.Errorf("the job ran for %v beside its successor", late)
	}
}

func TestJobThatNobodyStopsIsSeenBesideItsSuccessor(t *testing.T) {
	t.Parallel()
	l, link := newTestLock(t).behindLink()
	s := must.Get(concurrency.NewSession(labtest.Client(t, l.sandbox, lab.Via(l.endpoint)), concurrency.WithTTL(3)))
	job, stamps := exec.CommandContext(labtest.Context(t), must.Get(os.Executable()), stampingJob), new(output)
	job.Stdout = stamps
	must.Do(concurrency.NewMutex(s, l.name).Lock(labtest.Context(t)))
	must.Do(job.Start())
	late := overlap(l, link, stamps, func(entered clock.Instant) {
		labtest.Eventually(t, "the job stamps again", func() bool { return lastStamp(stamps) > entered })
		_, _ = job.Process.Kill(), job.Wait()
	})
	if late <= 0 {
		t.Errorf("no overlap was seen: %v", late)
	}
}
