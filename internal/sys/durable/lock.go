package durable

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// ErrLocked means that a lock is held already.
var ErrLocked = errors.New("locked by another process")

// Lock takes the lock that the file at path stands for, or returns ErrLocked.
// The lock ends with the process at the latest. The file stays.
func Lock(path string) (unlock func() error, err error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = file.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			err = ErrLocked
		}
		return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
	}
	return file.Close, nil
}
