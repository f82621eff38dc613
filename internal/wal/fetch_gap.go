package wal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/wal/index"
)

// This file tells the end of WAL from a gap in it. To a server, both look like a missing file.

// ErrGap means that a file is missing although the WAL goes on after it.
var ErrGap = errors.New("a recovery that ended here would lose the commits after the gap")

// A backlog is stored out of order, so a young gap may be about to fill. A fetch waits gapWait
// for that. A standby asks again by itself, and is given standbyGrace.
const (
	gapWait      = 10 * time.Second
	gapPoll      = 100 * time.Millisecond
	standbyGrace = 2 * time.Minute
)

type gapError struct {
	missing walfile.Name
	// evidence completes "is missing, although".
	evidence string
	// age is how long the evidence has been there, if a parallel push may have left it.
	age     time.Duration
	mayFill bool
	expired bool
}

const ageless = time.Duration(math.MaxInt64)

func (g *gapError) Unwrap() error { return ErrGap }

func (g *gapError) Is(target error) bool { return g.expired && target == ErrExpired }

func (g *gapError) Error() string {
	if g.expired {
		return fmt.Sprintf("%s is missing from the archive, because %v: %v", g.missing.Text, ErrExpired, ErrGap)
	}
	return fmt.Sprintf("%s is missing from the archive, although %s: %v", g.missing.Text, g.evidence, ErrGap)
}

// checkForGap fails if telling the server that the wanted file is absent could cost commits.
func (f *fetcher) checkForGap(ctx context.Context, later *index.Entry, spooled *spooled) error {
	gap, err := f.findGap(ctx, later, spooled)
	if gap == nil || err != nil || f.serverHasFile() {
		return err
	}
	// It may have come while we looked at what follows it.
	if has, err := f.Has(ctx, f.wanted); has || err != nil {
		return cmp.Or(err, errMoved)
	}
	if err := f.explain(ctx, gap); err != nil {
		return err
	}
	waits := f.serverWaits(ctx)
	switch {
	case f.StopAtGap:
		f.core.Log.Warn("letting the recovery end at a gap, as asked", "missing", f.wanted.Text, "although", gap.evidence)
	case waits && gap.age < standbyGrace:
	case waits && f.serverCanStream(ctx):
		f.core.Log.Warn("the archive has a gap; the standby is left to stream that WAL, and if it is promoted first it loses the commits after the gap",
			"missing", f.wanted.Text, "although", gap.evidence)
	case gap.age >= gapWait && f.wanted.Kind == walfile.Segment && f.serverHasTarget(ctx):
		f.core.Log.Warn("the archive has a gap; the recovery fails unless its target lies before that", "missing", f.wanted.Text, "although", gap.evidence)
	default:
		gap.mayFill = gap.age < gapWait
		return gap
	}
	return nil
}

// findGap returns nil if nothing shows that the WAL goes on.
func (f *fetcher) findGap(ctx context.Context, later *index.Entry, spooled *spooled) (*gapError, error) {
	gap := &gapError{missing: f.wanted, age: ageless}
	switch isSegment := f.wanted.Kind == walfile.Segment; {
	case f.wanted.Kind == walfile.History:
		return f.findHiddenTimeline(ctx, later)
	case !isSegment:
		return nil, nil
	case later != nil:
		// Someone who asks by hand for what was pruned long ago is told no more than that it is absent.
		if f.server == "" {
			if inside, err := f.hasEarlier(ctx); !inside || err != nil {
				return nil, err
			}
		}
		gap.evidence = later.Name.Text + " is there"
		stored, err := f.storedAt(ctx, *later)
		gap.age = time.Since(stored)
		return gap, err
	case spooled.later != "" && f.server != "":
		gap.evidence = "a receiver's spool has " + spooled.later
		return gap, nil
	}
	return f.findLaterFork(ctx)
}

func (f *fetcher) hasEarlier(ctx context.Context) (bool, error) {
	for e, err := range f.index.Entries(ctx) {
		if n := e.Name; err != nil || n.Kind == walfile.Segment && n.Timeline <= f.wanted.Timeline && n.Place < f.wanted.Place {
			return err == nil, err
		}
	}
	return false, nil
}

// findHiddenTimeline is for a history file. The server counts upward to find the latest
// timeline, and stops at the first that is missing. It needs none of its own timeline or before.
func (f *fetcher) findHiddenTimeline(ctx context.Context, later *index.Entry) (*gapError, error) {
	if f.control.Timeline == 0 || f.wanted.Timeline <= f.control.Timeline {
		return nil, nil
	}
	evidence := walfile.HistoryOf(f.wanted.Timeline + 1)
	if later != nil {
		evidence = later.Name
	} else if has, err := f.Has(ctx, evidence); !has || err != nil {
		return nil, err
	}
	return &gapError{missing: f.wanted, evidence: evidence.Text + " is there", age: ageless}, nil
}

// findLaterFork is for what would be a timeline's last segments, which a later timeline may build on.
func (f *fetcher) findLaterFork(ctx context.Context) (*gapError, error) {
	size := f.control.SegmentSize
	for timeline := f.wanted.Timeline + 1; size > 0; timeline++ {
		found, err := f.index.Lookup(ctx, walfile.HistoryOf(timeline))
		if err != nil || len(found.Entries) == 0 {
			return nil, err
		}
		ancestry, err := f.readHistory(ctx, found.Entries[0])
		if err != nil {
			return nil, err
		}
		if i := ancestry.Index(f.wanted.Timeline); i >= 0 && ancestry[i].End.SegmentStart(size) > f.wanted.Start(size) {
			// The old primary may still be draining its backlog.
			info, err := f.core.Store.Stat(ctx, found.Entries[0].Object)
			evidence := fmt.Sprintf("timeline %d goes on from %s", ancestry[i+1].Timeline, ancestry[i].End)
			return &gapError{missing: f.wanted, evidence: evidence, age: time.Since(info.Stored)}, orMoved(found.Entries[0], err)
		}
	}
	return nil, nil
}

// serverHasFile reports whether pg_wal has the wanted file, and all of it.
func (f *fetcher) serverHasFile() bool {
	if f.server == "" {
		return false
	}
	own, file, err := openSource(f.server.Path("pg_wal/" + f.wanted.Text))
	if err != nil { // as for a recycled file that only has the name
		return false
	}
	defer file.Close()
	if f.wanted.Kind != walfile.Segment {
		return true
	}
	extent, err := xlog.Measure(own.Open())
	return err == nil && (extent.Ending == xlog.Whole || extent.Ending == xlog.Unknown)
}

// serverWaits reports whether the server is a standby that will ask again. It cannot see a promotion whose file the server has removed already.
func (f *fetcher) serverWaits(ctx context.Context) bool {
	if f.server == "" || !f.server.IsStandby() || f.server.IsPromoting() {
		return false
	}
	trigger, _ := f.server.Setting(ctx, "promote_trigger_file") // which PostgreSQL 16 has dropped
	if trigger != "" && !filepath.IsAbs(trigger) {
		trigger = f.server.Path(trigger)
	}
	_, err := os.Stat(trigger)
	return err != nil
}

// serverCanStream gives a standby the benefit of the doubt: it loses nothing while it waits.
func (f *fetcher) serverCanStream(ctx context.Context) bool {
	primary, err := f.server.Setting(ctx, "primary_conninfo")
	return err != nil || primary != ""
}

// serverHasTarget reports whether the server would fail, and not promote, at the end of WAL. It
// reads ahead of its replay, and so may ask for a segment that lies after the target.
func (f *fetcher) serverHasTarget(ctx context.Context) bool {
	return f.server != "" && f.server.Has("recovery.signal") && !f.server.IsStandby() &&
		slices.ContainsFunc([]string{"", "_time", "_lsn", "_name", "_xid"}, func(kind string) bool {
			target, _ := f.server.Setting(ctx, "recovery_target"+kind)
			return target != ""
		})
}
