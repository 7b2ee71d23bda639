//go:build linux || darwin

package leasefile

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

var errUnsupported error

// openFlags neither follow a link nor wait at a named pipe.
const openFlags = unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK

// lowestDescriptor is beyond those that a child's own files, or a script's redirections, usually take over.
const lowestDescriptor = 128

func flock(fd, how int) error {
	for {
		if err := unix.Flock(fd, how); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// Lock waits until nobody else has the file locked. That takes a thread, and cannot be called off.
func (f *File) Lock() error { return f.lock(unix.LOCK_EX) }

// TryLock takes the lock if nobody else has it.
func (f *File) TryLock() bool { return f.lock(unix.LOCK_EX|unix.LOCK_NB) == nil }

var errFcntlLock = errors.New("it has an fcntl lock, which can lapse while its owner lives; have the owner use flock")

// lock fails on a file that has an fcntl lock. On macOS the two kinds exclude each other, but on Linux they do not.
func (f *File) lock(how int) error {
	err := flock(int(f.file.Fd()), how)
	if err != nil || runtime.GOOS == "darwin" {
		return err
	}
	other := unix.Flock_t{Type: unix.F_WRLCK}
	if err = unix.FcntlFlock(f.file.Fd(), unix.F_GETLK, &other); err == nil && other.Type != unix.F_UNLCK {
		err = errFcntlLock
	}
	if err != nil {
		f.Unlock()
	}
	return err
}

// Unlock undoes Lock.
func (f *File) Unlock() { _ = flock(int(f.file.Fd()), unix.LOCK_UN) }

// lockForLife uses a bare descriptor, which children inherit and no garbage collector closes.
// release keeps the lock for as long as the file has a name, under which a reaper could find it.
func lockForLife(path string) (release func(), _ error) {
	fd, err := unix.Open(path, openFlags, 0)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	if high, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD, lowestDescriptor); err == nil {
		_, fd = unix.Close(fd), high
	}
	if err := flock(fd, unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return nil, errors.Join(fmt.Errorf("flock %s: %w", path, err), unix.Close(fd))
	}
	return func() {
		var stat unix.Stat_t
		if unix.Fstat(fd, &stat) == nil && stat.Nlink == 0 {
			_, _ = flock(fd, unix.LOCK_UN), unix.Close(fd)
		}
	}, nil
}

func identify(info fs.FileInfo) identity {
	stat := info.Sys().(*syscall.Stat_t)
	return identity{owner: int(stat.Uid), inode: fmt.Sprintf("%d:%d", stat.Dev, stat.Ino)}
}
