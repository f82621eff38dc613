package wal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/stream"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/sys/spill"
	"github.com/pgcinch/pgcinch/internal/wal/spool"
)

// This file serves the open segment from a receiver's spool.

var (
	// ErrSpool means that a receiver's spool is there, and cannot be used.
	ErrSpool = errors.New("cannot be read")
	// ErrSpoolElsewhere is the cause of a warning.
	ErrSpoolElsewhere = errors.New("a receiver's spool may hold later commits, and is not on this machine")
)

// spooled is the most that any spool has of a segment, padded with zeros.
type spooled struct {
	content *spill.Buffer // nil if there is nothing to serve
	size    int64         // without the zeros
	whole   bool
	// inherited means that it is no spool's, but what an earlier timeline has before the fork.
	inherited bool
	// later is a following segment of the same timeline that a spool has, if any.
	later string
}

func (s *spooled) usable() bool { return s.content != nil }

func (s *spooled) close() {
	if s.usable() {
		s.content.Close()
		s.content = nil
	}
}

// spoolDirs returns the spools that this fetch is to use.
func (f *fetcher) spoolDirs(ctx context.Context) (dirs []string, _ error) {
	switch {
	case f.Spool == NoSpool || f.wanted.Kind != walfile.Segment:
		return nil, nil
	case f.Spool != "":
		return []string{f.Spool}, nil
	case f.server != "" && f.server.IsStandby():
		// It will get the whole segment later.
		return nil, nil
	}
	places, err := f.notedSpools(ctx)
	for _, place := range places {
		if _, err := os.Lstat(place.dir); errors.Is(err, os.ErrNotExist) {
			f.core.Log.Warn("serving the archive alone", "cause", ErrSpoolElsewhere, "host", place.host, "spool", place.dir)
		} else {
			dirs = append(dirs, place.dir)
		}
	}
	return dirs, err
}

// readSpools returns a value to close even after an error.
func (f *fetcher) readSpools(ctx context.Context, m archive.Markers) (*spooled, error) {
	best := &spooled{}
	dirs, err := f.spoolDirs(ctx)
	if err != nil {
		return best, err
	}
	for _, dir := range dirs {
		// The later ones first: the wanted segment is finished before any of them is begun.
		later := laterInSpool(dir, f.wanted)
		if err := f.readSpool(best, dir, m); err != nil {
			return best, fmt.Errorf("the spool %s %w: %w", dir, ErrSpool, err)
		}
		best.later = cmp.Or(best.later, later)
	}
	// The server prefers what we give it, and would overwrite a longer copy of its own.
	own := filepath.Join(durable.Parent(f.dest), f.wanted.Text)
	if best.usable() && filepath.Base(f.dest) != f.wanted.Text && beginsWith(own, io.NewSectionReader(best.content, 0, best.size)) {
		best.close()
	}
	return best, nil
}

func (f *fetcher) readSpool(best *spooled, dir string, m archive.Markers) error {
	found := spooled{content: &spill.Buffer{}, later: best.later}
	defer found.close()
	held, err := spool.ReadPadded(found.content, dir, f.wanted)
	if err != nil || !held.Usable() || held.Size <= best.size {
		return err
	}
	src, err := newSource(f.wanted, found.content.Content())
	if err != nil {
		return err
	}
	if m.Bound && src.head.SystemID != m.Owner {
		return fmt.Errorf("it belongs to the cluster with system identifier %d, but the archive to %d", src.head.SystemID, m.Owner)
	}
	found.size, found.whole = held.Size, held.Complete()
	*best, found = found, *best
	return f.checkCluster(src.head.SystemID)
}

func laterInSpool(dir string, wanted walfile.Name) string {
	files, _ := os.ReadDir(dir) // a lasting error comes again
	for _, file := range files {
		if name, err := walfile.Parse(file.Name()); err == nil && name.Timeline == wanted.Timeline && name.Place > wanted.Place {
			return name.Text
		}
	}
	return ""
}

func beginsWith(path string, prefix *io.SectionReader) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	comparer := stream.NewComparer(prefix)
	_, err = io.CopyN(comparer, file, prefix.Size())
	return err == nil && comparer.Result() == nil
}

// paddedTime, as its modification time, marks a segment that was padded with
// zeros. A server with archive_mode = always offers all that it restores to the
// archive, where this one would take the real segment's place. The mark survives
// the server's rename, and ends with its first write.
const paddedTime = 946_684_802

func (f *fetcher) serveSpooled(s *spooled) error {
	if s.inherited {
		f.core.Log.Info("serving a timeline's first segment up to the fork, since no more of it is archived", "file", f.wanted.Text)
	} else {
		f.core.Log.Info("serving a segment from the receiver's spool", "file", f.wanted.Text)
	}
	return f.writeDest(func(draft *durable.Draft) error {
		if _, err := io.Copy(draft, s.content.Content()); err != nil || s.whole {
			return err
		}
		return os.Chtimes(draft.Path(), time.Time{}, time.Unix(paddedTime, 0))
	})
}

// isOfferedBack reports whether a server offers a segment that a fetch has padded.
func isOfferedBack(src *source, file *os.File) bool {
	info, err := file.Stat()
	return err == nil && src.name.Kind == walfile.Segment && info.ModTime().Equal(time.Unix(paddedTime, 0)) && isReady(src.walDir, src.name)
}
