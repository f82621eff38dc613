package receive

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// relaxTimers lets the kernel end the process's sleeps a millisecond late. While
// flushes follow each other, Go's monitor thread otherwise wakes every 20 µs,
// which takes about a quarter of the receiver's CPU time. Arriving WAL is not delayed.
func relaxTimers() {
	_, _, _ = syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, uintptr(time.Millisecond), 0) // refused in a build with cgo
}
