package prefetch

import (
	"context"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/sys/workers"
)

// Work is what the process does that Detach has started. It returns when the cache is
// full, or at a segment that it cannot get.
func (r Recovery) Work(ctx context.Context, lock *os.File) error {
	if all, err := r.Cache.Find(); err == nil {
		k := &cursor{cache: r.shareOf(all), file: lock}
		if now, ok := k.current(); ok {
			k.position = now
			(&prefetcher{source: r.Source, cursor: k, detached: true}).run(ctx)
			return nil
		}
	}
	return errors.New("no fetch has asked for prefetching")
}

// prefetcher fills the window of a cursor, and follows it as it moves.
type prefetcher struct {
	source Source
	cursor *cursor
	// detached means that no fetch waits for it to end.
	detached bool
	failed   atomic.Bool
}

// run reports no failure. The fetch of that segment will.
func (p *prefetcher) run(ctx context.Context) {
	k := p.cursor
	copier, atOnce, err := p.source.Copier(ctx, max(k.window, 1))
	if err != nil {
		return
	}
	var copying errgroup.Group
	copying.SetLimit(atOnce)
	var turns workers.Turns
	inStream := new(bool) // for the last copy that was begun
	for segment := k.due; !p.failed.Load(); segment = segment.Next(k.segmentSize) {
		if !p.isWanted(segment) {
			if _ = copying.Wait(); !p.isWanted(segment) && (!*inStream || !p.awaitWanted(ctx, segment)) {
				break
			}
		}
		if !p.isDone(segment) {
			wait, end := turns.Next()
			ordered := new(bool)
			inStream = ordered
			copying.Go(func() error {
				defer end()
				inOrder := func(read func()) {
					*ordered, _ = true, k.cache.Touch(slowMark(segment)) // without it, a fetch only gives up sooner
					wait()
					read()
					end()
				}
				if p.copy(copier, segment, inOrder) != nil {
					p.failed.Store(true)
				}
				if *ordered {
					k.cache.Remove(slowMark(segment))
				}
				return nil
			})
		}
	}
	_ = copying.Wait()
}

// slowMark names an empty file that is in the cache while a segment of a stream is being copied.
func slowMark(segment walfile.Name) string { return "slow-" + segment.Text }

// awaitWanted reports whether the recovery has gone on, and made room for a segment.
func (p *prefetcher) awaitWanted(ctx context.Context, segment walfile.Name) bool {
	for began := time.Now(); p.detached && !p.failed.Load() && ctx.Err() == nil && time.Since(began) < longestIdle; time.Sleep(idlePoll) {
		if _, ok := p.cursor.current(); !ok || p.isWanted(segment) {
			return ok
		}
	}
	return false
}

func (p *prefetcher) isWanted(segment walfile.Name) bool {
	now, ok := p.cursor.current()
	return ok && segment.Start(now.segmentSize) < now.due.Start(now.segmentSize)+walfile.LSN(int64(now.window)*now.segmentSize)
}

// isDone looks at the cursor last, since a fetch moves on before it takes the copy.
func (p *prefetcher) isDone(segment walfile.Name) bool {
	if findCopy(p.cursor.cache, segment) != "" {
		return true
	}
	now, _ := p.cursor.current()
	return segment.Place < now.due.Place
}

var errUnwanted = errors.New("the file is too large for the cache, or no longer wanted")

func (p *prefetcher) copy(copier Copier, segment walfile.Name, inOrder func(read func())) error {
	// What cannot be compressed grows a little when it is stored.
	limit := p.cursor.segmentSize + p.cursor.segmentSize/64
	return p.cursor.cache.Put(func(dst io.Writer) (string, error) {
		crc := crc32.NewIEEE()
		label, err := copier(&boundedWriter{io.MultiWriter(dst, crc), limit}, segment, limit, inOrder)
		if err == nil && !p.isWanted(segment) {
			err = errUnwanted
		}
		return copyPrefix(segment) + checksum(crc.Sum32()) + label, err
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
