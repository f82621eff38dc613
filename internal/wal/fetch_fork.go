package wal

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/pg/datadir"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/sys/spill"
)

// This file keeps a server from replaying past a fork. If a new timeline's first segment is not archived yet, the
// server takes the old timeline's, and goes on with all that the old primary wrote after the fork.

// readUpToFork fills s with what the wanted segment inherits from an earlier timeline, if its own begins in it.
func (f *fetcher) readUpToFork(ctx context.Context, s *spooled, m archive.Markers) error {
	size := f.control.SegmentSize
	if f.wanted.Kind != walfile.Segment || size == 0 || f.wanted.Timeline <= f.control.Timeline {
		return nil
	}
	history, err := f.index.Lookup(ctx, walfile.HistoryOf(f.wanted.Timeline))
	if err != nil || len(history.Entries) == 0 {
		return err
	}
	ancestry, err := f.readHistory(ctx, history.Entries[0])
	if err != nil {
		return err
	}
	start := f.wanted.Start(size)
	for _, earlier := range slices.Backward(ancestry[:len(ancestry)-1]) {
		if earlier.End.SegmentStart(size) != start {
			break
		}
		inherited, err := f.readAny(ctx, walfile.SegmentAt(earlier.Timeline, start, size), m)
		defer inherited.close()
		if err != nil {
			return err
		} else if inherited.usable() {
			return f.cut(s, inherited, min(inherited.size, max(int64(earlier.End-start), xlog.LongHeaderSize)))
		}
	}
	return nil
}

// readAny reads a segment from the store, or else from a spool. It returns a value to close even after an error.
func (f *fetcher) readAny(ctx context.Context, name walfile.Name, m archive.Markers) (*spooled, error) {
	found, err := f.index.Lookup(ctx, name)
	if err != nil {
		return &spooled{}, err
	} else if len(found.Entries) == 0 {
		other := *f
		other.wanted, other.dest = name, name.Text
		return other.readSpools(ctx, m)
	}
	s := &spooled{content: &spill.Buffer{}, size: f.control.SegmentSize}
	_, err = f.restoreEntry(ctx, s.content, found.Entries[0], m)
	return s, withAdvice(err, remedy(found.Entries[0]))
}

// cut fills s with the first bytes of a segment and then zeros, unless the server has those bytes.
func (f *fetcher) cut(s, from *spooled, size int64) error {
	if beginsWith(filepath.Join(durable.Parent(f.dest), f.wanted.Text), io.NewSectionReader(from.content, 0, size)) {
		return nil
	}
	s.content, s.size, s.inherited = &spill.Buffer{}, size, true
	if _, err := io.Copy(s.content, io.NewSectionReader(from.content, 0, size)); err != nil {
		return err
	}
	return s.content.PadTo(f.control.SegmentSize)
}

var errStillStreamed = errors.New("is still being streamed, and can be archived once it is finished")

// isStillStreamed reports whether a standby offers a timeline's first segment too early. It marked
// the file as ready when a fetch gave it the part before the fork, and has written to it since.
func isStillStreamed(src *source) bool {
	server, ok := datadir.Above(src.walDir)
	if !ok || src.name.Kind != walfile.Segment || src.name.Timeline == 1 || !server.IsStandby() {
		return false
	}
	text, _ := os.ReadFile(filepath.Join(src.walDir, walfile.HistoryOf(src.name.Timeline).Text))
	ancestry, err := walfile.ParseHistory(src.name.Timeline, string(text))
	if err != nil || ancestry[len(ancestry)-1].Begin.SegmentStart(src.Size()) != src.name.Start(src.Size()) {
		return false
	}
	extent, err := xlog.Measure(src.Open())
	_, isLast := endOfTimelineIn(src, extent)
	return err == nil && extent.Ending == xlog.Unfinished && !isLast
}
