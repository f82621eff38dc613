package archive

import (
	"fmt"
	"os"
	"syscall"

	"github.com/cespare/xxhash/v2"

	"github.com/pgcinch/pgcinch/internal/sys/durable"
)

// maxPrefetchBytes bounds what one recovery keeps in the cache.
const maxPrefetchBytes = 256 << 20

// shareFor returns what is prefetched for one destination folder, so that recoveries leave each other alone.
func (c cache) shareFor(dest string) cache {
	folder, _ := durable.RealPath(durable.Parent(dest)) // if it is missing, the fetch fails anyway
	return c.share(fmt.Sprintf("fetched-%016x-", xxhash.Sum64String(folder)))
}

// place is how far a recovery has come.
type place struct {
	due         entry // what it should ask for next
	segmentSize int64
	window      int // how many segments, from that one on, may be cached
}

const placeFormat = "cursor-%d-%d-%s"

func (p place) name() string { return fmt.Sprintf(placeFormat, p.segmentSize, p.window, p.due.object) }

func (p place) ahead(segments int) entry {
	e := p.due
	for range segments {
		e = e.next(p.segmentSize)
	}
	return e
}

// A cursor is an empty file in the cache, whose name is a place. Fetches rename it
// as they go on. A prefetcher holds its lock, and stops when it is gone.
type cursor struct {
	place
	cache cache
	file  *os.File
}

func findCursor(c cache) (p place, info os.FileInfo, ok bool) {
	for _, name := range c.names() {
		var object string
		if _, err := fmt.Sscanf(name, placeFormat, &p.segmentSize, &p.window, &object); err == nil && p.segmentSize > 0 {
			p.due, ok = parseEntry(object)
			info, err = os.Lstat(c.path(name))
			return p, info, ok && err == nil
		}
	}
	return p, nil, false
}

func newCursor(c cache, p place) (*cursor, bool) {
	if c.touch(p.name()) != nil {
		return nil, false
	}
	return openCursor(c)
}

func openCursor(c cache) (*cursor, bool) {
	p, _, ok := findCursor(c)
	if !ok {
		return nil, false
	}
	file, err := os.OpenFile(c.path(p.name()), os.O_RDWR, 0) // NFS locks only what can be written
	return &cursor{p, c, file}, err == nil
}

// close leaves the lock to any process that has inherited the file.
func (k *cursor) close() { _ = k.file.Close() }

// tryLock fails while a prefetcher runs.
func (k *cursor) tryLock() bool {
	return syscall.Flock(int(k.file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil
}

func (k *cursor) advance() error {
	old := k.name()
	k.due = k.ahead(1)
	return k.cache.disk.Rename(k.cache.path(old), k.cache.path(k.name()))
}

// current returns where other processes have moved the cursor, unless they have removed it.
func (k *cursor) current() (place, bool) {
	for range maxRounds { // a listing can miss a file that is being renamed
		if p, info, ok := findCursor(k.cache); ok {
			own, err := k.file.Stat()
			return p, err == nil && os.SameFile(own, info)
		}
	}
	return place{}, false
}
