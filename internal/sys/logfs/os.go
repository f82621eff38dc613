package logfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/pgcinch/pgcinch/internal/sys/durable"
)

// OS returns a folder of the real file system. It stays the same one if the
// process changes its working folder.
func OS(path string) (Dir, error) {
	if path == "" {
		return nil, errors.New("the name of the folder is empty")
	}
	if !filepath.IsAbs(path) {
		working, err := os.Getwd()
		if err != nil {
			return nil, err
		}
		// Not filepath.Join: cleaning "link/.." would name another folder.
		path = strings.TrimSuffix(working, "/") + "/" + path
	}
	return osDir("/" + strings.Trim(path, "/")), nil
}

type osDir string

func (d osDir) Path(name string) string {
	if name == "" {
		return string(d)
	}
	return string(d) + "/" + name
}

func (d osDir) Make() error {
	parent := osDir(durable.Parent(string(d)))
	err := os.Mkdir(string(d), 0o700)
	if errors.Is(err, fs.ErrNotExist) && parent != d {
		if err = parent.Make(); err == nil {
			err = os.Mkdir(string(d), 0o700)
		}
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	// Whoever made the folder may have died before this step. A parent that we may not read is not our work.
	if err := parent.Sync(); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return nil
}

func (d osDir) List() ([]Info, error) {
	entries, err := os.ReadDir(string(d))
	if err != nil {
		return nil, err
	}
	infos := make([]Info, 0, len(entries))
	for _, entry := range entries {
		// A file that went away meanwhile, or a link to nowhere, is left out.
		if info, err := os.Stat(d.Path(entry.Name())); err == nil {
			infos = append(infos, Info{entry.Name(), info.Size()})
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return infos, nil
}

func (d osDir) Open(name string, access Access) (File, error) {
	flag, perm := os.O_RDWR, fs.FileMode(0o600)
	switch access {
	case Read:
		flag = os.O_RDONLY
	case Create:
		// Who may read the folder may read its files.
		info, err := os.Stat(string(d))
		if err != nil {
			return nil, err
		}
		flag, perm = flag|os.O_CREATE, perm|info.Mode()&0o044
	}
	file, err := os.OpenFile(d.Path(name), flag, perm)
	if err != nil {
		return nil, err
	}
	return &osFile{File: file}, nil
}

func (d osDir) Rename(from, to string) error { return os.Rename(d.Path(from), d.Path(to)) }
func (d osDir) Remove(name string) error     { return os.Remove(d.Path(name)) }
func (d osDir) Sync() error                  { return durable.OS{}.Sync(string(d)) }

type osFile struct {
	*os.File
	locked bool
}

func (f *osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (f *osFile) Lock() error {
	err := f.call("lock", lock)
	if errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EACCES) {
		return ErrLocked
	}
	f.locked = err == nil
	return err
}

func (f *osFile) Locked() (bool, error) {
	probe := unix.Flock_t{Type: unix.F_RDLCK}
	err := f.call("test lock", func(fd uintptr) error { return unix.FcntlFlock(fd, getLock, &probe) })
	return probe.Type != unix.F_UNLCK, err
}

func (f *osFile) Close() error {
	if f.locked {
		// A child between fork and exec shares the descriptor, and would keep the lock alive.
		_ = f.call("unlock", unlock)
	}
	return f.File.Close()
}

// call makes a system call on the descriptor, again if a signal interrupts it.
func (f *osFile) call(op string, syscallOn func(fd uintptr) error) error {
	for {
		if err := syscallOn(f.Fd()); err == nil {
			return nil
		} else if !errors.Is(err, syscall.EINTR) {
			return &fs.PathError{Op: op, Path: f.Name(), Err: err}
		}
	}
}
