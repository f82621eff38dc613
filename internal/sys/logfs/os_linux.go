package logfs

import "golang.org/x/sys/unix"

// These locks belong to the open file, so they also work within one process.
const getLock = unix.F_OFD_GETLK

func lock(fd uintptr) error {
	return unix.FcntlFlock(fd, unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
}

func unlock(fd uintptr) error {
	return unix.FcntlFlock(fd, unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_UNLCK})
}

// Sync leaves out the file's times, which would cost a commit of the file system's own journal.
func (f *osFile) Sync() error {
	return f.call("sync", func(fd uintptr) error { return unix.Fdatasync(int(fd)) })
}
