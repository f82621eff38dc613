package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/pgcinch/pgcinch/internal/sys/durable"
)

// Drafts have a folder of their own, so that finding stale ones costs the same
// however many objects there are.
const (
	draftFolder = ".pgcinch-tmp"
	draftPrefix = "draft-"
	lockFile    = "lock"
)

// dir is a store in a folder. Its files are private to their owner.
type dir struct {
	path string // absolute
	disk *durable.Disk
}

func openDir(given string, disk *durable.Disk) (Store, error) {
	path, err := durable.RealPath(given)
	if err != nil {
		return nil, explainFolder(given, err)
	}
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if !info.IsDir() {
		return nil, fmt.Errorf("%s is not a folder", given)
	}
	return &dir{path: path, disk: disk}, nil
}

func explainFolder(path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the folder %s does not exist; check the path, and that it is mounted, or create it", path)
	}
	return err
}

func (d *dir) Path(name string) string { return filepath.Join(d.path, name) }
func (d *dir) Identity() string        { return d.path }
func (d *dir) Remote() bool            { return false }

func (d *dir) Get(name string) (io.ReadCloser, error) {
	path := d.Path(name)
	// Without O_NONBLOCK, opening a FIFO would wait for ever.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, explainMissing(path, err)
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file; move it away", path)
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

func explainMissing(path string, err error) error {
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if target, err := os.Readlink(path); err == nil {
		return fmt.Errorf("%s is a link to %s, which is missing; put that back or mount it", path, target)
	}
	return fmt.Errorf("%s: %w", path, ErrAbsent)
}

func (d *dir) Lookup(stem string, endings []string) (names []string, err error) {
	for _, ending := range endings {
		if _, err := os.Lstat(d.Path(stem + ending)); err == nil {
			names = append(names, stem+ending)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return names, nil
}

func (d *dir) List() iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		folder, err := os.Open(d.path)
		if err != nil {
			yield(Object{}, explainFolder(d.path, err))
			return
		}
		defer folder.Close()
		for err == nil {
			var names []string
			names, err = folder.Readdirnames(1024)
			for _, name := range names {
				if name != draftFolder && !yield(Object{name, func() (Info, error) { return d.stat(name) }}, nil) {
					return
				}
			}
		}
		if !errors.Is(err, io.EOF) {
			yield(Object{}, err)
		}
	}
}

func (d *dir) stat(name string) (Info, error) {
	info, err := os.Stat(d.Path(name))
	if err != nil {
		return Info{}, explainMissing(d.Path(name), err)
	}
	return Info{Size: info.Size(), Stored: info.ModTime()}, nil
}

func (d *dir) Sync(name string) error {
	if err := d.disk.Sync(d.Path(name)); err != nil {
		return explainMissing(d.Path(name), err)
	}
	return d.disk.Sync(d.path)
}

func (d *dir) Remove(name string) error {
	if err := d.disk.Remove(d.Path(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Lock admits one holder, whatever the purpose. The kernel frees the lock of a killed process.
func (d *dir) Lock(string) (unlock func() error, err error) {
	drafts, err := d.drafts()
	if err != nil {
		return nil, err
	}
	path := filepath.Join(drafts, lockFile)
	unlock, err = durable.Lock(path)
	durable.GiveToOwnerOf(d.path, path)
	if errors.Is(err, durable.ErrLocked) {
		return nil, fmt.Errorf("%s is %w by a process that is still running; wait for it to end", d.path, ErrLocked)
	}
	return unlock, err
}

func (d *dir) drafts() (string, error) {
	drafts := d.Path(draftFolder)
	switch err := d.disk.Mkdir(drafts, 0o700); {
	case err == nil:
		durable.GiveToOwnerOf(d.path, drafts)
	case !errors.Is(err, fs.ErrExist):
		return "", err
	}
	return drafts, nil
}

func (d *dir) Create(name string) (Upload, error) {
	drafts, err := d.drafts()
	if err != nil {
		return nil, err
	}
	d.disk.RemoveStaleDrafts(drafts, draftPrefix)
	draft, err := d.disk.NewDraft(drafts, draftPrefix, 0o600)
	if err != nil {
		return nil, err
	}
	durable.GiveToOwnerOf(d.path, draft.Path())
	return &dirUpload{Draft: draft, dir: d, path: d.Path(name)}, nil
}

type dirUpload struct {
	*durable.Draft
	dir  *dir
	path string
	time time.Time
}

func (u *dirUpload) ReadBack() (io.ReadCloser, error) { return os.Open(u.Path()) }

func (u *dirUpload) KeepTimeOf(name string) {
	info, _ := u.dir.stat(name) // no time is no harm
	u.time = info.Stored
}

func (u *dirUpload) Commit() error {
	err := u.Publish(u.path, durable.Refuse)
	switch {
	case errors.Is(err, fs.ErrExist):
		return fmt.Errorf("%s: %w", u.path, ErrExists)
	case errors.Is(err, durable.ErrCannotPublish):
		return fmt.Errorf("%w; keep the archive on another file system", err)
	case err == nil && !u.time.IsZero():
		// Not sooner: an old draft would be taken for a killed process's.
		_ = os.Chtimes(u.path, time.Time{}, u.time)
	}
	return err
}
