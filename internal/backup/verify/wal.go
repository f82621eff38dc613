package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/backup"
	"github.com/pgcinch/pgcinch/internal/backup/status"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/wal"
	"github.com/pgcinch/pgcinch/internal/wal/index"
)

// blockSegments is how many segments are replayed, remembered and shared out as one.
const blockSegments = 32

// block is a part of a span. Each but the last reaches a page into the next, which proves that the two join.
type block struct {
	wal.Span
	// end is where its own segments do. A last block must have records up to needed.
	end, needed walfile.LSN
	isLast      bool
}

func (b block) key() key {
	return keyFor("block %s %s %s %s", b.Ancestry.SegmentAt(b.To-1, b.SegmentSize).Text, b.From, b.To, b.needed)
}

func blocksOf(spans []status.Span, segmentSize int64) (blocks []block) {
	for _, s := range spans {
		last := s.ToLSN.SegmentStart(segmentSize) // a standby's backup holds the rest itself
		for from := s.Start; from < last; {
			b := block{Span: wal.Span{Ancestry: s.Path, SegmentSize: segmentSize, From: from, Spool: wal.NoSpool}}
			b.end = min(last, from.SegmentStart(blockSegments*segmentSize)+walfile.LSN(blockSegments*segmentSize))
			if b.To, b.isLast = b.end+xlog.PageSize, b.end == last; b.isLast {
				b.To, b.needed = last, s.Needed
			}
			blocks, from = append(blocks, b), b.end
		}
	}
	return blocks
}

// checkWAL replays the spans, checks the other files one by one, and strikes from the outline what a recovery cannot pass.
func (v *verifier) checkWAL(ctx context.Context) error {
	if _, err := v.replaySpans(ctx, false); err != nil {
		return err
	}
	// That leaves the files outside the spans, and those of the blocks that failed.
	var read []walfile.Name
	outcome, err := v.wal.VerifySome(ctx, func(name walfile.Name) bool {
		start, k := name.Start(v.WAL.SegmentSize), keyFor("segment %s", name.Text)
		if slices.ContainsFunc(v.covered[name.Timeline], func(h wal.Held) bool { return h.Begin <= start && start < h.End }) {
			return false
		}
		if !v.isSuspect(start) && (v.ledger.trusts(k) || !v.ledger.isDue(k)) {
			v.Complete = false
			return false
		}
		read = append(read, name)
		return true
	})
	if err != nil {
		return err
	}
	for _, name := range read {
		v.ledger.pass(keyFor("segment %s", name.Text), time.Now().Unix())
	}
	v.WALFiles, v.Warnings = v.WALFiles+outcome.Files, append(v.Warnings, outcome.Warnings...)
	for _, p := range outcome.Problems {
		v.Problem(BadWAL, "%s %s", p.File, p.Cause)
		if e, ok := index.Parse(p.File); ok && e.Name.Kind == walfile.Segment && !e.IsVariant() {
			v.WAL.Strike(e.Name)
			v.ledger.fail(keyFor("segment %s", e.Name.Text))
		}
	}
	for struck := true; struck && err == nil; {
		struck, err = v.replaySpans(ctx, true)
	}
	return err
}

func (v *verifier) isSuspect(start walfile.LSN) bool {
	return slices.ContainsFunc(v.suspect, func(b block) bool { return b.From.SegmentStart(b.SegmentSize) <= start && start < b.To })
}

// replaySpans replays the blocks that have not passed. Once the files have been checked, a block
// that fails has sound files with bad records; it then strikes the segment at fault, and returns.
func (v *verifier) replaySpans(ctx context.Context, filesChecked bool) (struck bool, _ error) {
	size := v.WAL.SegmentSize
	blocks := blocksOf(status.Assess(v.WAL, v.Listed, v.Faults).Spans, size)
	for i, b := range blocks {
		k := b.key()
		if v.replayed[k] {
			continue
		}
		v.Progress(int64(i)*blockSegments*size, int64(len(blocks))*blockSegments*size)
		// Striking a segment cuts new blocks beside it, which must not fall out of the share.
		if !v.isSuspect((b.end - 1).SegmentStart(size)) && !v.isSuspect(b.From) && (v.ledger.trusts(k) || !v.ledger.isDue(k)) {
			v.Complete = false
			v.cover(b)
			continue
		}
		switch stop, err := v.replay(ctx, b, filesChecked); {
		case err == nil:
			if segments := v.cover(b); !filesChecked {
				v.WALFiles += segments
			}
			v.ledger.pass(k, time.Now().Unix())
		case backup.EndsCheck(err):
			return false, err
		case !filesChecked:
			v.ledger.fail(k)
			v.suspect = append(v.suspect, b)
		case errors.Is(err, wal.ErrUnknownWAL):
			v.Warn("the records are not checked: %v", err)
			v.cover(b)
		default:
			name := b.Ancestry.SegmentAt(min(stop, b.To-1), size)
			v.WAL.Strike(name)
			expired, listErr := v.wal.Expired(ctx)
			if _, isGap := wal.MissingSegment(err); !isGap || !expired.Has(name) { // or else it went during this run
				v.Problem(BadWAL, "%s stops a recovery: %v", name.Text, err)
			}
			return true, listErr
		}
	}
	return false, nil
}

// cover notes that a block's segments need no other check, and returns how many of them are new.
func (v *verifier) cover(b block) (segments int64) {
	v.replayed[b.key()] = true
	for at := b.From.SegmentStart(b.SegmentSize); at < b.end; at += walfile.LSN(b.SegmentSize) {
		timeline, next := b.Ancestry.SegmentAt(at, b.SegmentSize).Timeline, at+walfile.LSN(b.SegmentSize)
		switch held := v.covered[timeline]; {
		case slices.ContainsFunc(held, func(h wal.Held) bool { return h.Begin <= at && at < h.End }):
			continue
		case len(held) > 0 && held[len(held)-1].End == at:
			held[len(held)-1].End = next
		default:
			v.covered[timeline] = append(held, wal.Held{Begin: at, End: next})
		}
		segments++
	}
	return segments
}

// replay reads a block's records as restore does, and returns where it stopped.
func (v *verifier) replay(ctx context.Context, b block, filesChecked bool) (stop walfile.LSN, _ error) {
	stop = b.From
	for record, err := range v.wal.Records(ctx, b.Span) {
		switch missing, isGap := wal.MissingSegment(err); {
		case b.isLast && (isGap && missing.Start(b.SegmentSize) >= b.To || filesChecked && errors.Is(err, archive.ErrUnusable)):
			// The last record goes on in a segment that is not the span's.
		case isGap:
			return missing.Start(b.SegmentSize), err
		case err != nil:
			return stop, err
		case record.SetsMinimalLevel():
			return walfile.LSN(record.LSN), fmt.Errorf("from %s on the server ran with wal_level = minimal", walfile.LSN(record.LSN))
		default:
			stop = walfile.LSN(record.End)
		}
	}
	if stop < b.needed {
		return stop, fmt.Errorf("its records end at %s, although a backup goes on to %s", stop, b.needed)
	}
	return stop, nil
}
