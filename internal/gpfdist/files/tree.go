// Package files finds and opens what gpfdist reads and writes: files, named
// pipes and transforms, within the served folder.
package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
)

// Kind is a cause of failure that a client can mend. Most texts are the C
// server's, which scripts may look for.
type Kind string //nolint:errname // its values are the errors

func (k Kind) Error() string { return string(k) }

// The kinds of failure.
const (
	ErrNotFound    Kind = "file not found"
	ErrNoMatch     Kind = "No matching file(s) found"
	ErrOpen        Kind = "file open failure"
	ErrMany        Kind = "More than 1 file found for writing. Unsupported operation."
	ErrPipeTaken   Kind = "Multiple reader to a pipe is forbidden."
	ErrFolder      Kind = "Reading a directory is forbidden."
	ErrOutside     Kind = "a symbolic link leads out of the served folder, which needs --follow-symlinks"
	ErrUnsupported Kind = "Unsupported File Type"
	ErrUnsafe      Kind = "invalid request (path does not match safe regex)"
)

// Config says what a Tree serves.
type Config struct {
	// Dir is the served folder. WorkDir is where Fixed and commands start from.
	// Both are absolute.
	Dir, WorkDir string
	// Fixed, if set, is a list of patterns to serve whatever is asked for. It is
	// not confined to Dir.
	Fixed          string
	FollowSymlinks bool
	// Sync opens output files with O_SYNC.
	Sync bool
}

// Tree is the served folder. It is safe for concurrent use.
type Tree struct {
	config Config
	// appending serialises writes to a file. Its inode number chooses the lock.
	appending [64]sync.Mutex
}

// ErrCannotServe is in every error of NewTree.
var ErrCannotServe = errors.New("cannot serve")

// NewTree checks the folder.
func NewTree(config Config) (*Tree, error) {
	dir, err := filepath.EvalSymlinks(config.Dir)
	if err == nil {
		_, err = os.Stat(dir + "/.")
	}
	if err != nil {
		return nil, fmt.Errorf("%w %s: %w", ErrCannotServe, config.Dir, cause(err))
	}
	if dir == "/" {
		return nil, fmt.Errorf("%w /: that would expose every file", ErrCannotServe)
	}
	return &Tree{config: config}, nil
}

func (t *Tree) confined() bool { return t.config.Fixed == "" && !t.config.FollowSymlinks }

// locate resolves symbolic links, and returns the served folder and the path relative to it.
func (t *Tree) locate(path string) (dir, name string, err error) {
	if dir, err = filepath.EvalSymlinks(t.config.Dir); err != nil {
		return "", "", err
	}
	if path, err = resolve(path, maxLinks); err != nil {
		return "", "", err
	}
	if name, err = filepath.Rel(dir, path); err != nil || !filepath.IsLocal(name) {
		return "", "", ErrOutside
	}
	return dir, name, nil
}

// maxLinks is the kernel's limit on the links in one path.
const maxLinks = 40

// resolve is filepath.EvalSymlinks for a path whose end may not exist yet.
func resolve(path string, links int) (string, error) {
	resolved, err := filepath.EvalSymlinks(path)
	if !isAbsent(err) {
		return resolved, err
	}
	dir, err := resolve(filepath.Dir(path), links)
	if err != nil {
		return "", err
	}
	path = filepath.Join(dir, filepath.Base(path))
	if target, err := os.Readlink(path); err == nil {
		if links == 0 {
			return "", syscall.ELOOP
		}
		return resolve(From(dir, target), links-1)
	}
	return path, nil
}

// open never blocks on a pipe. It needs both locate and os.Root: os.Root is safe
// against a link that changes meanwhile, but refuses absolute links even if they stay inside.
func (t *Tree) open(path string, flags int) (*os.File, error) {
	flags |= syscall.O_NONBLOCK | syscall.O_NOCTTY
	if !t.confined() {
		return os.OpenFile(path, flags, 0o600)
	}
	dir, name, err := t.locate(path)
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return root.OpenFile(name, flags, 0o600)
}

func (t *Tree) stat(path string) (fs.FileInfo, error) {
	if t.confined() {
		if _, _, err := t.locate(path); err != nil {
			return nil, err
		}
	}
	return os.Stat(path)
}

// From returns path as seen from dir.
func From(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// openFailure gives an error from open or stat its Kind and the file's name.
func openFailure(path string, err error) error {
	switch {
	case errors.Is(err, ErrOutside):
		return fmt.Errorf("%w: %s", ErrOutside, path)
	case isAbsent(err):
		return fmt.Errorf("%w: %s", ErrNotFound, path)
	}
	return fmt.Errorf("%w %s: %w", ErrOpen, path, cause(err))
}

// cause drops the name from an error, for messages that have a better one.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
