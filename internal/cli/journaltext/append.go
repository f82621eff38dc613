// Package journaltext turns lines of text into the entries of a journal, and back.
package journaltext

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/sys/unix"

	"github.com/pgcinch/pgcinch/journal"
)

const (
	readSize    = 1 << 20
	longestLine = journal.MaxEntrySize + len("\t")
	// keptSize is how much of the buffer stays in memory after a long line. It is above readSize.
	keptSize = 4 << 20
	// mostLines bounds a commit's memory when its lines are very short.
	mostLines = 1 << 14
)

// Appender adds one entry for each line. Only the line feed is dropped, so a
// carriage return or a byte order mark comes back as it went in.
type Appender struct {
	Journal *journal.Journal
	// Keys makes what precedes a line's first tab its key.
	Keys bool
	// Committed, if set, is told the number of the last entry of each commit.
	Committed func(last uint64) error

	batch []journal.Entry
	lines int64 // committed
}

// Append reads src to its end. It commits the whole lines that it has before it waits
// for more. An error says how many lines are in the journal.
func (a *Appender) Append(src io.Reader) error {
	if err := a.appendAll(src); err != nil {
		return fmt.Errorf("%w (lines appended before that: %d)", err, a.lines)
	}
	return nil
}

func (a *Appender) appendAll(src io.Reader) error {
	// A mapping takes memory only as far as it is filled, so a line can grow without being copied.
	buf, err := unix.Mmap(-1, 0, longestLine+readSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return fmt.Errorf("reserving memory for a line: %w", err)
	}
	defer unix.Munmap(buf) //nolint:errcheck // it fails only for a buffer that is no mapping

	begun := 0 // the bytes of a line whose end is yet to come
	for {
		n, readErr := src.Read(buf[begun:][:readSize])
		filled := begun + n
		if i := bytes.LastIndexByte(buf[begun:filled], '\n'); i < 0 {
			begun = filled
		} else {
			whole := begun + i + 1
			if err := a.appendLines(buf[:whole]); err != nil {
				return err
			}
			if begun = copy(buf, buf[whole:filled]); filled > keptSize {
				_ = unix.Madvise(buf[keptSize:], unix.MADV_DONTNEED) // it only frees memory
			}
		}
		switch {
		case begun > longestLine:
			return fmt.Errorf("%w: a line has more than %d bytes; split it", journal.ErrTooLarge, journal.MaxEntrySize)
		case errors.Is(readErr, io.EOF):
			return a.appendLines(buf[:begun])
		case readErr != nil:
			return readErr
		}
	}
}

func (a *Appender) appendLines(text []byte) error {
	for line := range bytes.Lines(text) {
		e := journal.Entry{Value: bytes.TrimSuffix(line, []byte("\n"))}
		if a.Keys {
			var found bool
			if e.Key, e.Value, found = bytes.Cut(e.Value, []byte("\t")); !found {
				return errors.Join(a.commit(), errors.New("a line has no tab between its key and its value"))
			}
		}
		if a.batch = append(a.batch, e); len(a.batch) == mostLines {
			if err := a.commit(); err != nil {
				return err
			}
		}
	}
	return a.commit()
}

func (a *Appender) commit() error {
	count := len(a.batch)
	first, err := a.Journal.AppendBatch(a.batch)
	clear(a.batch)
	if a.batch = a.batch[:0]; err != nil || count == 0 {
		return err
	}
	if a.lines += int64(count); a.Committed == nil {
		return nil
	}
	return a.Committed(first + uint64(count) - 1)
}
