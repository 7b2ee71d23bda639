package proc

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// Wait waits for the process to end, and describes how it did. It never returns nil, since none of
// our children is meant to end by itself.
func (p *Process) Wait() error {
	<-p.ended
	if p.status.Signaled() {
		err := fmt.Errorf("%s ended by the signal %q", p.name, p.status.Signal())
		if p.status.Signal() == syscall.SIGKILL && p.Crashed() {
			return fmt.Errorf("%w, which etcdlab did not send; the kernel sends it when memory runs out", err)
		}
		return withShortage(err, p.output())
	}
	output := p.output()
	return withShortage(fmt.Errorf("%s exited with status %d, saying %.400q", p.name, p.status.ExitStatus(), causeOfExit(output)), output)
}

// OutOfConnections reports whether the process's sockets leave it no more than spare file
// descriptors. Only Linux tells that.
func (p *Process) OutOfConnections(spare uint64) bool { return !p.Ended() && hasSockets(p.pid, spare) }

// output returns the end of what the process has printed. Errors end up in result files, which hold
// no local paths, so the workspace's folder is removed from it.
func (p *Process) output() string {
	const limit = 1 << 20
	log, err := os.Open(p.log)
	if err != nil {
		return ""
	}
	defer log.Close()
	_, _ = log.Seek(-limit, io.SeekEnd) // a shorter file is read from its start
	text, _ := io.ReadAll(io.LimitReader(log, limit))
	return strings.ReplaceAll(string(text), filepath.Dir(p.log), "")
}

// causeOfExit finds the line that gives the cause of an exit. That is the last line, unless a stack
// trace follows it.
func causeOfExit(output string) string {
	lines := strings.Split(strings.TrimSpace(output), "\n")
	for _, line := range lines {
		var entry struct{ Level, Msg, Error string }
		if json.Unmarshal([]byte(line), &entry) == nil && (entry.Level == "fatal" || entry.Level == "panic") {
			return strings.TrimSuffix(entry.Msg+": "+entry.Error, ": ")
		}
		if strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ") {
			return line
		}
	}
	return lines[len(lines)-1]
}

// shortages are the resources that a child can run out of, and the words by which each shows in its output.
var shortages = []struct {
	signs  []string
	advice string
}{
	{[]string{syscall.ENOSPC.Error(), syscall.EDQUOT.Error()}, "the disk is full: free some space, or set TMPDIR to a folder on another disk"},
	{[]string{syscall.EFBIG.Error()}, "it reached the limit on a file's size: raise ulimit -f"},
	{[]string{syscall.EMFILE.Error(), "file descriptor limit"}, "it ran out of file descriptors: raise ulimit -n"},
	{
		[]string{syscall.ENOMEM.Error(), "out of memory", "failed to reserve", "pthread_create failed"},
		"it ran out of memory or address space, of which etcd maps over 10 GiB: raise ulimit -v, or free some memory",
	},
}

func withShortage(err error, output string) error {
	output = strings.ToLower(output)
	for _, shortage := range shortages {
		if slices.ContainsFunc(shortage.signs, func(sign string) bool { return strings.Contains(output, sign) }) {
			return fmt.Errorf("%w; %s", err, shortage.advice)
		}
	}
	return err
}
