package durable

import (
	"os"
	"syscall"
)

// GiveToOwnerOf keeps a command that root runs from making files that the
// database server, which owns folder, cannot read. It does nothing for other users.
func GiveToOwnerOf(folder, path string) {
	var owner syscall.Stat_t
	if os.Geteuid() == 0 && syscall.Stat(folder, &owner) == nil && owner.Uid != 0 {
		_ = os.Lchown(path, int(owner.Uid), int(owner.Gid)) // some network file systems refuse
	}
}
