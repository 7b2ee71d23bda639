package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/etcdlab/etcdlab/internal/await"
	"github.com/etcdlab/etcdlab/internal/tether"
)

// Wrapper is somebody else's command, which is meant to run the job that is appended to its words.
type Wrapper struct {
	Words []string
	// Unset names variables that it must not inherit.
	Unset []string
}

// NoJobError means that a wrapper did not run its job.
type NoJobError struct {
	// Ending says what it did instead.
	Ending string
	// Output is the end of what it printed. It may hold anything, so it must stay out of result files.
	Output string
}

func (e NoJobError) Error() string { return "the wrapper " + e.Ending + " without running the job" }

// stragglerLimit is how long after a wrapper's exit something that it left behind may still start the job.
const stragglerLimit = 2 * time.Second

// StartUnder runs the role as a wrapper's job, and returns once it has begun. Its stage has no
// client. ctx bounds only that wait; the wrapper and all that it forks end with the sandbox at the latest.
func (r Role[P]) StartUnder(ctx context.Context, sandbox *Sandbox, wrapper Wrapper, params P) (*Job, error) {
	encoded, err := json.Marshal(params)
	if err != nil {
		return nil, err
	}
	// Closing the sandbox waits for this call, and then ends what it started.
	var started *Job
	returned := make(chan struct{})
	defer close(returned)
	sandbox.OnClose(func() {
		if <-returned; started != nil {
			started.close()
		}
	})
	if err := context.Cause(sandbox.ctx); err != nil {
		return nil, err
	}
	output, err := os.CreateTemp(sandbox.lab.workspace.Folder, "")
	if err != nil {
		return nil, err
	}
	defer os.Remove(output.Name())
	defer output.Close()
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: output.Name() + ".s"})
	if err != nil {
		return nil, fmt.Errorf("no socket for the job (%w); set TMPDIR to a folder with a short path", errors.Unwrap(err))
	}
	defer listener.Close()
	family, err := sandbox.startWrapper(wrapper, listener.Addr().String(), output)
	if err != nil {
		return nil, err
	}

	conn, err := awaitJob(ctx, sandbox, listener, family)
	if err != nil {
		ending := "was still waiting"
		if await.Closed(family.Exited()) {
			ending = describe(family.Exit().Status)
		}
		return nil, errors.Join(NoJobError{ending, tail(output.Name())}, family.Close())
	}
	started = newJob(sandbox.ctx, conn, family)
	return started, started.brief(jobBriefing{Role: r.name, Params: encoded})
}

func (s *Sandbox) startWrapper(wrapper Wrapper, socket string, output *os.File) (*tether.Family, error) {
	job, err := ChildArgs("old-job", socket)
	if err != nil {
		return nil, err
	}
	nothing, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	defer nothing.Close()
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(wrapper.Unset, name) || s.lab.misleads(name)
	})
	family, err := tether.Start(tether.Command{Args: slices.Concat(wrapper.Words, job), Env: env}, nothing, output, output)
	if err != nil {
		return nil, fmt.Errorf("starting the wrapper: %w", err)
	}
	return family, nil
}

// awaitJob fails once the job can no longer come, or is no longer wanted.
func awaitJob(ctx context.Context, sandbox *Sandbox, listener *net.UnixListener, family *tether.Family) (*net.UnixConn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(sandbox.ctx, cancel)()
	go func() {
		if _, err := await.Receive(ctx, family.Exited()); err == nil {
			straggling, stop := context.WithTimeout(ctx, stragglerLimit)
			defer stop()
			_, _ = await.Receive(straggling, family.Gone())
		}
		_ = listener.Close()
	}()
	return listener.AcceptUnix()
}

func describe(status syscall.WaitStatus) string {
	if status.Signaled() {
		return fmt.Sprintf("ended by the signal %q", status.Signal())
	}
	return fmt.Sprintf("exited with status %d", status.ExitStatus())
}

func tail(path string) string {
	const limit = 4 << 10
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	_, _ = file.Seek(-limit, io.SeekEnd) // a shorter file is read from its start
	text, _ := io.ReadAll(io.LimitReader(file, limit))
	return strings.TrimSpace(string(text))
}
