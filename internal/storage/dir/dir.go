// Package dir keeps a store in a folder on this machine. Its files are private to their owner.
package dir

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
)

// workFolder holds drafts and lock files, so that finding stale drafts costs the same
// however many objects there are. Listings leave it out.
const workFolder = ".pgcinch-tmp"

type store struct {
	root string // absolute, and free of links
	disk *durable.Disk
}

// Open returns the store in a folder that exists. It changes the folder only through disk.
func Open(path string, disk *durable.Disk) (storage.Store, error) {
	root, err := durable.RealPath(path)
	if err != nil {
		return nil, explainRoot(path, err)
	}
	if info, err := os.Stat(root); err != nil {
		return nil, err
	} else if !info.IsDir() {
		return nil, fmt.Errorf("%s is not a folder", path)
	}
	return &store{root: root, disk: disk}, nil
}

func explainRoot(path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the folder %s does not exist; check the path, and that it is mounted, or create it", path)
	}
	return err
}

func (s *store) Path(name string) string { return filepath.Join(s.root, name) }
func (s *store) Identity() string        { return s.root }
func (s *store) Close() error            { return nil }

func (s *store) Capabilities() storage.Capabilities {
	return storage.Capabilities{LocalDir: s.root, Folders: true}
}

// checkCall is the first step of each call about an object.
func checkCall(ctx context.Context, name string) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	return storage.CheckName(name)
}

// folders yields the paths of the folders between an object and the root, the innermost first.
func (s *store) folders(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for end := strings.LastIndexByte(name, '/'); end > 0; end = strings.LastIndexByte(name[:end], '/') {
			if !yield(s.Path(name[:end])) {
				return
			}
		}
	}
}

// explainMissing returns ErrNotFound only if no lost mount or broken link could hide the object.
func (s *store) explainMissing(name string, err error) error {
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for path := range s.folders(name + "/") {
		if target, err := os.Readlink(path); err == nil {
			if _, err := os.Stat(path); err != nil {
				return fmt.Errorf("%s is a link to %s, which is missing; put that back or mount it", path, target)
			}
		}
	}
	if _, err := os.Stat(s.root); err != nil {
		return explainRoot(s.root, err)
	}
	return fmt.Errorf("%s: %w", s.Path(name), storage.ErrNotFound)
}

func (s *store) Get(ctx context.Context, name string) (io.ReadCloser, error) {
	file, _, err := s.open(ctx, name)
	if err != nil {
		return nil, err
	}
	return file, nil
}

func (s *store) GetRange(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	file, size, err := s.open(ctx, name)
	if err != nil {
		return nil, err
	}
	if offset < 0 || length < 0 || length > size-offset {
		_ = file.Close()
		return nil, fmt.Errorf("%s has %d bytes, too few to read %d at offset %d", s.Path(name), size, length, offset)
	}
	return &section{file: file, offset: offset, end: offset + length}, nil
}

// section reads a range of a file, and fails if the file is cut short meanwhile.
type section struct {
	file        *os.File
	offset, end int64
}

func (s *section) Close() error { return s.file.Close() }

func (s *section) Read(p []byte) (int, error) {
	if s.offset == s.end {
		return 0, io.EOF
	}
	n, err := s.file.ReadAt(p[:min(int64(len(p)), s.end-s.offset)], s.offset)
	s.offset += int64(n)
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("%s was cut short while it was read", s.file.Name())
	}
	return n, err
}

func (s *store) open(ctx context.Context, name string) (_ *os.File, size int64, err error) {
	if err := checkCall(ctx, name); err != nil {
		return nil, 0, err
	}
	// Without O_NONBLOCK, opening a FIFO would wait for ever.
	file, err := os.OpenFile(s.Path(name), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, 0, s.explainMissing(name, err)
	}
	info, err := file.Stat()
	if err == nil {
		err = s.checkRegular(name, info)
	}
	if err != nil {
		_ = file.Close()
		return nil, 0, err
	}
	return file, info.Size(), nil
}

func (s *store) checkRegular(name string, info fs.FileInfo) error {
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file; move it away", s.Path(name))
	}
	return nil
}

func (s *store) Stat(ctx context.Context, name string) (storage.Info, error) {
	if err := checkCall(ctx, name); err != nil {
		return storage.Info{}, err
	}
	info, err := os.Stat(s.Path(name))
	if err != nil {
		return storage.Info{}, s.explainMissing(name, err)
	}
	return storage.Info{Size: info.Size(), Stored: info.ModTime()}, s.checkRegular(name, info)
}
