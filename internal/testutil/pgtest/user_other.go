//go:build !linux

package pgtest

import "syscall"

// EndWithParent has an effect only on Linux.
func EndWithParent(syscall.Signal) *syscall.SysProcAttr { return &syscall.SysProcAttr{} }
