package subject

// bytesWaiting is the ioctl FIONREAD.
const bytesWaiting = 0x4004667f
