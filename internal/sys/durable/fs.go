package durable

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// FS is every call that changes the disk or makes it durable. Tests put their
// own in its place to make each call fail. Reading needs no such seam.
type FS interface {
	// Create makes a file that does not exist yet.
	Create(path string, perm fs.FileMode) (File, error)
	Mkdir(path string, perm fs.FileMode) error
	Rename(from, to string) error
	// RenameNoReplace returns errors.ErrUnsupported where the file system lacks it.
	RenameNoReplace(from, to string) error
	Link(from, to string) error
	Remove(path string) error
	// Sync flushes a file or a folder that is not open.
	Sync(path string) error
}

// File is a file that is open for writing.
type File interface {
	io.WriteCloser
	Sync() error
}

// OS is the real file system.
type OS struct{}

// Create implements FS.
func (OS) Create(path string, perm fs.FileMode) (File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
}

// Mkdir implements FS.
func (OS) Mkdir(path string, perm fs.FileMode) error { return os.Mkdir(path, perm) }

// Rename implements FS.
func (OS) Rename(from, to string) error { return os.Rename(from, to) }

// RenameNoReplace implements FS.
func (OS) RenameNoReplace(from, to string) error {
	err := renameNoReplace(from, to)
	// NFS answers EINVAL, and some container runtimes EPERM.
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EPERM) {
		err = errors.ErrUnsupported
	}
	if err != nil {
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: err}
	}
	return nil
}

// Link implements FS.
func (OS) Link(from, to string) error { return os.Link(from, to) }

// Remove implements FS.
func (OS) Remove(path string) error { return os.Remove(path) }

// Sync implements FS.
func (OS) Sync(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	err = f.Sync()
	if errors.Is(err, syscall.EINVAL) {
		// Some network file systems cannot flush a folder. PostgreSQL accepts that too.
		if info, statErr := f.Stat(); statErr == nil && info.IsDir() {
			return nil
		}
	}
	return err
}
