package wal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/sys/workers"
	"github.com/pgcinch/pgcinch/internal/wal/index"
)

// census is what one listing shows of an archive. It takes a few bits for each segment.
type census struct {
	archive.Markers
	overview
	timelines  map[uint32]*timelineCensus
	files      int64
	forms      map[archive.Form]int64 // files by form
	unreadable []string               // in no form that we read
	backups    []storedEntry          // the .backup files
	packs      []storedPack
}

type storedEntry struct {
	index.Entry
	stored time.Time
	size   int64 // a pack's counts for its first segment
}

type storedPack struct {
	index.Pack
	size int64
}

// packCodec is what a census takes for the codec of a packed segment.
const packCodec archive.Codec = "pack"

type timelineCensus struct {
	segments          segmentSet
	first, last       uint64 // the places of the first and the last of them
	history           *storedEntry
	partials, backups int64
	storedBytes       int64
	oldest, newest    time.Time // when its WAL was stored
	newestWhole       time.Time // likewise, without the partial segments
}

// takeCensus also hands each entry to visit, if that is not nil.
func (a *Archive) takeCensus(ctx context.Context, visit func(storedEntry)) (*census, error) {
	return a.takeCensusWith(ctx, a.index.Objects(ctx), func(_ index.Entry, o storage.Object) (storage.Info, error) { return o.Stat() }, visit)
}

// takeCensusWith learns each entry's size and time from stat, which may leave them zero.
func (a *Archive) takeCensusWith(ctx context.Context, objects iter.Seq2[storage.Object, error],
	stat func(index.Entry, storage.Object) (storage.Info, error), visit func(storedEntry),
) (*census, error) {
	m, err := a.requireArchive(ctx)
	if err != nil {
		return nil, err
	}
	c := &census{Markers: m, timelines: map[uint32]*timelineCensus{}, forms: map[archive.Form]int64{}}
	for object, err := range objects {
		if err != nil {
			return nil, err
		}
		if p, ok := index.ParsePack(object.Name); ok {
			info, _ := object.Stat() // a failure is for those who read it to name
			c.countPack(storedPack{p, info.Size}, visit)
			continue
		}
		e, ok := index.Parse(object.Name)
		if !ok {
			if _, ok := index.Resembles(object.Name); ok {
				c.unreadable = append(c.unreadable, object.Name)
			} else if object.Folder {
				c.otherFolders = append(c.otherFolders, object.Name)
			}
			continue
		}
		// Any other failure leaves the entry counted, for those who read it to name.
		info, err := stat(e, object)
		if errors.Is(err, storage.ErrNotFound) {
			continue
		}
		c.count(storedEntry{e, info.Stored, info.Size}, visit)
	}
	slices.SortFunc(c.backups, func(a, b storedEntry) int { return strings.Compare(a.Name.Text, b.Name.Text) })
	c.backups = slices.CompactFunc(c.backups, func(a, b storedEntry) bool { return a.Name == b.Name })
	return c, nil
}

func (c *census) countPack(p storedPack, visit func(storedEntry)) {
	c.packs = append(c.packs, p)
	for e := range p.Entries() {
		c.count(storedEntry{e, p.Stored(e.Name), p.size}, visit)
		p.size = 0
	}
}

func (c *census) count(e storedEntry, visit func(storedEntry)) {
	if visit != nil {
		visit(e)
	}
	t := c.timelines[e.Name.Timeline]
	if t == nil {
		t = &timelineCensus{segments: segmentSet{}}
		c.timelines[e.Name.Timeline] = t
	}
	c.add(e.Entry)
	c.files++
	if e.Packed {
		c.forms[archive.Form{Codec: packCodec, Sealed: e.Sealed}]++
	} else {
		c.forms[e.Form]++
	}
	t.storedBytes += e.size
	switch kind := e.Name.Kind; {
	case kind == walfile.History:
		t.history = new(e)
		return
	case kind == walfile.Backup:
		t.backups++
		c.backups = append(c.backups, e)
		return
	case kind == walfile.Segment && !e.IsVariant():
		if len(t.segments) == 0 || e.Name.Place < t.first {
			t.first = e.Name.Place
		}
		t.segments.add(e.Name.Place)
		t.last, t.newestWhole = max(t.last, e.Name.Place), later(t.newestWhole, e.stored)
	default:
		t.partials++
	}
	t.oldest, t.newest = earlier(t.oldest, e.stored), later(t.newest, e.stored)
}

// has reports whether the census saw a whole segment.
func (c *census) has(name walfile.Name) bool {
	t := c.timelines[name.Timeline]
	return t != nil && t.segments.has(name.Place)
}

// earlier takes the zero time for none.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

const defaultSegmentSize = 16 << 20

// segmentSize asks the newest segment that tells it. It needs no private key.
func (a *Archive) segmentSize(ctx context.Context, c *census) (size int64, err error) {
	for _, e := range c.newest {
		if size, err = a.sizeOf(ctx, e); err == nil && xlog.IsSegmentSize(size) {
			return size, nil
		}
	}
	if len(c.newest) > 0 {
		err = fmt.Errorf("no segment tells its size: %w", cmp.Or(err, errors.New("their headers are damaged")))
	}
	return defaultSegmentSize, err
}

// guessSegmentSize is for a report, which is better made with PostgreSQL's default than not at all.
func (a *Archive) guessSegmentSize(ctx context.Context, c *census) int64 {
	size, err := a.segmentSize(ctx, c)
	if err != nil {
		a.core.Log.Warn("taking segments to have 16 MiB", "cause", err)
	}
	return size
}

func (a *Archive) sizeOf(ctx context.Context, e index.Entry) (int64, error) {
	if e.Packed {
		return e.Pack().SegmentSize, nil
	}
	head, err := a.readHeader(ctx, e)
	if !seal.IsKeyError(err) {
		return int64(head.SegmentSize), err
	}
	stored, err := a.open(ctx, e)
	if err != nil {
		return 0, err
	}
	defer stored.Close()
	return seal.ContentSize(stored)
}

// inParallel does work for each entry that selects takes, of which there are about
// total. It takes packed segments one by one, in order. After an error it starts no more.
func (a *Archive) inParallel(ctx context.Context, total int64, selects func(index.Entry) bool, work func(index.Entry) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(a.core.Parallel)
	var done atomic.Int64
	var turns workers.Turns
	a.config.Progress(0, total)
	for e, err := range a.index.Entries(ctx) {
		if err != nil || running.Err() != nil {
			return cmp.Or(group.Wait(), context.Cause(ctx), err)
		}
		if !selects(e) {
			continue
		}
		wait, end := turns.Next()
		group.Go(func() error {
			defer end()
			if e.Packed {
				wait()
			}
			err := work(e)
			n := done.Add(1)
			a.config.Progress(n, max(n, total))
			return err
		})
	}
	return group.Wait()
}

// Bounds of a wait for the upkeep lease.
const (
	upkeepWait = 10 * time.Minute
	upkeepPoll = time.Second
)

// withUpkeepLease runs work while no other process removes or moves WAL. A pack that is ready waits
// for any other holder. The others wait only for a pack, which holds the lease briefly and at no set time.
func (a *Archive) withUpkeepLease(ctx context.Context, purpose string, work func(context.Context) error) error {
	for began, waited := time.Now(), false; ; waited = true {
		err := a.core.WithLease(ctx, storage.Lease{Name: storage.Upkeep, Purpose: purpose}, work)
		holder, isKnown := errors.AsType[*storage.LockedError](err)
		mayBePack := isKnown && (holder.Purpose == packLease || holder.Purpose == "")
		if !errors.Is(err, storage.ErrLocked) || purpose != packLease && !mayBePack || time.Since(began) > upkeepWait {
			return err
		}
		if !waited {
			a.core.Log.Info("waiting for another command that moves WAL", "cause", err)
		}
		time.Sleep(upkeepPoll)
	}
}
