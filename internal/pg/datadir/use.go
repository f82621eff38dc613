package datadir

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/pgcinch/pgcinch/internal/sys/durable"
)

// IsInUse reports whether a server may be running in d. The backends of a killed postmaster count.
func (d Dir) IsInUse() bool {
	if pid := d.Postmaster(); pid > 0 && !errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) && !isZombie(pid) {
		return true
	}
	return slices.Contains(Running(), d)
}

func isZombie(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)) // without /proc it counts as alive
	return bytes.HasPrefix(stat[bytes.LastIndexByte(stat, ')')+1:], []byte(" Z"))
}

// Running returns the data directories of the servers that this user can see. It finds none without /proc.
func Running() (dirs []Dir) {
	processes, _ := filepath.Glob("/proc/[0-9]*") // the pattern is valid
	for _, process := range processes {
		if name, _ := os.ReadFile(process + "/comm"); !bytes.HasPrefix(name, []byte("postgres")) && !bytes.HasPrefix(name, []byte("postmaster")) {
			continue
		}
		if dir, ok := At(process + "/cwd"); ok && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// Linked returns where d's tablespaces and its pg_wal really are.
func (d Dir) Linked() (folders []string) {
	names := []string{"pg_wal"}
	tablespaces, _ := os.ReadDir(d.Path("pg_tblspc")) // what cannot be read is not known
	for _, link := range tablespaces {
		names = append(names, "pg_tblspc/"+link.Name())
	}
	for _, name := range names {
		if folder, err := durable.RealPath(d.Path(name)); err == nil {
			folders = append(folders, folder)
		}
	}
	return folders
}
