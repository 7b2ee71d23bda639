package proc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/etcdlab/etcdlab/internal/clock"
)

// A seccomp filter in the child turns each fsync into a notification to us, and blocks the call
// until we answer. That needs no privileges, and works on any program. See seccomp_unotify(2).
//
// A filter can never be removed from a thread, so we do not install it in this process. A helper
// installs it in itself, sends us the descriptor for the notifications, and becomes the program.

// notification and answer are the kernel's seccomp_notif and seccomp_notif_resp.
type (
	notification struct {
		id uint64
		_  [72]byte
	}
	answer struct {
		id    uint64
		_     [12]byte
		flags uint32
	}
)

// CanSlowDisks fails where a child's fsync calls cannot be intercepted.
func CanSlowDisks() error {
	var name unix.Utsname
	var major, minor int
	_ = unix.Uname(&name)
	_, _ = fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &major, &minor)
	if major < 5 || major == 5 && minor < 5 {
		return errors.New("slowing or stalling a disk needs Linux 5.5 or later")
	}
	return nil
}

func (w *Workspace) startOnDisk(command Command) (*Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(pair[0])
	theirs := os.NewFile(uintptr(pair[1]), "disk")
	p, err := w.Start(Command{
		Name:  command.Name,
		Args:  slices.Concat([]string{self, diskCommand, strconv.Itoa(3 + len(command.Files))}, command.Args),
		Files: append(slices.Clip(command.Files), theirs),
	})
	_ = theirs.Close()
	if err != nil {
		return nil, err
	}
	listener, err := receiveFile(pair[0])
	if err != nil {
		p.Close()
		return nil, fmt.Errorf("cannot slow or stall a disk here: %w: %s", err, causeOfExit(p.output()))
	}
	ctx, cancel := context.WithCancel(context.Background())
	go command.Disk.serve(ctx, listener)
	go func() {
		<-p.ended
		cancel()
		_ = listener.Close()
	}()
	return p, nil
}

func receiveFile(socket int) (*os.File, error) {
	control := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := unix.Recvmsg(socket, make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:n])
	if err != nil || len(messages) == 0 {
		return nil, errors.New("no filter was installed")
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	err = unix.SetNonblock(fds[0], true) // so that Go's poller waits for it
	return os.NewFile(uintptr(fds[0]), "seccomp"), err
}

// serve answers notifications until the listener is closed.
func (d *Disk) serve(ctx context.Context, listener *os.File) {
	conn, err := listener.SyscallConn()
	if err != nil {
		return
	}
	var calls sync.WaitGroup
	defer calls.Wait()
	_ = conn.Read(func(fd uintptr) (done bool) {
		for pending(fd) { // receiving would block, whatever the descriptor's mode
			var call notification
			if _, _, errno := unix.Syscall(unix.SYS_IOCTL, fd, unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&call))); errno != 0 {
				continue // a signal interrupted the call, which will be made again
			}
			arrived := clock.Now()
			calls.Go(func() {
				d.hold(ctx, arrived)
				proceed := answer{id: call.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
				_ = conn.Control(func(fd uintptr) {
					for errno := unix.EINTR; errno == unix.EINTR; {
						_, _, errno = unix.Syscall(unix.SYS_IOCTL, fd, unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&proceed)))
					}
				})
			})
		}
		return false
	})
}

func pending(listener uintptr) bool {
	for {
		asked := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
		// With a signal pending, the kernel reports POLLERR in place of an answer.
		if _, err := unix.Poll(asked, 0); !errors.Is(err, unix.EINTR) && asked[0].Revents != unix.POLLERR {
			return asked[0].Revents&unix.POLLIN != 0
		}
	}
}

// execOnDisk is the helper's side. It returns only if it fails.
func execOnDisk(descriptor string, args []string) error {
	socket, err := strconv.Atoi(descriptor)
	if err != nil {
		return err
	}
	program, err := exec.LookPath(args[0])
	if err != nil {
		return err
	}
	// These settings belong to one thread, and only those of the thread that calls exec survive.
	runtime.LockOSThread()
	if err := errors.Join(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0)); err != nil {
		return err
	}
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the number of the system call
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_FSYNC, Jt: 2},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_FDATASYNC, Jt: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_USER_NOTIF},
	}
	// Without SPEC_ALLOW, older kernels would also slow the program's computing down.
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER,
		unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW,
		uintptr(unsafe.Pointer(&unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]})))
	if errno != 0 {
		return fmt.Errorf("the kernel refuses a seccomp filter with notifications: %w", errno)
	}
	if err := unix.Sendmsg(socket, []byte{0}, unix.UnixRights(int(listener)), nil, 0); err != nil {
		return err
	}
	unix.CloseOnExec(socket)
	return syscall.Exec(program, args, os.Environ())
}
