//go:build !linux

package logfs

import "golang.org/x/sys/unix"

// On macOS and the BSDs, fcntl sees the locks of flock.
const getLock = unix.F_GETLK

func lock(fd uintptr) error   { return unix.Flock(int(fd), unix.LOCK_EX|unix.LOCK_NB) }
func unlock(fd uintptr) error { return unix.Flock(int(fd), unix.LOCK_UN) }
