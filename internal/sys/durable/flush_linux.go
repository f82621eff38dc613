package durable

import (
	"os"

	"golang.org/x/sys/unix"
)

// StartFlush has the disk begin on a part of a file, so that a later Sync has less to wait for.
func StartFlush(file *os.File, offset, length int64) {
	_ = unix.SyncFileRange(int(file.Fd()), offset, length, unix.SYNC_FILE_RANGE_WRITE) // Sync reports what fails
}
