package wal

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/sys/spill"
	"github.com/pgcinch/pgcinch/internal/wal/index"
	"github.com/pgcinch/pgcinch/internal/wal/packfile"
)

// ErrDiverged means that two archives hold the WAL of different servers under the same names.
var ErrDiverged = errors.New("two servers have written that timeline")

// maxCompared bounds the search of a timeline for a segment that is intact in both archives.
const maxCompared = 8

// listing is the files of an archive.
type listing struct {
	*Archive
	// files are by copyKey.
	files map[string]index.Entry
	// starts and ends have the places of each timeline's first and last segment.
	starts, ends map[uint32]uint64
}

func (a *Archive) listFiles(ctx context.Context) (listing, error) {
	l := listing{a, map[string]index.Entry{}, map[uint32]uint64{}, map[uint32]uint64{}}
	for e, err := range a.index.Entries(ctx) {
		if err != nil {
			return l, err
		}
		if _, known := l.files[copyKey(e)]; !known {
			l.files[copyKey(e)] = e
		}
		if n := e.Name; n.Kind == walfile.Segment {
			l.starts[n.Timeline] = min(cmp.Or(l.starts[n.Timeline], n.Place), n.Place)
			l.ends[n.Timeline] = max(l.ends[n.Timeline], n.Place)
		}
	}
	return l, nil
}

// CheckAgreement returns ErrDiverged if two of the archives differ on a timeline. It warns of what it cannot compare.
func CheckAgreement(ctx context.Context, archives []*Archive) error {
	var listed []listing
	for _, a := range archives {
		l, err := a.listFiles(ctx)
		for _, earlier := range listed {
			if err == nil {
				err = earlier.agree(ctx, l)
			}
		}
		if errors.Is(err, ErrDiverged) {
			return err
		} else if err != nil {
			a.core.Log.Warn(uncompared, "archive", a.core.Store.Path(""), "cause", err)
		}
		listed = append(listed, l)
	}
	return nil
}

const uncompared = "it is unchecked whether the archives hold the same server's WAL"

// agree compares the history files that both have, and each timeline's last shared segment. That one
// stands for those before it, since two servers that have parted never write the same segment again.
func (l listing) agree(ctx context.Context, other listing) error {
	var shared []walfile.Name
	for key, e := range l.files {
		if _, both := other.files[key]; both && !e.IsVariant() && (e.Name.Kind == walfile.Segment || e.Name.Kind == walfile.History) {
			shared = append(shared, e.Name)
		}
	}
	slices.SortFunc(shared, func(a, b walfile.Name) int { return cmp.Compare(b.Text, a.Text) })
	var unchecked error
	left := map[uint32]int{}
	for _, name := range shared {
		if _, begun := left[name.Timeline]; !begun {
			left[name.Timeline] = maxCompared
		}
		if name.Kind == walfile.Segment && left[name.Timeline] == 0 {
			continue
		}
		identical, err := l.compareWith(ctx, l.files[name.Text], other.Archive, other.files[name.Text])
		switch {
		case errors.Is(err, ErrDiverged) && isLeftBehind(name, l, other):
		case seal.IsKeyError(err) || isAboutOneFile(err):
			unchecked = cmp.Or(unchecked, err)
		case err != nil:
			return err
		}
		if name.Kind != walfile.Segment {
			continue
		}
		if left[name.Timeline]--; identical || seal.IsKeyError(err) {
			left[name.Timeline] = 0
		}
	}
	if unchecked != nil {
		l.core.Log.Warn(uncompared, "cause", unchecked)
	}
	return nil
}

// isLeftBehind reports whether a segment ends its timeline in both archives, and a later timeline begins in it.
// A recovery takes it from that one, and a rewound primary may have archived records of its own in it.
func isLeftBehind(name walfile.Name, a, b listing) bool {
	if name.Kind != walfile.Segment || a.ends[name.Timeline] != name.Place || b.ends[name.Timeline] != name.Place {
		return false
	}
	for _, l := range []listing{a, b} {
		for timeline, start := range l.starts {
			if timeline > name.Timeline && start == name.Place {
				return true
			}
		}
	}
	return false
}

// compareWith returns ErrDiverged if two files of one name contradict each other.
// Segments that differ only after the last record of one do not, but are not identical.
func (a *Archive) compareWith(ctx context.Context, ours index.Entry, b *Archive, theirs index.Entry) (identical bool, err error) {
	if ours.Form == theirs.Form && ours.Packed == theirs.Packed { // this needs no key
		x, errX := a.storedDigest(ctx, ours)
		y, errY := b.storedDigest(ctx, theirs)
		if err = cmp.Or(errX, errY); err != nil || x == y {
			return err == nil, err
		}
	}
	diverged := fmt.Errorf("%w: %s differs between %s and %s, so %w; find out which has the commits that you want, and keep the archives apart: restore from one alone, and copy to an empty one",
		archive.ErrRefused, ours.Name.Text, a.core.Store.Path(""), b.core.Store.Path(""), ErrDiverged)
	if ours.Name.Kind == walfile.History {
		x, errX := a.readHistory(ctx, ours)
		y, errY := b.readHistory(ctx, theirs)
		if err = cmp.Or(errX, errY); err == nil && !slices.Equal(x, y) {
			err = diverged
		}
		return err == nil, err
	}
	var first, second spill.Buffer
	defer first.Close()
	defer second.Close()
	y, yExtent, err := b.loadMeasured(ctx, &second, theirs)
	if err != nil {
		return false, err
	}
	x, xExtent, err := a.loadMeasured(ctx, &first, ours)
	switch {
	case err != nil:
		return false, err
	case x.Size() == y.Size() && beginAlike(x, y, x.Size()):
		return true, nil
	case xExtent.Ending == xlog.Unknown || yExtent.Ending == xlog.Unknown || !beginAlike(x, y, min(xExtent.Size, yExtent.Size)):
		// An extent ends before any damage, so this is none.
		return false, diverged
	}
	return false, nil
}

func (a *Archive) loadMeasured(ctx context.Context, buffer *spill.Buffer, e index.Entry) (*source, xlog.Extent, error) {
	src, err := a.load(ctx, buffer, e, archive.Markers{})
	if err != nil {
		return nil, xlog.Extent{}, err
	}
	extent, err := xlog.Measure(src.Open())
	return src, extent, err
}

func (a *Archive) storedDigest(ctx context.Context, e index.Entry) (string, error) {
	if e.Packed {
		trailer, err := packfile.ReadTrailer(ctx, a.core, e.Pack())
		if err != nil {
			return "", orMoved(e, err)
		}
		return string(trailer.Digests[e.Pack().Number(e.Name)][:]), nil
	}
	stored, err := a.open(ctx, e)
	if err != nil {
		return "", err
	}
	defer stored.Close()
	digest := sha256.New()
	_, err = io.Copy(digest, stored)
	return string(digest.Sum(nil)), err
}
