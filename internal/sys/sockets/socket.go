package sockets

import (
	"net"

	"golang.org/x/sys/unix"
)

// LimitUnsent keeps the kernel from taking megabytes that it cannot yet send, which
// would hide a slow network from the writer. It is only tuning, so errors do not count.
func LimitUnsent(conn *net.TCPConn) {
	const unsentBytes = 256 << 10
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, unsentBytes)
		})
	}
}
