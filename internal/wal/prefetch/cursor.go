package prefetch

import (
	"fmt"
	"os"
	"syscall"

	"github.com/pgcinch/pgcinch/internal/archive/cache"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
)

// maxBytes bounds what one recovery keeps in the cache.
const maxBytes = 256 << 20

// position is how far a recovery has come.
type position struct {
	due         walfile.Name // what it should ask for next
	segmentSize int64
	window      int // how many segments, from that one on, may be cached
}

const positionFormat = "cursor-%d-%d-%s"

func (p position) name() string {
	return fmt.Sprintf(positionFormat, p.segmentSize, p.window, p.due.Text)
}

func (p position) ahead(segments int) walfile.Name {
	name := p.due
	for range segments {
		name = name.Next(p.segmentSize)
	}
	return name
}

// A cursor is an empty file in the cache, whose name is a position. Fetches rename it
// as they go on. A prefetcher holds its lock, and stops when it is gone.
type cursor struct {
	position
	cache cache.Cache
	file  *os.File
}

func findCursor(c cache.Cache) (p position, info os.FileInfo, ok bool) {
	for _, name := range c.Names() {
		var due string
		if _, err := fmt.Sscanf(name, positionFormat, &p.segmentSize, &p.window, &due); err == nil && p.segmentSize > 0 {
			p.due, ok = walfile.ParseAnyCase(due)
			info, err = os.Lstat(c.Path(name))
			return p, info, ok && err == nil
		}
	}
	return p, nil, false
}

// newCursor empties the cache, and keeps the window within the room that it has.
func newCursor(c cache.Cache, due walfile.Name, segmentSize int64, count int) (*cursor, bool) {
	c.Empty()
	room := min(maxBytes, c.FreeBytes()/4)
	p := position{due, segmentSize, min(count, int(room/segmentSize))}
	if c.Touch(p.name()) != nil {
		return nil, false
	}
	return openCursor(c)
}

func openCursor(c cache.Cache) (*cursor, bool) {
	p, _, ok := findCursor(c)
	if !ok {
		return nil, false
	}
	file, err := os.OpenFile(c.Path(p.name()), os.O_RDWR, 0) // NFS locks only what can be written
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
	return k.cache.Rename(old, k.name())
}

// current returns where other processes have moved the cursor, unless they have removed it.
func (k *cursor) current() (position, bool) {
	for range 5 { // a listing can miss a file that is being renamed
		if p, info, ok := findCursor(k.cache); ok {
			own, err := k.file.Stat()
			return p, err == nil && os.SameFile(own, info)
		}
	}
	return position{}, false
}
