// Package prefetch keeps the segments ready that a recovery will ask for next.
//
// Nothing here can fail a fetch. When the cache does not serve, the archive is asked, and has the last word.
package prefetch

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/pgcinch/pgcinch/internal/archive/cache"
	"github.com/pgcinch/pgcinch/internal/pg/datadir"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
)

const (
	// longestWait is how long a fetch waits for a prefetcher.
	longestWait  = 10 * time.Second
	pollInterval = time.Millisecond
	// longestIdle is how long a prefetcher that has a place to lose waits for the next fetch.
	longestIdle = time.Minute
	idlePoll    = 10 * time.Millisecond
)

// Source is the archive, as prefetching sees it.
type Source interface {
	// Has reports whether a segment is surely there.
	Has(ctx context.Context, name walfile.Name) bool
	// Copier prepares to copy about so many segments, and says how many to copy at once.
	Copier(ctx context.Context, segments int) (_ Copier, atOnce int, _ error)
}

// A Copier writes the copy of a segment, reading at most limit stored bytes. It returns a
// label that can stand in a file's name, and that comes back with the copy.
//
// If the segment is part of a stream that is costly to enter, it reads that through inOrder, which
// calls read after the earlier segments have been read. Fetches then wait for this segment however
// long it takes, and the prefetcher stays for the next.
type Copier func(dst io.Writer, name walfile.Name, limit int64, inOrder func(read func())) (label string, err error)

// Recovery is a row of fetches into one folder.
type Recovery struct {
	Source Source
	Cache  cache.Place
	// Dir is where the fetched files go.
	Dir string
	// Detach, if set, starts a process that inherits lock and calls Work with it.
	// Otherwise a fetch does that work itself, before it returns.
	Detach func(lock *os.File) error
}

// Take offers the copy of a segment to use, if there is one, and reports whether use has accepted it.
func (r Recovery) Take(wanted walfile.Name, use func(Copy) error) bool {
	all, err := r.Cache.Find()
	if err != nil {
		return false
	}
	c := r.shareOf(all)
	if wanted.Kind == walfile.History {
		c.Empty() // a recovery begins and ends with such a question, and must not inherit from an earlier one
	}
	k, ok := openCursor(c)
	if !ok {
		return false
	}
	defer k.close()
	if k.due != wanted {
		return false
	}
	if name := k.await(); name == "" || k.advance() != nil || takeCopy(c, wanted, name, use) != nil {
		return false
	}
	// Half of the window is replayed while the prefetcher starts.
	if findCopy(c, k.ahead(k.window/2)) == "" && k.tryLock() {
		r.detach(k)
	}
	return true
}

// await is findCopy for the segment that is due, once no prefetcher is at work on it.
func (k *cursor) await() string {
	for deadline := time.Now().Add(longestWait); ; time.Sleep(pollInterval) {
		if name := findCopy(k.cache, k.due); name != "" {
			return name
		}
		if k.tryLock() || time.Now().After(deadline) && !k.cache.Has(slowMark(k.due)) {
			return findCopy(k.cache, k.due) // it may have come just before the prefetcher ended
		}
	}
}

// Start begins afresh on the count segments that follow one which came from the archive.
//
// Unless eager is set, it waits for a second fetch in order. A single one, or those of
// pg_rewind, which goes backwards, would pay for segments that nobody wants.
func (r Recovery) Start(ctx context.Context, after walfile.Name, segmentSize int64, count int, eager bool) error {
	all, err := r.Cache.Open(r.Dir)
	if err != nil {
		return err
	}
	c := r.shareOf(all)
	last, _, ok := findCursor(c)
	inOrder := ok && last.due == after
	k, ok := newCursor(c, after.Next(segmentSize), segmentSize, count)
	if !ok {
		return nil
	}
	defer k.close()
	// A standby at the end of the archive should not pay for a process.
	if (eager || inOrder) && k.window > 0 && r.Source.Has(ctx, k.due) && k.tryLock() && !r.detach(k) {
		ctx, cancel := context.WithTimeout(ctx, longestWait)
		defer cancel()
		(&prefetcher{source: r.Source, cursor: k}).run(ctx)
	}
	return nil
}

// StartAt begins afresh on count segments, from one that is wanted now. It reports whether a process of its own does that.
func (r Recovery) StartAt(wanted walfile.Name, segmentSize int64, count int) bool {
	all, err := r.Cache.Open(r.Dir)
	if err != nil {
		return false
	}
	k, ok := newCursor(r.shareOf(all), wanted, segmentSize, count)
	if !ok {
		return false
	}
	defer k.close()
	return k.window > 0 && k.tryLock() && r.detach(k)
}

// detach reports whether a process of its own now prefetches for a locked cursor.
// A postmaster that is process 1 would adopt it, and take its being killed for a crash.
func (r Recovery) detach(k *cursor) bool {
	if dataDir, ok := datadir.Above(r.Dir); ok && dataDir.Postmaster() == 1 {
		return false
	}
	return r.Detach != nil && r.Detach(k.file) == nil
}

// shareOf keeps recoveries into different folders apart.
func (r Recovery) shareOf(all cache.Cache) cache.Cache {
	folder, _ := durable.RealPath(r.Dir) // if it is missing, the fetch fails anyway
	return all.Share(fmt.Sprintf("fetched-%016x-", xxhash.Sum64String(folder)))
}
