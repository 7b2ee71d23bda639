package subject

import "golang.org/x/sys/unix"

// bytesWaiting is the ioctl FIONREAD.
const bytesWaiting = unix.TIOCINQ
