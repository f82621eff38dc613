package wal

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/wal/index"
	"github.com/pgcinch/pgcinch/internal/wal/packfile"
)

// verifier is one run of Verify.
type verifier struct {
	*Archive
	outcome *Outcome
	m       *Map
	twice   map[walfile.Name]bool // stored in two forms, or one of the few files that are not segments
}

// Verify restores every file as a fetch would, and looks for whatever a recovery would
// need and not find. An error means that it could not finish.
func (a *Archive) Verify(ctx context.Context) (*Outcome, error) {
	return a.verify(ctx, func(walfile.Name) bool { return true }, true)
}

// VerifySome is Verify for a caller that checks the backups, and much of the WAL, itself. Of the segments that
// are stored once, it restores only those that selects takes. One goroutine calls that.
func (a *Archive) VerifySome(ctx context.Context, selects func(walfile.Name) bool) (*Outcome, error) {
	return a.verify(ctx, selects, false)
}

func (a *Archive) verify(ctx context.Context, selects func(walfile.Name) bool, withLabelled bool) (*Outcome, error) {
	v := verifier{Archive: a.sharingCores(a.core.Parallel), twice: map[walfile.Name]bool{}}
	seen, unchecked := map[uint32]segmentSet{}, 0
	c, err := a.takeCensus(ctx, func(e storedEntry) {
		if e.Form == (archive.Form{Codec: archive.None}) && e.Name.HoldsWAL() {
			unchecked++
		}
		if e.Name.Kind != walfile.Segment || seen[e.Name.Timeline].has(e.Name.Place) {
			v.twice[e.Name] = true
			return
		}
		if seen[e.Name.Timeline] == nil {
			seen[e.Name.Timeline] = segmentSet{}
		}
		seen[e.Name.Timeline].add(e.Name.Place)
	})
	if err != nil {
		return nil, err
	}
	if !withLabelled {
		c.backups = nil
	}
	if v.m, err = a.readMap(ctx, c, a.guessSegmentSize(ctx, c)); err != nil {
		return nil, err
	}
	v.outcome = a.newOutcome(c)
	err = v.inParallel(ctx, c.files, func(e index.Entry) bool { return v.twice[e.Name] || selects(e.Name) }, func(e index.Entry) error {
		err := v.checkEntry(ctx, e)
		if v.isLost(ctx, e, err) {
			return v.outcome.note(a, e.Name.Text, fmt.Errorf("is lost, because %w", err))
		}
		return v.outcome.note(a, e.Object, err)
	})
	for i := 0; i < len(c.packs) && err == nil; i++ {
		err = v.checkPackEnd(ctx, c.packs[i].Pack, withLabelled)
	}
	if err != nil {
		return nil, err
	}
	if unchecked > 0 {
		v.outcome.warn("%d segments have no suffix; unless they are compressed they carry no checksum, and a fetch cannot notice damage to them", unchecked)
	}
	if below := a.index.WALBelow(ctx, c.otherFolders); len(below) > 0 {
		v.outcome.warn("no recovery finds the WAL in %s; move what that folder holds to the top of the archive", a.paths(below))
	}
	err = cmp.Or(a.findGaps(ctx, v.m, v.outcome), v.checkTimelines(ctx), v.checkBackups(ctx))
	v.outcome.sort()
	return v.outcome, err
}

// CutPacks returns the packs whose ends are damaged, as after a copy that was interrupted. It reads little, and needs no key.
func (a *Archive) CutPacks(ctx context.Context, m *Map) ([]Problem, error) {
	var outcome Outcome
	var requests errgroup.Group
	requests.SetLimit(a.core.Parallel)
	for _, p := range m.packs {
		requests.Go(func() error {
			if _, err := packfile.ReadTrailer(ctx, a.core, p.Pack); !errors.Is(err, storage.ErrCold) {
				return outcome.note(a, p.Object(), orMoved(p.Entry(p.First), err))
			}
			return nil
		})
	}
	err := requests.Wait()
	outcome.sort()
	return outcome.Problems, err
}

// checkPackEnd is for the last bytes of a pack, which no fetch reads. With whole, it reads all for the checksum's sake.
func (v verifier) checkPackEnd(ctx context.Context, p index.Pack, whole bool) (err error) {
	if whole {
		_, err = v.checkPackSums(ctx, p)
	} else {
		_, err = packfile.ReadTrailer(ctx, v.core, p)
	}
	if err == nil {
		return nil
	}
	return v.outcome.note(v.Archive, p.Object(), orMoved(p.Entry(p.First), err))
}

// isLost reports whether an entry's error costs a packed segment, of which a fetch finds no other copy.
func (v verifier) isLost(ctx context.Context, e index.Entry, err error) bool {
	if !e.Packed || !isDamage(err) {
		return false
	}
	found, _ := v.index.Lookup(ctx, e.Name)
	return len(found.Entries) == 0 || found.Entries[0] == e
}

func (v verifier) checkEntry(ctx context.Context, e index.Entry) error {
	if e.Name.Kind == walfile.History {
		if _, err := v.readHistory(ctx, e); err != nil {
			return err
		}
	} else if err := v.checkRecords(ctx, e); err != nil {
		return err
	}
	if !v.twice[e.Name] || e.IsVariant() {
		return nil
	}
	// A twin that is damaged is named for that in its own turn.
	found, err := v.index.Search(ctx, e.Name)
	if err != nil || len(found.Entries) < 2 {
		return err
	}
	return v.checkTwins(ctx, e, found.Entries, v.m.Markers)
}

// checkRecords restores a file, and makes sure that a recovery would get through it to the segment that follows.
func (v verifier) checkRecords(ctx context.Context, e index.Entry) error {
	if e.Name.Kind != walfile.Segment || e.IsVariant() || !v.m.has(e.Name.Next(v.m.SegmentSize)) {
		_, err := v.restoreEntry(ctx, io.Discard, e, v.m.Markers)
		return err
	}
	extent, err := v.measure(ctx, e, v.m.Markers)
	if err == nil && extent.Records > 0 && extent.Size > xlog.PageSize && (extent.Ending == xlog.Unfinished || extent.Ending == xlog.Damaged) {
		err = fmt.Errorf("has no sound record after byte %d, so a recovery ends there although more segments follow; put a good copy in its place", extent.Size)
		if e.Packed {
			return v.core.Unusable(e.Object, fmt.Errorf("%s %w, once the archive is unpacked", e.Name.Text, err))
		}
	}
	return err
}

// measure restores a segment, and follows its records meanwhile.
func (a *Archive) measure(ctx context.Context, e index.Entry, m archive.Markers) (extent xlog.Extent, _ error) {
	reader, writer := io.Pipe()
	var measuring sync.WaitGroup
	measuring.Go(func() {
		extent, _ = xlog.Measure(bufio.NewReaderSize(reader, 256<<10)) // what cuts it short fails the restore too
		_, _ = io.Copy(io.Discard, reader)
	})
	_, err := a.restoreEntry(ctx, writer, e, m)
	_ = writer.Close() // never fails
	measuring.Wait()
	return extent, err
}
