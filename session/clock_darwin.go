package session

import "golang.org/x/sys/unix"

const clockID = unix.CLOCK_MONOTONIC_RAW // on macOS it counts sleep too
