// Package journaltext turns lines of text into the entries of a journal, and back.
package journaltext

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/pgcinch/pgcinch/journal"
)

const (
	readSize = 1 << 20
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
	var begun []byte // a line whose end is yet to come
	buf := make([]byte, readSize)
	for {
		n, readErr := src.Read(buf)
		whole := buf[:bytes.LastIndexByte(buf[:n], '\n')+1]
		rest := buf[len(whole):n]
		if len(begun) > 0 && len(whole) > 0 {
			whole, begun = append(begun, whole...), nil
		}
		if err := a.appendLines(whole); err != nil {
			return err
		}
		switch begun = append(begun, rest...); {
		case len(begun) > journal.MaxEntrySize+len("\t"):
			return fmt.Errorf("%w: a line has more than %d bytes; split it", journal.ErrTooLarge, journal.MaxEntrySize)
		case errors.Is(readErr, io.EOF):
			return a.appendLines(begun)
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
