package archive

import (
	"bytes"
	"os"
	"path/filepath"
	"time"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
)

// This file is a fetch's side of prefetching: it takes what a prefetcher has left
// in the cache, and sees to it that one runs. Nothing here can fail a fetch. When
// the cache does not serve, the archive is asked, and has the last word.

const (
	// prefetchWait is how long a fetch waits for a prefetcher.
	prefetchWait = 10 * time.Second
	prefetchPoll = time.Millisecond
)

// fetchPrefetched reports whether the cache could serve a fetch.
func (a *Archive) fetchPrefetched(wanted walfile.Name, dest string) bool {
	if a.config.Prefetch == 0 {
		return false
	}
	all, err := a.findCache()
	if err != nil {
		return false
	}
	c := all.shareFor(dest)
	if wanted.Kind == walfile.History {
		c.empty() // a recovery begins and ends with such a question, and must not inherit from an earlier one
	}
	k, ok := openCursor(c)
	if !ok {
		return false
	}
	defer k.close()
	e := k.due
	if e.name != wanted {
		return false
	}
	if name := k.await(); name == "" || k.advance() != nil || !a.takeCopy(c, e, name, dest) {
		return false
	}
	// Half of the window is replayed while the prefetcher starts.
	if findCopy(c, k.ahead(k.window/2)) == "" && k.tryLock() {
		a.detach(k, dest)
	}
	return true
}

// await is findCopy for the segment that is due, once no prefetcher is at work on it.
func (k *cursor) await() string {
	for deadline := time.Now().Add(prefetchWait); ; time.Sleep(prefetchPoll) {
		if name := findCopy(k.cache, k.due); name != "" {
			return name
		}
		if k.tryLock() || time.Now().After(deadline) {
			return findCopy(k.cache, k.due) // it may have come just before the prefetcher ended
		}
	}
}

// prefetch starts afresh on the segments that follow an entry, in the same form.
//
// Unless it was asked for, it waits for a second fetch in order. A single one, or
// those of pg_rewind, which goes backwards, would pay for segments that nobody wants.
func (a *Archive) prefetch(after entry, segmentSize int64, dest string) {
	count, asked := a.config.Prefetch, a.config.Prefetch != AutoPrefetch
	if !asked {
		count = usualPrefetch
	}
	savesWork := a.store.Remote() || !after.sealed && after.codec != None
	if count == 0 || after.name.Kind != walfile.Segment || !asked && !savesWork {
		return
	}
	all, err := a.openCache(durable.Parent(dest))
	if err != nil {
		if asked || a.store.Remote() {
			a.config.Log.Warn("nothing is prefetched", "cause", err)
		}
		return
	}
	c := all.shareFor(dest)
	last, _, ok := findCursor(c)
	inOrder := ok && last.due.name == after.name
	c.empty()
	room := min(maxPrefetchBytes, c.freeBytes()/4)
	k, ok := newCursor(c, place{after.next(segmentSize), segmentSize, min(count, int(room/segmentSize))})
	if !ok {
		return
	}
	defer k.close()
	// A standby at the end of the archive should pay for one request only.
	if (asked || inOrder) && k.window > 0 && a.holds(k.due) && k.tryLock() && !a.detach(k, dest) {
		a.prefetchWhileWaiting(k)
	}
}

// detach reports whether a process of its own now prefetches for a locked cursor.
// A postmaster that is process 1 would adopt it, and take its being killed for a crash.
func (a *Archive) detach(k *cursor, dest string) bool {
	if dataDir, ok := dataDirOf(durable.Parent(dest)); ok {
		if pid, _ := os.ReadFile(filepath.Join(dataDir, "postmaster.pid")); bytes.HasPrefix(pid, []byte("1\n")) {
			return false
		}
	}
	return a.config.Detach != nil && a.config.Detach(k.file) == nil
}

func (a *Archive) prefetchWhileWaiting(k *cursor) {
	p, done := a.newPrefetcher(k), make(chan struct{})
	go func() {
		defer close(done)
		p.run()
	}()
	select {
	case <-done:
	case <-time.After(prefetchWait):
		p.ended.Store(true)
	}
}
