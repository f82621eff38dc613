package durable

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

// ErrCannotPublish means that the file system has no way to name a file while
// making sure that no other is replaced.
var ErrCannotPublish = errors.New("the file system has neither hard links nor a rename that refuses to replace")

// IfExists says what Publish does about a file that already has the name.
type IfExists int

const (
	// Refuse fails with fs.ErrExist, however closely two processes race.
	Refuse IfExists = iota
	// RefuseIfSeen is Refuse where the file system allows. Elsewhere it looks and then renames.
	RefuseIfSeen
	// Replace puts the draft in the other file's place.
	Replace
)

// Draft is a file that is still being written. Use it from one goroutine.
type Draft struct {
	disk   *Disk
	file   File
	path   string
	closed bool
}

// Path returns the draft's temporary name.
func (d *Draft) Path() string { return d.path }

func (d *Draft) Write(p []byte) (int, error) { return d.file.Write(p) }

// Sync flushes the content, for a caller that does the steps of Publish itself.
func (d *Draft) Sync() error { return d.file.Sync() }

// Publish gives the draft its name, on the same file system. If it returns nil,
// the name and the content survive a power cut.
func (d *Draft) Publish(path string, ifExists IfExists) error {
	if err := d.file.Sync(); err != nil {
		return err
	}
	if err := d.PublishUnsynced(path, ifExists); err != nil {
		return err
	}
	return d.disk.Sync(Parent(path))
}

// PublishUnsynced is Publish without the wait for the disk, for a file that can
// be made again.
func (d *Draft) PublishUnsynced(path string, ifExists IfExists) error {
	if err := d.close(); err != nil {
		return err
	}
	if ifExists == Replace {
		return d.disk.Rename(d.path, path)
	}
	err := d.renameNoReplace(path)
	if errors.Is(err, ErrCannotPublish) && ifExists == RefuseIfSeen {
		if _, err := os.Lstat(path); err == nil {
			return &fs.PathError{Op: "create", Path: path, Err: fs.ErrExist}
		}
		return d.disk.Rename(d.path, path)
	}
	return err
}

func (d *Draft) renameNoReplace(path string) error {
	if err := d.disk.RenameNoReplace(d.path, path); !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	// A link never replaces either, even over NFS. Discard removes the draft's own name.
	err := d.disk.Link(d.path, path)
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EPERM) {
		return fmt.Errorf("%w: %w", ErrCannotPublish, err)
	}
	return err
}

// Discard removes the temporary name. A published file is not affected.
func (d *Draft) Discard() {
	_ = d.close()
	_ = d.disk.Remove(d.path) // usually renamed away already
	d.disk.mu.Lock()
	defer d.disk.mu.Unlock()
	delete(d.disk.drafts, d.path)
}

func (d *Draft) close() error {
	if d.closed {
		return nil
	}
	d.closed = true
	return d.file.Close()
}
