//go:build !linux

package scratch

import "syscall"

// childAttributes keep the terminal's signals from a child.
func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
