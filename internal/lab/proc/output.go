package proc

import (
	"context"
	"errors"
	"os/exec"
	"syscall"
	"time"
)

// maxOutput is how much of a command's output is kept.
const maxOutput = 4 << 10

// Output runs a short command until it exits or ctx ends, and then kills its process group. It returns
// the start of all that the command printed, and an error as exec.Cmd.Wait does.
func (w *Workspace) Output(ctx context.Context, args, env []string) ([]byte, error) {
	var output head
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = env, &output, &output, childAttributes()
	cmd.WaitDelay = 100 * time.Millisecond // A child of the command may keep its output open.
	forking.Lock()
	err := cmd.Start()
	forking.Unlock()
	if err != nil {
		return nil, err
	}
	group := cmd.Process.Pid
	w.tellJanitor(group)
	defer w.tellJanitor(-group)
	if err = cmd.Wait(); errors.Is(err, exec.ErrWaitDelay) {
		err = nil
	}
	_ = syscall.Kill(-group, syscall.SIGKILL)
	return output, err
}

// head keeps the start of what is written to it.
type head []byte

func (h *head) Write(text []byte) (int, error) {
	*h = append(*h, text[:min(len(text), maxOutput-len(*h))]...)
	return len(text), nil
}
