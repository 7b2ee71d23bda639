//go:build !linux && !darwin

package leasefile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
)

// OpenFolder returns this, so nothing else here is ever reached.
var errUnsupported = fmt.Errorf("lease files need the flock of Linux or macOS, and this is %s: %w", runtime.GOOS, errors.ErrUnsupported)

const openFlags = os.O_RDONLY

// Lock fails.
func (*File) Lock() error { return errUnsupported }

// TryLock fails.
func (*File) TryLock() bool { return false }

// Unlock does nothing.
func (*File) Unlock() {}

func lockForLife(string) (func(), error) { return nil, errUnsupported }
func identify(fs.FileInfo) identity      { return identity{} }
func isLocal(*os.File) bool              { return false }
func bootID() string                     { return "" }
