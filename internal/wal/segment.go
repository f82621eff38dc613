package wal

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// checkSegment makes sure that size bytes beginning with head are the segment
// called name, and returns its first header. Push and fetch share it, so
// that the archive takes in nothing that it would not give back.
//
// It ignores the magic and the page size, which future and custom servers
// change, and the timeline: a new timeline's first segment begins as a copy of
// the old one's.
func checkSegment(name walfile.Name, head []byte, size int64) (xlog.PageHeader, error) {
	h, ok := xlog.ParsePageHeader(head)
	switch {
	case !ok || !h.IsLong() || !xlog.IsSegmentSize(int64(h.SegmentSize)):
		return h, errors.New("it does not begin like a WAL segment")
	case size != int64(h.SegmentSize):
		return h, fmt.Errorf("it has %d bytes, but its first page says %d", size, h.SegmentSize)
	case name.Start(size) != walfile.LSN(h.LSN) || walfile.SegmentAt(0, walfile.LSN(h.LSN), size).Place != name.Place:
		return h, fmt.Errorf("it begins at LSN %s, which does not belong to the name %s", walfile.LSN(h.LSN), name.Text)
	}
	return h, nil
}

// checkText catches a history or .backup file in a compression that we do not know. Stored
// under its plain name, it would be served as it is, and the server would skip what it cannot parse.
func checkText(head []byte) error {
	first, _, _ := bytes.Cut(head, []byte("\n"))
	if first = first[:min(len(first), 12)]; bytes.ContainsFunc(first, func(c rune) bool { return c > '~' || c < ' ' && c != '\t' && c != '\r' }) {
		return errors.New("it is neither text nor in a compression that pgcinch reads")
	}
	return nil
}

// headRecorder passes a file on, and keeps what checkSegment needs to know of it.
type headRecorder struct {
	dst  io.Writer
	head []byte
	size int64
}

var errTooLong = errors.New("it holds more than the largest WAL segment")

func (w *headRecorder) Write(p []byte) (int, error) {
	if w.size += int64(len(p)); w.size > xlog.MaxSegmentSize {
		return 0, errTooLong
	}
	w.head = append(w.head, p[:min(len(p), xlog.LongHeaderSize-len(w.head))]...)
	return w.dst.Write(p)
}
