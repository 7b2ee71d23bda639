package runnertest

import (
	"reflect"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/runner/workers"
	"github.com/etcdlab/etcdlab/report"
)

// RunAsWorkers runs a plan in several workers, which are goroutines with different seeds. It returns
// the file that all of them must have made.
func RunAsWorkers(t testing.TB, l *lab.Lab, count int, plan runner.Plan) report.File {
	t.Helper()
	sandbox, files := labtest.SandboxOn(t, l), make([]report.File, count)
	client := labtest.Client(t, sandbox)
	running, ctx := errgroup.WithContext(t.Context())
	for i := range files {
		running.Go(func() error {
			group, err := workers.Join(ctx, client, workers.Config{Prefix: sandbox.Prefix, Size: count})
			if err != nil {
				return err
			}
			defer group.Leave(ctx)
			files[i], err = runner.Run(ctx, l, runner.Study{Plans: []runner.Plan{plan}, Group: group}, int64(i), Unobserved{})
			return err
		})
	}
	if err := running.Wait(); err != nil {
		t.Fatal(err)
	}
	for _, file := range files[1:] {
		if !reflect.DeepEqual(file, files[0]) {
			t.Errorf("the workers disagree:\n%+v\n%+v", files[0], file)
		}
	}
	return files[0]
}
