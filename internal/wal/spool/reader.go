package spool

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/journal"
)

// Reader yields the bytes that a spool holds of a segment. It works beside a
// writer in any process.
type Reader struct {
	// Header is zero if the spool has nothing of the segment.
	Header
	journal *journal.Reader
	unread  []byte
	err     error // that follows unread
}

// NewReader opens a segment of the spool in dir. The caller defers Close.
func NewReader(dir string, name walfile.Name) (*Reader, error) {
	if _, err := os.Lstat(filepath.Join(dir, lockFile)); err != nil {
		return nil, fmt.Errorf("this is no receiver's spool; check the path, and that it is mounted: %w", err)
	}
	entries, err := journal.OpenReader(filepath.Join(dir, name.Text), 1)
	if errors.Is(err, fs.ErrNotExist) {
		return &Reader{err: io.EOF}, nil
	} else if err != nil {
		return nil, err
	}
	r := &Reader{journal: entries}
	first, err := entries.Next()
	if err == nil {
		if r.Header, err = parseHeader(first); err == nil {
			return r, nil
		}
	}
	r.Close()
	if err == io.EOF { //nolint:errorlint // the writer died before its first entry
		return &Reader{err: io.EOF}, nil
	}
	return nil, fmt.Errorf("%s: %w", name.Text, err)
}

func parseHeader(first journal.Entry) (h Header, err error) {
	_, err = binary.Decode(first.Value, binary.LittleEndian, &h)
	if err != nil || string(first.Key) != headerKey || !xlog.IsSegmentSize(h.SegmentSize) {
		return h, errors.New("the journal was not written by this version of `pgcinch wal receive`")
	}
	return h, nil
}

func (r *Reader) Read(p []byte) (int, error) {
	if r.fill(); len(r.unread) == 0 {
		return 0, r.err
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// AtEnd reports whether all has been read. What is appended after that is not seen.
func (r *Reader) AtEnd() bool {
	r.fill()
	return r.err == io.EOF //nolint:errorlint // a wrapped one is damage
}

func (r *Reader) fill() {
	for len(r.unread) == 0 && r.err == nil {
		var entry journal.Entry
		entry, r.err = r.journal.Next()
		r.unread = entry.Value
	}
}

// Close frees the Reader.
func (r *Reader) Close() {
	if r.journal != nil {
		_ = r.journal.Close() // it has nothing to flush
	}
}

// Read copies what the spool in dir holds of a segment, which may be nothing.
func Read(dst io.Writer, dir string, name walfile.Name) (Held, error) {
	r, err := NewReader(dir, name)
	if err != nil {
		return Held{}, err
	}
	defer r.Close()
	size, err := io.Copy(dst, io.LimitReader(r, r.SegmentSize+1))
	if err == nil && size > r.SegmentSize {
		err = fmt.Errorf("%s holds more than a segment", name.Text)
	}
	return Held{r.Header, size}, err
}

// ReadPadded is Read with zeros up to the segment's size, which a server takes for the end of WAL.
func ReadPadded(dst io.Writer, dir string, name walfile.Name) (Held, error) {
	held, err := Read(dst, dir, name)
	zeros := make([]byte, 64<<10)
	for left := held.SegmentSize - held.Size; left > 0 && err == nil; left -= int64(len(zeros)) {
		_, err = dst.Write(zeros[:min(left, int64(len(zeros)))])
	}
	return held, err
}
