package pgtest

import "syscall"

// EndWithParent makes a child get a signal when this process ends, so that a
// test binary that is killed or times out leaves no server behind.
func EndWithParent(signal syscall.Signal) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: signal}
}
