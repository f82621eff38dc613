package source

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
)

// unlessVanished passes over a file that the server has removed meanwhile. Replay removes it too.
func unlessVanished(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	return err
}

// eachName visits the paths in a folder, a batch at a time, so that its size costs no memory.
func (f *folder) eachName(dir string, visit func(name string) error) error {
	file, err := os.Open(f.dir.Path(dir))
	if err != nil {
		return unlessVanished(err)
	}
	defer file.Close()
	for {
		names, err := file.Readdirnames(1024)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return unlessVanished(err)
		}
		for _, name := range names {
			if err := visit(path.Join(dir, name)); err != nil {
				return err
			}
		}
	}
}

// walk visits all that a backup takes from a folder. The only links that it follows are the tablespaces'.
func (f *folder) walk(dir string, visit func(name string, info fs.FileInfo) error) error {
	unlogged, err := f.unloggedIn(dir)
	if err != nil {
		return err
	}
	return f.eachName(dir, func(name string) error {
		r, isRelation := parseRelation(name)
		if isLeftOut(name) || isRelation && (r.temporary || unlogged[r.number] && r.fork != "init") ||
			path.Dir(dir) == tablespaceLinks && path.Base(name) != f.versionFolder {
			return nil
		}
		info, err := os.Lstat(f.dir.Path(name))
		if err == nil && dir == tablespaceLinks && info.Mode()&fs.ModeSymlink != 0 {
			if !slices.ContainsFunc(f.began.Tablespaces, func(t Tablespace) bool { return tablespacePath(t.OID) == name }) {
				return nil // it is newer than the backup, and replay will create it
			}
			info, err = os.Stat(f.dir.Path(name))
		}
		if err != nil {
			return unlessVanished(err)
		}
		if err := visit(name, info); err != nil || !info.IsDir() || isEmptied(name) || f.isInnerTablespace(name, info) {
			return err
		}
		return f.walk(name, visit)
	})
}

// unloggedIn returns the numbers of the relations that have an init fork.
func (f *folder) unloggedIn(dir string) (map[string]bool, error) {
	if !isDatabaseFolder(dir) {
		return nil, nil
	}
	unlogged := map[string]bool{}
	return unlogged, f.eachName(dir, func(name string) error {
		if r, ok := parseRelation(name); ok && r.fork == "init" && !r.temporary {
			unlogged[r.number] = true
		}
		return nil
	})
}

// isInnerTablespace is true for a folder of the data directory that is also read through a link in pg_tblspc.
func (f *folder) isInnerTablespace(name string, info fs.FileInfo) bool {
	top, _, _ := strings.Cut(name, "/")
	return top != tablespaceLinks && !holdsData(name) && slices.ContainsFunc(f.began.Tablespaces, func(t Tablespace) bool {
		target, err := os.Stat(f.dir.Path(tablespacePath(t.OID)))
		return err == nil && os.SameFile(info, target)
	})
}
