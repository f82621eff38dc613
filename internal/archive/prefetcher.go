package archive

import (
	"errors"
	"io"
	"os"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/sys/spill"
)

// Prefetch is the work of the process that Config.Detach starts for a fetch to
// dest. It returns when the cache is full, or at a segment that it cannot get.
func (a *Archive) Prefetch(dest string, lock *os.File) error {
	if c, err := a.findCache(); err == nil {
		k := &cursor{cache: c.shareFor(dest), file: lock}
		if now, ok := k.current(); ok {
			k.place = now
			a.newPrefetcher(k).run()
			return nil
		}
	}
	return errors.New("no fetch has asked for prefetching")
}

// prefetcher fills the window of a cursor, and follows it as it moves.
type prefetcher struct {
	archive *Archive
	cursor  *cursor
	ended   atomic.Bool
}

func (a *Archive) newPrefetcher(k *cursor) *prefetcher {
	return &prefetcher{archive: a.sharingCores(max(k.window, 1)), cursor: k}
}

// run reports no failure. The fetch of that segment will.
func (p *prefetcher) run() {
	a, k := p.archive, p.cursor
	m, err := a.readMarkers()
	if err != nil {
		return
	}
	atOnce := cap(a.coders)
	if a.store.Remote() {
		atOnce = a.config.Parallel
	}
	var copying errgroup.Group
	copying.SetLimit(atOnce)
	for e := k.due; !p.ended.Load(); e = e.next(k.segmentSize) {
		if !p.isWanted(e) {
			if _ = copying.Wait(); !p.isWanted(e) {
				break
			}
		}
		if !p.isDone(e) {
			copying.Go(func() error {
				if p.copy(e, m) != nil {
					p.ended.Store(true)
				}
				return nil
			})
		}
	}
	_ = copying.Wait()
}

func (p *prefetcher) isWanted(e entry) bool {
	now, ok := p.cursor.current()
	return ok && e.name.Start(now.segmentSize) < now.due.name.Start(now.segmentSize)+walfile.LSN(int64(now.window)*now.segmentSize)
}

// isDone looks at the cursor last, since a fetch moves on before it takes the copy.
func (p *prefetcher) isDone(e entry) bool {
	if findCopy(p.cursor.cache, e) != "" {
		return true
	}
	now, _ := p.cursor.current()
	return e.name.Place < now.due.name.Place
}

var errUnwanted = errors.New("the file is too large for the cache, or no longer wanted")

func (p *prefetcher) copy(e entry, m markers) error {
	a, k := p.archive, p.cursor
	object, err := a.store.Get(e.object)
	if err != nil {
		return err
	}
	defer object.Close()
	// What cannot be compressed grows a little when it is stored.
	most := k.segmentSize + k.segmentSize/64
	stored := io.LimitReader(object, most)
	if a.store.Remote() && !e.sealed { // a coder is not to wait for the network
		var download spill.Buffer
		defer download.Close()
		if _, err := io.Copy(&download, stored); err != nil {
			return err
		}
		stored = download.Content()
	}
	return k.cache.put(func(dst io.Writer) (string, error) {
		label, err := a.writeCopy(&boundedWriter{dst, most}, e, stored, m)
		if err == nil && !p.isWanted(e) {
			err = errUnwanted
		}
		return copyPrefix(e) + label, err
	})
}

type boundedWriter struct {
	dst  io.Writer
	room int64
}

func (w *boundedWriter) Write(p []byte) (int, error) {
	if w.room -= int64(len(p)); w.room < 0 {
		return 0, errUnwanted
	}
	return w.dst.Write(p)
}
