package journal

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/pgcinch/pgcinch/internal/sys/logfs"
)

const readAhead = 128 << 10

// scanner reads the frames of one segment. It never looks at bytes from limit
// on, because a writer may yet change them.
type scanner struct {
	segment segment
	path    string
	file    logfs.File
	key     frameKey
	limit   int64

	buf   []byte
	bufAt int64
}

func openScanner(dir logfs.Dir, seg segment, salt uint64, limit int64) (*scanner, error) {
	file, err := dir.Open(seg.name(), logfs.Read)
	if errors.Is(err, fs.ErrNotExist) { // which would say that there is no journal
		return nil, &DamageError{dir.Path(seg.name()), 0, "the file is missing"}
	} else if err != nil {
		return nil, err
	}
	return &scanner{segment: seg, path: dir.Path(seg.name()), file: file, key: newFrameKey(salt, seg.number), limit: limit}, nil
}

func (s *scanner) close() { _ = s.file.Close() } // it was only read

func (s *scanner) damage(offset int64, format string, args ...any) *DamageError {
	return &DamageError{s.path, offset, fmt.Sprintf(format, args...)}
}

// header returns the segment's header, which must agree with its name and its journal.
func (s *scanner) header() (header, error) {
	var record [headerSize]byte
	n, err := s.file.ReadAt(record[:], 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return header{}, err
	}
	h, err := parseHeader(s.path, record[:n])
	if err == nil && (h.number != s.segment.number || h.first != s.segment.first || newFrameKey(h.salt, h.number) != s.key) {
		err = s.damage(0, "it was renamed, or belongs to another journal")
	}
	return h, err
}

// peek returns the bytes from offset on: at least n, unless the limit or the end of the file comes first.
func (s *scanner) peek(offset int64, n int) ([]byte, error) {
	available := max(0, s.limit-offset)
	n = int(min(int64(n), available))
	if skip := offset - s.bufAt; skip >= 0 && skip+int64(n) <= int64(len(s.buf)) {
		return s.buf[skip:], nil
	}
	if n > keptBuffer { // do not allocate on the word of a damaged length
		size, err := s.file.Size()
		if err != nil || size < offset+int64(n) {
			return nil, err
		}
	}
	n = int(min(int64(max(n, readAhead)), available))
	s.buf = slices.Grow(reuse(s.buf, n), n)[:n]
	n, err := s.file.ReadAt(s.buf, offset)
	s.buf, s.bufAt = s.buf[:n], offset
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return s.buf, err
}

// read fills in the frame at an offset, which is valid until the scanner's next call.
// If there is no whole frame, it returns the reason.
func (s *scanner) read(f *frame, offset int64) (flaw string, err error) {
	p, err := s.peek(offset, maxFrameHeader)
	if err != nil || len(p) == 0 {
		return "the file ends where a commit should start", err
	}
	f.start.offset = offset
	head, payload, ok := f.parseHeader(p)
	if !ok {
		return "no commit starts there", nil
	}
	size := head + payload + checksumSize
	if offset+int64(size) <= s.limit {
		p, err = s.peek(offset, size)
	}
	if err != nil || len(p) < size {
		return "the commit there is cut short, or its length is wrong", err
	}
	if s.key.checksum(offset, p[:head+payload]) != le.Uint32(p[head+payload:]) {
		return "the checksum of the commit there is wrong", nil
	}
	f.payload, f.bytes = p[head:head+payload], p[:size]
	return "", nil
}

// expect fills in the frame that has to be at a position.
func (s *scanner) expect(f *frame, at position) error {
	f.start = at
	flaw, err := s.read(f, at.offset)
	switch {
	case err != nil:
		return err
	case flaw != "":
		return s.damage(at.offset, "%s (entry %d)", flaw, at.seq)
	case f.start != at || f.end().seq < at.seq:
		return s.damage(at.offset, "the commit there has entry %d in place of %d", f.start.seq, at.seq)
	case f.restarts():
		return f.settings.check(s.path)
	case at.offset == headerSize:
		return s.damage(at.offset, "the first commit is no restart point")
	}
	return nil
}

// walk checks the frames from a position to the limit, and passes each to visit
// if that is not nil. It returns how far it came.
func (s *scanner) walk(at position, visit func(*frame) error) (position, error) {
	var f frame
	for at.offset < s.limit {
		err := s.expect(&f, at)
		if err == nil && visit != nil {
			err = visit(&f)
		}
		if err != nil {
			return at, err
		}
		at = f.end()
	}
	return at, nil
}

// search finds the first whole frame that starts in [from, to) and has flag,
// which is flagRestart or flagSyncMark.
func (s *scanner) search(f *frame, from, to int64, flag byte) (found bool, err error) {
	tag := s.key.tag()
	for from < to {
		p, err := s.peek(from, 1+tagSize)
		if err != nil || len(p) < 1+tagSize {
			return false, err
		}
		p = p[:min(int64(len(p)), to-from+tagSize)]
		i := bytes.Index(p[1:], tag[:])
		if i < 0 {
			from += int64(len(p) - tagSize)
			continue
		}
		if p[i]&flag != 0 {
			if flaw, err := s.read(f, from+int64(i)); err != nil || flaw == "" {
				return err == nil, err
			}
		}
		from += int64(i) + 1
	}
	return false, nil
}

// restartBefore returns the last restart point at or before an entry. It bisects
// the file, so that no index has to be kept or trusted.
func (s *scanner) restartBefore(seq uint64) (position, error) {
	best := s.segment.start()
	var f frame
	for low, high := best.offset, s.limit; low < high && best.seq < seq; {
		middle := low + (high-low)/2
		found, err := s.search(&f, middle, high, flagRestart)
		if err != nil {
			return best, err
		}
		if found && f.start.seq <= seq {
			best, low = f.start, f.end().offset
		} else {
			high = middle
		}
	}
	return best, nil
}
