// Package spool keeps the WAL that a receiver has taken in and not yet archived.
//
// A spool is a folder with a journal for each segment, named like the segment.
// The journal's first entry is the Header. The values of the others are the
// segment's bytes, from its start and in order.
package spool

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/journal"
)

// These reach disk.
const (
	headerKey = "pgcinch spool 1"
	// lockFile also tells a spool from some other folder.
	lockFile = "pgcinch.lock"
	trash    = "removing"
)

// ErrInUse means that another process has a spool open.
var ErrInUse = errors.New("another receiver is using the spool")

// Header is what a spool knows of a segment beside its bytes. It is stored as
// three little-endian 64-bit numbers.
type Header struct {
	SystemID    uint64
	SegmentSize int64
	// Inherited is how much of a timeline's first segment repeats its parent's.
	// Until it holds that much, the parent's segment has commits that it lacks.
	Inherited int64
}

// Held is how much a spool has of a segment.
type Held struct {
	Header
	Size int64
}

// Usable reports whether a recovery should be given the segment.
func (h Held) Usable() bool { return h.Size >= max(h.Inherited, xlog.LongHeaderSize) }

// Complete reports whether all of the segment is there.
func (h Held) Complete() bool { return h.Size > 0 && h.Size == h.SegmentSize }

// Spool is a spool as its one writer sees it. Different goroutines may work on different segments.
type Spool struct {
	// Dir is absolute.
	Dir    string
	disk   *durable.Disk
	unlock func() error
}

// Open locks the spool in dir, and makes the folder if its parent exists.
func Open(dir string, disk *durable.Disk) (*Spool, error) {
	if err := disk.Mkdir(dir, 0o700); err == nil {
		durable.GiveToOwnerOf(dir+"/..", dir)
	} else if !errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("cannot make the spool: %w", err)
	}
	dir, err := durable.RealPath(dir)
	if err != nil {
		return nil, err
	}
	unlock, err := durable.Lock(filepath.Join(dir, lockFile))
	if durable.GiveToOwnerOf(dir, filepath.Join(dir, lockFile)); errors.Is(err, durable.ErrLocked) {
		return nil, fmt.Errorf("%w %s", ErrInUse, dir)
	} else if err != nil {
		return nil, err
	}
	if err := errors.Join(disk.Sync(dir), disk.Sync(filepath.Dir(dir))); err != nil {
		return nil, errors.Join(err, unlock())
	}
	return &Spool{Dir: dir, disk: disk, unlock: unlock}, nil
}

// Close gives up the lock.
func (s *Spool) Close() error { return s.unlock() }

// Segments returns the names, by timeline and then by position.
func (s *Spool) Segments() (names []walfile.Name, err error) {
	files, err := os.ReadDir(s.Dir)
	for _, file := range files {
		if name, err := walfile.Parse(file.Name()); err == nil && name.Kind == walfile.Segment && file.IsDir() {
			names = append(names, name)
		}
	}
	return names, err
}

// Remove drops a segment in one step, so that no crash leaves a part of it.
func (s *Spool) Remove(name walfile.Name) error {
	doomed := filepath.Join(s.Dir, trash)
	if err := removeWithCopies(doomed); err != nil {
		return err
	}
	if err := s.disk.Rename(filepath.Join(s.Dir, name.Text), doomed); err != nil {
		return err
	}
	if err := s.disk.Sync(s.Dir); err != nil {
		return err
	}
	return removeWithCopies(doomed)
}

// Writer adds to one segment.
type Writer struct{ journal *journal.Journal }

// Append opens a segment, or starts it with header, for bytes to follow what it holds.
func (s *Spool) Append(name walfile.Name, header Header) (*Writer, error) {
	dir := filepath.Join(s.Dir, name.Text)
	// With room for any segment, the journal makes all its files here.
	j, err := journal.Open(dir, journal.Options{Codec: journal.LZ4, Sync: journal.SyncNever, SegmentSize: 2 * xlog.MaxSegmentSize})
	if err != nil {
		return nil, err
	}
	files, _ := os.ReadDir(dir) // at worst they stay root's
	for _, file := range files {
		durable.GiveToOwnerOf(s.Dir, filepath.Join(dir, file.Name()))
	}
	durable.GiveToOwnerOf(s.Dir, dir)
	if j.Stats().Last == 0 {
		value, _ := binary.Append(nil, binary.LittleEndian, header) // its size is fixed
		_, err = j.Append([]byte(headerKey), value)
	}
	if err == nil {
		err = j.Sync() // a killed process may have left bytes that a power cut could still take
	}
	if err != nil {
		return nil, errors.Join(err, j.Close())
	}
	return &Writer{j}, nil
}

// Append adds bytes. They survive a power cut once Sync or Close has returned.
func (w *Writer) Append(wal []byte) error {
	_, err := w.journal.Append(nil, wal)
	return err
}

// Sync makes the segment durable.
func (w *Writer) Sync() error { return w.journal.Sync() }

// Close syncs the segment and closes it.
func (w *Writer) Close() error { return w.journal.Close() }
