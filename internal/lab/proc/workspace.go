package proc

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

const (
	folderPattern = "etcdlab-*"
	ownerFile     = "etcdlab.owner"
)

// Workspace is a temporary folder and the processes that use it. Neither outlives etcdlab: a
// janitor process waits for our end of a pipe to close, which even SIGKILL brings about.
type Workspace struct {
	Folder    string
	owner     *os.File // locked for as long as we live
	janitor   *exec.Cmd
	toJanitor io.WriteCloser
}

// NewWorkspace makes the folder and starts its janitor.
func NewWorkspace() (_ *Workspace, err error) {
	sweepAbandonedFolders()
	folder, err := os.MkdirTemp("", folderPattern)
	if err != nil {
		return nil, fmt.Errorf("%w; set TMPDIR to a folder that can be written", err)
	}
	defer func() {
		if err != nil {
			_ = os.RemoveAll(folder)
		}
	}()
	w := &Workspace{Folder: folder}
	if w.owner, err = markInUse(folder); err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	w.janitor = exec.Command(self, janitorCommand, folder)
	w.janitor.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // spared by signals to our group
	// A race-detector build would otherwise linger for a second on its way out.
	w.janitor.Env = []string{"GORACE=atexit_sleep_ms=0"}
	if w.toJanitor, err = w.janitor.StdinPipe(); err != nil {
		return nil, err
	}
	return w, w.janitor.Start()
}

// tellJanitor names a process group to kill when we end, or, negated, one to forget.
func (w *Workspace) tellJanitor(group int) { _, _ = fmt.Fprintln(w.toJanitor, group) }

// Close kills the processes that still run, and removes the folder.
func (w *Workspace) Close() error {
	_ = w.toJanitor.Close()
	_ = w.janitor.Wait() // if somebody killed it, the next line does its work
	return errors.Join(os.RemoveAll(w.Folder), w.owner.Close())
}

func runJanitor(folder string) error {
	groups := map[int]bool{}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		if group, _ := strconv.Atoi(lines.Text()); group > 0 {
			groups[group] = true
		} else {
			delete(groups, -group)
		}
	}
	for group := range groups {
		_ = syscall.Kill(-group, syscall.SIGKILL)
	}
	if len(groups) > 0 {
		time.Sleep(100 * time.Millisecond) // a dying member may still create a file
	}
	err := os.RemoveAll(folder)
	for tries := 0; err != nil && tries < 20; tries++ { // So may a service, until its guard has killed it.
		time.Sleep(100 * time.Millisecond)
		err = os.RemoveAll(folder)
	}
	return err
}

// markInUse puts a locked file into the folder. The mark gets its name only once it is locked, so that
// another run's sweep cannot take it for abandoned.
func markInUse(folder string) (*os.File, error) {
	owner, err := os.CreateTemp(folder, "")
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(owner.Fd()), syscall.LOCK_EX); err != nil {
		return nil, errors.Join(err, owner.Close())
	}
	return owner, os.Rename(owner.Name(), filepath.Join(folder, ownerFile))
}

// sweepAbandonedFolders tidies up after runs that were killed together with their janitors.
func sweepAbandonedFolders() {
	marks, _ := filepath.Glob(filepath.Join(os.TempDir(), folderPattern, ownerFile))
	for _, mark := range marks {
		owner, err := os.Open(mark)
		if err != nil {
			continue
		}
		if syscall.Flock(int(owner.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
			_ = os.RemoveAll(filepath.Dir(mark))
		}
		_ = owner.Close()
	}
}
