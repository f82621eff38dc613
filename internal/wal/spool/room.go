package spool

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
)

const (
	// movedPrefix begins the name of a file that MoveOut has put on another disk.
	movedPrefix = "pgcinch-spool-"
	// replacement is a link or a file that is about to take another's name.
	replacement = "replacement"
)

// Room returns how many bytes are free on the spool's disk.
func (s *Spool) Room() (int64, error) {
	var disk syscall.Statfs_t
	if err := syscall.Statfs(s.Dir, &disk); err != nil {
		return 0, &fs.PathError{Op: "statfs", Path: s.Dir, Err: err}
	}
	if disk.Blocks == 0 { // it does not tell, as with a tmpfs of no set size
		return 1 << 62, nil
	}
	return int64(disk.Bavail * uint64(disk.Bsize)), nil
}

// MoveOut makes room on a disk that has less than a segment's size free. It moves a finished
// segment's bytes to $TMPDIR, or else /var/tmp, and leaves a symbolic link. At every
// moment the segment is durable, and readers find it. The caller ends with Remove or MoveBack.
func (s *Spool) MoveOut(name walfile.Name) (moved bool, err error) {
	r, err := NewReader(s.Dir, name)
	if err != nil {
		return false, err
	}
	r.Close()
	if room, err := s.Room(); err != nil || room >= r.SegmentSize {
		return false, err
	}
	other, err := s.otherDisk()
	if err != nil {
		return false, fmt.Errorf("%w; free %d MiB beside the spool, or set TMPDIR to a folder on another disk", err, r.SegmentSize>>20)
	}
	dir := filepath.Join(s.Dir, name.Text)
	files, err := os.ReadDir(dir)
	for _, file := range files {
		if err == nil && file.Type().IsRegular() && filepath.Ext(file.Name()) == ".seg" {
			err = s.moveFileOut(filepath.Join(dir, file.Name()), other)
		}
	}
	return err == nil, err
}

func (s *Spool) otherDisk() (string, error) {
	const tmpfsMagic = 0x01021994
	dir, err := durable.RealPath(cmp.Or(os.Getenv("TMPDIR"), "/var/tmp"))
	if err != nil {
		return "", err
	}
	var ours, other syscall.Stat_t
	var disk syscall.Statfs_t
	switch err := cmp.Or(syscall.Stat(s.Dir, &ours), syscall.Stat(dir, &other), syscall.Statfs(dir, &disk)); {
	case err != nil:
		return "", err
	case ours.Dev == other.Dev:
		return "", fmt.Errorf("%s is on the same disk", dir)
	case runtime.GOOS == "linux" && disk.Type == tmpfsMagic:
		return "", fmt.Errorf("%s would not survive a power cut", dir)
	}
	return dir, nil
}

func (s *Spool) moveFileOut(path, otherDir string) error {
	copied, err := os.CreateTemp(otherDir, movedPrefix)
	if err != nil {
		return err
	}
	link := filepath.Join(filepath.Dir(path), replacement)
	_ = os.Remove(link) // a killed process may have left it
	if err = cmp.Or(s.fill(copied, path), s.disk.Sync(otherDir)); err == nil {
		if err = os.Symlink(copied.Name(), link); err == nil {
			err = s.disk.Rename(link, path)
		}
	}
	if err != nil {
		return errors.Join(err, os.Remove(copied.Name()))
	}
	return s.disk.Sync(filepath.Dir(path))
}

// fill makes dst a durable copy of a file, and closes it.
func (s *Spool) fill(dst *os.File, path string) error {
	src, err := os.Open(path)
	if err == nil {
		defer src.Close()
		_, err = io.Copy(dst, src)
	}
	durable.GiveToOwnerOf(s.Dir, dst.Name())
	return cmp.Or(err, dst.Sync(), dst.Close())
}

// MoveBack undoes MoveOut for the segments that are still in the spool.
func (s *Spool) MoveBack() error {
	names, err := s.Segments()
	for _, name := range names {
		for link, copied := range movedFiles(filepath.Join(s.Dir, name.Text)) {
			if err := s.moveFileBack(link, copied); err != nil {
				return fmt.Errorf("%s is a part of the spool until there is room for it; do not remove it: %w", copied, err)
			}
		}
	}
	return err
}

func (s *Spool) moveFileBack(link, copied string) error {
	dir := filepath.Dir(link)
	path := filepath.Join(dir, replacement)
	_ = os.Remove(path) // a killed process may have left it
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := s.fill(file, copied); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	if err := s.disk.Rename(path, link); err != nil {
		return err
	}
	if err := s.disk.Sync(dir); err != nil {
		return err
	}
	return os.Remove(copied)
}

// movedFiles maps the links in a segment's folder to the files that they stand for.
func movedFiles(dir string) map[string]string {
	moved := map[string]string{}
	files, _ := os.ReadDir(dir) // at worst a copy stays where it is
	for _, file := range files {
		link := filepath.Join(dir, file.Name())
		if copied, err := os.Readlink(link); err == nil && file.Name() != replacement && strings.HasPrefix(filepath.Base(copied), movedPrefix) {
			moved[link] = copied
		}
	}
	return moved
}

func removeWithCopies(dir string) error {
	for _, copied := range movedFiles(dir) {
		_ = os.Remove(copied) // at worst it stays behind
	}
	return os.RemoveAll(dir)
}
