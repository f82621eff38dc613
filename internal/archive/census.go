package archive

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/store"
)

// census is what one listing shows of an archive. It takes a few bits for each segment.
type census struct {
	markers
	timelines map[uint32]*timelineCensus
	files     int64
	forms     map[string]int64 // files by codec
	strangers []string         // in no form that we read
	samples   []entry          // a few segments, to learn their size from
}

type timelineCensus struct {
	segments          segmentSet
	history           *entry
	partials, backups int64
	storedBytes       int64
	oldest, newest    time.Time // when its WAL was stored
}

const maxSamples = 16

// takeCensus also hands each entry to visit, if that is not nil.
func (a *Archive) takeCensus(visit func(entry, store.Info)) (*census, error) {
	m, err := a.requireArchive()
	if err != nil {
		return nil, err
	}
	c := &census{markers: m, timelines: map[uint32]*timelineCensus{}, forms: map[string]int64{}}
	for object, err := range a.store.List() {
		if err != nil {
			return nil, err
		}
		e, ok := parseEntry(object.Name)
		if !ok {
			if _, ok := resembles(object.Name); ok {
				c.strangers = append(c.strangers, object.Name)
			}
			continue
		}
		// Any other failure leaves the entry counted, for those who read it to name.
		info, err := object.Stat()
		if errors.Is(err, store.ErrAbsent) {
			continue
		}
		c.add(e, info)
		if visit != nil {
			visit(e, info)
		}
	}
	return c, nil
}

func (c *census) add(e entry, info store.Info) {
	t := c.timelines[e.name.Timeline]
	if t == nil {
		t = &timelineCensus{segments: segmentSet{}}
		c.timelines[e.name.Timeline] = t
	}
	c.files++
	t.storedBytes += info.Size
	form := string(e.codec)
	if e.sealed {
		form += "+age"
	}
	c.forms[form]++
	switch e.name.Kind {
	case walfile.Segment:
		t.segments.add(e.name.Place)
	case walfile.Partial, walfile.Received:
		t.partials++
	case walfile.History:
		t.history = new(e)
	case walfile.Backup:
		t.backups++
	}
	if !e.name.HoldsWAL() {
		return
	}
	if len(c.samples) < maxSamples {
		c.samples = append(c.samples, e)
	}
	if !info.Stored.IsZero() {
		t.oldest, t.newest = earlier(t.oldest, info.Stored), later(t.newest, info.Stored)
	}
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

// segmentSize reads the size from the first sample that tells it. If there is
// none it returns PostgreSQL's default.
func (a *Archive) segmentSize(c *census) int64 {
	var err error
	for _, e := range c.samples {
		var size int64
		if size, err = a.sizeOf(e); err == nil && xlog.IsSegmentSize(size) {
			return size
		}
	}
	if len(c.samples) > 0 {
		a.config.Log.Warn("no segment tells its size; taking it to be 16 MiB", "cause", err)
	}
	return 16 << 20
}

// sizeOf decodes as little as it can, which sets the memory that a listing needs.
func (a *Archive) sizeOf(e entry) (int64, error) {
	frugal, start := *a, &witness{dst: enough{}}
	frugal.config.Threads = 1
	_, err := frugal.sharingCores(1).restoreEntry(start, e, markers{})
	if head, ok := xlog.ParsePageHeader(start.head); ok && head.IsLong() {
		return int64(head.SegmentSize), nil
	} else if !seal.IsKeyError(err) {
		return 0, fmt.Errorf("%s shows no segment's first page: %w", e.object, err)
	}
	stored, err := a.store.Get(e.object)
	if err != nil {
		return 0, err
	}
	defer stored.Close()
	return seal.ContentSize(stored)
}

// enough is a writer that ends the decoding.
type enough struct{}

func (enough) Write([]byte) (int, error) { return 0, io.ErrShortWrite }

// inParallel does work for each entry that selects takes, of which there are about
// total. After an error it starts no more.
func (a *Archive) inParallel(total int64, selects func(entry) bool, work func(entry) error) error {
	var (
		group  errgroup.Group
		failed atomic.Bool
		done   atomic.Int64
	)
	group.SetLimit(a.config.Parallel)
	a.config.Progress(0, total)
	for e, err := range a.entries() {
		if err != nil || failed.Load() {
			return errors.Join(err, group.Wait())
		}
		if !selects(e) {
			continue
		}
		group.Go(func() error {
			err := work(e)
			failed.CompareAndSwap(false, err != nil)
			n := done.Add(1)
			a.config.Progress(n, max(n, total))
			return err
		})
	}
	return group.Wait()
}
