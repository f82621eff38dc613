package wal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/pg/datadir"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/sys/spill"
	"github.com/pgcinch/pgcinch/internal/sys/workers"
	"github.com/pgcinch/pgcinch/internal/wal/index"
)

// This file gets the segments that Records reads, as a recovering server would get them from Fetch.

// replaySegment is a restored segment. Whoever takes it closes content.
type replaySegment struct {
	name    walfile.Name
	head    xlog.PageHeader
	content *spill.Buffer
	// fork is where the ancestry leaves the segment's timeline.
	fork walfile.LSN
	// isLast means that no WAL followed it when it was read.
	isLast bool
}

// segmentFeed hands out the segments of a span in order.
type segmentFeed struct {
	*Archive
	span    Span
	markers archive.Markers
	start   walfile.LSN // of the next segment

	// ahead has the segments from start on that are being restored. Each channel
	// gives one value: nil if that failed, which next then looks into.
	ahead  []chan *replaySegment
	cancel context.CancelFunc
	begin  func(walfile.Name) chan *replaySegment
}

func (a *Archive) newSegmentFeed(ctx context.Context, span Span) (*segmentFeed, error) {
	markers, err := a.core.ReadMarkers(ctx)
	if err != nil {
		return nil, err
	}
	f := &segmentFeed{span: span, markers: markers, start: span.From.SegmentStart(span.SegmentSize)}
	f.Archive = a.sharingCores(int(min(uint64(span.To-1-f.start)/uint64(span.SegmentSize)+1, archive.MaxParallel)))
	ctx, f.cancel = context.WithCancel(ctx)
	var turns workers.Turns
	f.begin = func(name walfile.Name) chan *replaySegment {
		result := make(chan *replaySegment, 1)
		wait, end := turns.Next()
		go func() {
			defer end()
			var s *replaySegment
			_ = workers.Catch(func() (err error) { // a lasting error comes again
				s, _, err = f.restoreStored(ctx, name, wait)
				return err
			})
			result <- s
		}()
		return result
	}
	return f, nil
}

// close stops the work ahead, and waits for it.
func (f *segmentFeed) close() {
	f.cancel()
	for _, result := range f.ahead {
		if s := <-result; s != nil {
			s.content.Close()
		}
	}
}

// next returns nil at the end of WAL.
func (f *segmentFeed) next(ctx context.Context) (*replaySegment, error) {
	start, size := f.start, f.span.SegmentSize
	for len(f.ahead) <= f.core.Coders() {
		at := start + walfile.LSN(int64(len(f.ahead))*size)
		if at >= f.span.To && at > start {
			break
		}
		f.ahead = append(f.ahead, f.begin(f.span.Ancestry.SegmentAt(at, size)))
	}
	s := <-f.ahead[0]
	if f.ahead, f.start = f.ahead[1:], start+walfile.LSN(size); s != nil {
		return s, nil
	}

	// Like the server, try the newest timeline first. Unlike it, take only what precedes the fork from an older one.
	fork := walfile.LSN(math.MaxUint64)
	for _, timeline := range slices.Backward(f.span.Ancestry) {
		if fork = min(fork, timeline.End); timeline.Begin.SegmentStart(size) > start || fork <= start {
			continue
		}
		s, err := f.await(ctx, walfile.SegmentAt(timeline.Timeline, start, size))
		if s != nil && fork < f.start {
			s.fork, s.isLast = fork, true
		}
		if s != nil || err != nil {
			return s, err
		}
	}
	return nil, nil
}

// await is find with the patience of a fetch for a gap that may be about to fill.
func (f *segmentFeed) await(ctx context.Context, name walfile.Name) (*replaySegment, error) {
	for began := time.Now(); ctx.Err() == nil; time.Sleep(gapPoll) {
		s, gap, err := f.find(ctx, name)
		if gap == nil {
			return s, err
		}
		if err := f.explain(ctx, gap); err != nil {
			return nil, err
		}
		if gap.expired || gap.age > gapWait || time.Since(began) > gapWait {
			return nil, fmt.Errorf("at %s: %w", name.Start(f.span.SegmentSize), gap)
		}
	}
	return nil, ctx.Err()
}

// find returns a segment, a gap or an error, or none of them if the WAL ends before the segment.
func (f *segmentFeed) find(ctx context.Context, name walfile.Name) (s *replaySegment, gap *gapError, err error) {
	err = untilSettled(func() (err error) {
		s, gap, err = f.look(ctx, name)
		return err
	})
	return s, gap, err
}

// fetcherOf returns a fetch for no server. Its dest keeps it from looking for a server's own copy.
func (f *segmentFeed) fetcherOf(name walfile.Name) *fetcher {
	return &fetcher{
		Archive: f.Archive, FetchOptions: FetchOptions{Spool: f.span.Spool},
		wanted: name, dest: name.Text, control: datadir.Control{SegmentSize: f.span.SegmentSize},
	}
}

// look reads the spool first, since a receiver moves segments from there to the store.
func (f *segmentFeed) look(ctx context.Context, name walfile.Name) (*replaySegment, *gapError, error) {
	spooled, spoolErr := f.fetcherOf(name).readSpools(ctx, f.markers)
	defer spooled.close()
	s, later, err := f.restoreStored(ctx, name, func() {})
	if s != nil {
		return s, nil, nil
	} else if err = cmp.Or(err, spoolErr); err != nil {
		return nil, nil, err
	}
	// An empty mount point is not the end of WAL.
	if _, err := f.requireArchive(ctx); err != nil && (!errors.Is(err, ErrMarkersLost) || f.span.Spool == "") {
		return nil, nil, err
	}
	if !spooled.whole {
		if gap, err := f.gapAt(ctx, name, later, spooled.later); gap != nil || err != nil {
			return nil, gap, err
		}
	}
	if !spooled.usable() {
		return nil, nil, nil
	}
	src, err := newSource(name, spooled.content.Content())
	if err != nil {
		return nil, nil, err
	}
	s = &replaySegment{name: name, head: src.head, content: spooled.content, fork: math.MaxUint64, isLast: !spooled.whole}
	spooled.content = nil
	return s, nil, nil
}

// gapAt is for a segment that the store lacks. It returns nil if nothing shows that the WAL goes on.
func (f *segmentFeed) gapAt(ctx context.Context, name walfile.Name, later *index.Entry, laterSpooled string) (gap *gapError, err error) {
	switch {
	case later != nil:
		stored, err := f.storedAt(ctx, *later)
		if err != nil {
			return nil, err
		}
		gap = &gapError{missing: name, evidence: later.Name.Text + " is there", age: time.Since(stored)}
	case laterSpooled != "":
		gap = &gapError{missing: name, evidence: "a receiver's spool has " + laterSpooled, age: ageless}
	default:
		if gap, err = f.laterFork(ctx, name); gap == nil || err != nil {
			return nil, err
		}
	}
	// It may have come while we looked at what follows it.
	if has, err := f.Has(ctx, name); has || err != nil {
		return nil, cmp.Or(err, errMoved)
	}
	return gap, nil
}

// laterFork looks for a timeline that leaves the segment's own in a later segment.
func (f *segmentFeed) laterFork(ctx context.Context, name walfile.Name) (*gapError, error) {
	gap, err := f.fetcherOf(name).findLaterFork(ctx)
	ancestry := f.span.Ancestry
	// The archive may lack the history files.
	if i := ancestry.Index(name.Timeline) + 1; gap == nil && i < len(ancestry) && ancestry.SegmentAt(name.Start(f.span.SegmentSize), f.span.SegmentSize) == name {
		gap = &gapError{missing: name, evidence: fmt.Sprintf("timeline %d goes on from %s", ancestry[i].Timeline, ancestry[i].Begin), age: ageless}
	}
	return gap, err
}

// evidenceAfter completes "although" if the WAL goes on after a segment, and is otherwise empty.
func (f *segmentFeed) evidenceAfter(ctx context.Context, name walfile.Name) (string, error) {
	s, gap, err := f.find(ctx, f.span.Ancestry.SegmentAt(name.Next(f.span.SegmentSize).Start(f.span.SegmentSize), f.span.SegmentSize))
	if s != nil {
		s.content.Close()
		return s.name.Text + " is there", nil
	}
	if gap == nil && err == nil {
		gap, err = f.laterFork(ctx, name)
	}
	if gap == nil || err != nil {
		return "", err
	}
	return gap.evidence, nil
}

// restoreOwn returns a segment of the store, or else the nearest later one of its timeline, if any.
// Before it reads a pack it calls inOrder, which waits for the earlier segments.
func (f *segmentFeed) restoreOwn(ctx context.Context, name walfile.Name, inOrder func()) (_ *replaySegment, later *index.Entry, err error) {
	var found index.Surroundings
	if found.Holdings, err = f.index.Glance(ctx, name); err == nil && len(found.Entries) == 0 {
		found, err = f.index.Search(ctx, name)
	}
	if len(found.Entries) > 0 && found.Entries[0].Packed {
		if f.span.NoPacks {
			return nil, nil, fmt.Errorf("%s is packed", name.Text)
		}
		inOrder()
	}
	switch {
	case err != nil:
		return nil, nil, err
	case len(found.Entries) > 1:
		if err := f.checkTwins(ctx, found.Entries[0], found.Entries[1:], f.markers); err != nil {
			return nil, nil, err
		}
	case len(found.Entries) == 0 && found.Unreadable != "":
		return nil, nil, f.unreadableForm(found.Unreadable)
	case len(found.Entries) == 0:
		return nil, found.Later, nil
	}
	s := &replaySegment{name: name, content: &spill.Buffer{}, fork: math.MaxUint64}
	if s.head, err = f.restoreEntry(ctx, untilDone{ctx.Err, s.content}, found.Entries[0], f.markers); err != nil {
		s.content.Close()
		return nil, nil, fmt.Errorf("at %s: %w", name.Start(f.span.SegmentSize), withAdvice(err, remedy(found.Entries[0])))
	}
	return s, nil, nil
}

// untilDone is a writer that ends the decoding once a context is done.
type untilDone struct {
	done func() error
	dst  io.Writer
}

func (w untilDone) Write(p []byte) (int, error) {
	if err := w.done(); err != nil {
		return 0, err
	}
	return w.dst.Write(p)
}
