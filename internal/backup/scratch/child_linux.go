package scratch

import "syscall"

// childAttributes keep the terminal's signals from a child, and shut it down at once when we die.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGQUIT}
}
