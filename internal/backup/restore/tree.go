package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/pg/datadir"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
)

// tree is the destination and its tablespaces. Every name is opened under one of their roots, which no link can lead out of.
type tree struct {
	dir                  string
	root                 *os.Root
	linked               map[string]*os.Root // by their paths in the backup
	fileMode, folderMode fs.FileMode
	private              []string       // the files that no group may read
	owner                syscall.Stat_t // of the destination
	unlock               func() error
	throwaway            bool // so nothing needs to be durable

	mu    sync.Mutex
	extra []string // the files and folders that are not in the backup
}

// makeFolder makes a folder and its parents, for the owner of the first one that exists.
func makeFolder(path string, mode fs.FileMode) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(path)
	if err := cmp.Or(makeFolder(parent, 0o755), os.Mkdir(path, mode)); err != nil {
		return err
	}
	durable.GiveToOwnerOf(parent, path)
	return durable.OS{}.Sync(parent)
}

// openTree leaves the destination with a marker, and without pg_control.
func openTree(dir string, tablespaces map[string]string, groupAccess bool) (_ *tree, err error) {
	t := &tree{dir: dir, linked: map[string]*os.Root{}, fileMode: 0o600, folderMode: 0o700}
	if groupAccess {
		t.fileMode, t.folderMode = 0o640, 0o750
	}
	defer func() {
		if err != nil {
			t.close()
		}
	}()
	if err := makeFolder(dir, t.folderMode); err != nil {
		return nil, err
	}
	if t.root, err = os.OpenRoot(dir); err != nil {
		return nil, err
	}
	if t.unlock, err = durable.Lock(filepath.Join(dir, markerFile)); errors.Is(err, durable.ErrLocked) {
		return nil, fmt.Errorf("another restore is at work on %s; wait for it to end", dir)
	} else if err != nil {
		return nil, err
	}
	if err := cmp.Or(syscall.Stat(dir, &t.owner), t.mark(tablespaces)); err != nil {
		return nil, err
	}
	if err := t.root.Remove(datadir.ControlPath); err == nil {
		if err := t.settle("global"); err != nil {
			return nil, err
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for oid, place := range tablespaces {
		if err := makeFolder(place, t.folderMode); err != nil {
			return nil, err
		}
		if t.linked["pg_tblspc/"+oid], err = os.OpenRoot(place); err != nil {
			return nil, err
		}
	}
	if walDir, err := durable.RealPath(dir + "/pg_wal"); err == nil && walDir != dir+"/pg_wal" {
		t.linked["pg_wal"], err = os.OpenRoot(walDir)
		return t, err
	}
	return t, nil
}

// mark adds to the marker, since an interrupted run may have used other folders.
func (t *tree) mark(tablespaces map[string]string) error {
	marker, err := t.root.OpenFile(markerFile, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = marker.WriteString(strings.Join(slices.Concat(datadir.Dir(t.dir).Linked(), slices.Collect(maps.Values(tablespaces))), "\x00") + "\x00")
	return cmp.Or(err, marker.Close(), t.settle(markerFile), t.settle("."))
}

func (t *tree) close() {
	for _, root := range append(slices.Collect(maps.Values(t.linked)), t.root) {
		if root != nil {
			_ = root.Close() // nothing is written through it
		}
	}
	if t.unlock != nil {
		_ = t.unlock()
	}
}

// locate returns the root that a path of the backup lies under, and its name there.
func (t *tree) locate(path string) (*os.Root, string) {
	if strings.HasPrefix(path, "pg_") {
		for link, root := range t.linked {
			if rest, ok := strings.CutPrefix(path, link); ok && (rest == "" || rest[0] == '/') {
				return root, "." + rest
			}
		}
	}
	return t.root, path
}

func (t *tree) open(path string, flags int) (*os.File, error) {
	root, name := t.locate(path)
	return root.OpenFile(name, flags, t.modeOf(path))
}

func (t *tree) note(path string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.extra = append(t.extra, path)
}

func (t *tree) writeFile(path string, content []byte) error {
	t.note(path)
	root, name := t.locate(path)
	return root.WriteFile(name, content, t.modeOf(path))
}

func (t *tree) modeOf(file string) fs.FileMode {
	if slices.Contains(t.private, file) {
		return 0o600
	}
	return t.fileMode
}

// makeFolders also makes the links to the tablespaces, and the files that are empty. No
// tablespace_map is written: the server would make its links anew, to the original's folders.
func (t *tree) makeFolders(files []*manifest.File, more []string) error {
	more = append(more, "pg_wal", "pg_wal/archive_status", "pg_tblspc", "global")
	t.extra = append(t.extra, more...)
	for _, f := range files {
		if f.Kind == manifest.Folder {
			more = append(more, f.Path)
		}
	}
	for _, folder := range more {
		root, name := t.locate(folder)
		if err := root.MkdirAll(name, t.folderMode); err != nil {
			return err
		}
	}
	for link, root := range t.linked {
		if link == "pg_wal" {
			continue
		}
		if err := cmp.Or(t.root.RemoveAll(link), t.root.Symlink(root.Name(), link)); err != nil {
			return err
		}
		durable.GiveToOwnerOf(t.dir, filepath.Join(t.dir, link))
	}
	for _, f := range files {
		if f.Kind == manifest.Regular && f.Size == 0 {
			root, name := t.locate(f.Path)
			if err := root.WriteFile(name, nil, t.fileMode); err != nil {
				return err
			}
		}
	}
	return nil
}

// settle gives a file or a folder its mode and its owner, and makes it durable.
func (t *tree) settle(path string) error {
	if t.throwaway {
		return nil
	}
	file, err := t.open(path, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	mode := t.modeOf(path)
	if info.IsDir() {
		mode = t.folderMode
	}
	if info.Mode().Perm() != mode {
		err = file.Chmod(mode)
	}
	if stat, _ := info.Sys().(*syscall.Stat_t); err == nil && os.Geteuid() == 0 && stat.Uid != t.owner.Uid {
		err = file.Chown(int(t.owner.Uid), int(t.owner.Gid))
	}
	// Some network file systems cannot flush a folder. PostgreSQL accepts that too.
	if syncErr := file.Sync(); !info.IsDir() || !errors.Is(syncErr, syscall.EINVAL) {
		err = cmp.Or(err, syncErr)
	}
	return err
}

// flushesAtOnce lets a file system's journal serve many files with one write.
const flushesAtOnce = 32

// finish settles all that has been written.
func (t *tree) finish(ctx context.Context, files []*manifest.File) error {
	paths := append([]string{"."}, t.extra...)
	for _, f := range files {
		paths = append(paths, f.Path)
	}
	flushes, ctx := errgroup.WithContext(ctx)
	flushes.SetLimit(flushesAtOnce)
	for _, path := range paths {
		if ctx.Err() == nil {
			flushes.Go(func() error { return t.settle(path) })
		}
	}
	interrupted := context.Cause(ctx)
	return cmp.Or(flushes.Wait(), interrupted)
}

// publish makes the directory one that can start.
func (t *tree) publish(control string) error {
	const draft = datadir.ControlPath + ".pgcinch"
	for _, step := range []func() error{
		func() error { return t.root.WriteFile(draft, []byte(control), t.fileMode) },
		func() error { return t.settle(draft) },
		func() error { return t.root.Rename(draft, datadir.ControlPath) },
		func() error { return t.settle("global") },
		func() error { return t.root.Remove(markerFile) },
		func() error { return t.settle(".") },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
