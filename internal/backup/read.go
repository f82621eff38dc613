package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/pgcinch/pgcinch/internal/backup/bundle"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/compress/datafile"
	"github.com/pgcinch/pgcinch/internal/sys/workers"
)

// Extent is a chunk and its place.
type Extent struct {
	File  *manifest.File
	Index int
	Chunk manifest.Chunk
}

// Offset is where it begins in its file.
func (e Extent) Offset() int64 { return int64(e.Index) * manifest.ChunkSize }

// Length is in bytes.
func (e Extent) Length() int { return e.File.ChunkLength(e.Index) }

// A Destination takes the content of a backup. Many goroutines call it at once.
type Destination interface {
	// Has reports whether an extent is there already. It may use buffer, which has the extent's length.
	Has(e Extent, buffer []byte) bool
	// Write is given an extent that has been checked against its hash. It must not keep content.
	Write(e Extent, content []byte) error
}

// Chunks are fetched in batches, since those of neighbouring files lie side by side in the bundles.
const (
	batchStored  = 4 << 20
	batchContent = 128 << 20
	batchChunks  = 2048
	batchesAhead = 8
	// mapsAtOnce is how many long files have their maps in memory.
	mapsAtOnce = 64
)

// worker is what one core needs to code chunks.
type worker struct {
	coder datafile.Coder
	// Buffers, each for one version of a chunk, and for a coding.
	previous, base, coded []byte
}

type workerPool chan *worker

func newWorkerPool(size int) workerPool {
	pool := make(workerPool, size)
	for range size {
		pool <- &worker{}
	}
	return pool
}

// with waits for a worker. After a failure or a panic, nothing of its state is trusted again.
func (p workerPool) with(work func(*worker) error) error {
	w := <-p
	err := workers.Catch(func() error { return work(w) })
	if err != nil {
		w = &worker{}
	}
	p <- w
	return err
}

// Read gives dst the content of files, in no order.
func (b *Backup) Read(ctx context.Context, files []*manifest.File, dst Destination) error {
	pool := newWorkerPool(b.archive.threads())
	batches, ctx := errgroup.WithContext(ctx)
	batches.SetLimit(batchesAhead)
	var batch []Extent
	var stored, content int
	start := func() {
		full := batch
		batches.Go(func() error { return b.readBatch(ctx, full, pool, dst) })
		batch, stored, content = nil, 0, 0
	}
	for e, err := range b.extents(ctx, files) {
		if err = cmp.Or(context.Cause(ctx), err); err != nil {
			return cmp.Or(batches.Wait(), err)
		}
		for _, link := range e.Chunk.Links {
			stored += int(link.Length)
		}
		batch, content = append(batch, e), content+e.Length()
		if stored >= batchStored || content >= batchContent || len(batch) >= batchChunks {
			start()
		}
	}
	start()
	return batches.Wait()
}

// Fetched returns how many stored bytes of backups have been read.
func (a *Archive) Fetched() int64 { return a.bundles.Fetched() }

// extents yields the chunks of files in about the order in which they were stored.
func (b *Backup) extents(ctx context.Context, files []*manifest.File) iter.Seq2[Extent, error] {
	var short, long []*manifest.File
	for _, f := range files {
		if f.HasMap() {
			long = append(long, f)
		} else if f.Size > 0 {
			short = append(short, f)
		}
	}
	slices.SortFunc(short, func(a, b *manifest.File) int {
		return bundle.Compare(a.Chunks[0].Links[0].Ref, b.Chunks[0].Links[0].Ref)
	})
	return func(yield func(Extent, error) bool) {
		for _, group := range slices.AppendSeq([][]*manifest.File{short}, slices.Chunk(long, mapsAtOnce)) {
			chunks, err := b.chunksOf(ctx, group...)
			if err != nil {
				yield(Extent{}, err)
				return
			}
			for i, f := range group {
				for index, chunk := range chunks[i] {
					if !yield(Extent{f, index, chunk}, nil) {
						return
					}
				}
			}
		}
	}
}

func (b *Backup) readBatch(ctx context.Context, batch []Extent, pool workerPool, dst Destination) error {
	there := make([]bool, len(batch))
	err := eachOnAWorker(ctx, pool, len(batch), func(w *worker, i int) error {
		w.previous = slices.Grow(w.previous[:0], batch[i].Length())
		there[i] = dst.Has(batch[i], w.previous[:batch[i].Length()])
		return nil
	})
	if err != nil {
		return err
	}
	var wanted []Extent
	var links []manifest.Link
	for i, e := range batch {
		if !there[i] {
			wanted, links = append(wanted, e), append(links, e.Chunk.Links...)
		}
	}
	codings, err := readCodings(ctx, b.keys, links)
	if err != nil {
		return err
	}
	return eachOnAWorker(ctx, pool, len(wanted), func(w *worker, i int) (err error) {
		e := wanted[i]
		if w.previous, err = codings.decode(w, w.previous[:0], e.Chunk.Links); err == nil {
			err = codings.check(w.previous, e.Chunk)
		}
		if err == nil && len(w.previous) != e.Length() {
			err = codings.reader.Damaged(e.Chunk.Links[0].Ref, errors.New("it has the wrong length"))
		}
		if err != nil {
			return fmt.Errorf("%s, from byte %d: %w", e.File.Path, e.Offset(), err)
		}
		return dst.Write(e, w.previous)
	})
}

// eachOnAWorker runs tasks 0 to n-1 on all workers, until one fails.
func eachOnAWorker(ctx context.Context, pool workerPool, n int, task func(w *worker, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range min(cap(pool), n) {
		group.Go(func() error {
			return pool.with(func(w *worker) error {
				for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
					if err := cmp.Or(context.Cause(ctx), task(w, i)); err != nil {
						return err
					}
				}
				return nil
			})
		})
	}
	return group.Wait()
}

// codings are the pieces of some chunks, decrypted.
type codings struct {
	reader *bundle.Reader
	pieces map[manifest.Ref][]byte
}

func readCodings(ctx context.Context, keys *keyring, links []manifest.Link) (c codings, err error) {
	refs, runs := make([]manifest.Ref, len(links)), map[manifest.ID]bool{}
	var early sync.WaitGroup // the keys come beside the pieces
	for i, link := range links {
		if refs[i] = link.Ref; keys.sealed && !runs[link.Run] {
			runs[link.Run] = true
			early.Go(func() { _, _ = keys.of(ctx, link.Run) })
		}
	}
	c.reader = keys.archive.bundles
	c.pieces, err = c.reader.Read(ctx, refs...)
	if early.Wait(); err != nil || !keys.sealed {
		return c, err
	}
	for ref, piece := range c.pieces {
		key, err := keys.of(ctx, ref.Run)
		if err != nil {
			return c, err
		}
		if c.pieces[ref], err = key.data.Open(piece); err != nil {
			return c, c.reader.Damaged(ref, err)
		}
	}
	return c, nil
}

// decode applies links to a version of a chunk, in place. Before the first link of a chain, that is empty.
func (c codings) decode(w *worker, version []byte, links []manifest.Link) (_ []byte, err error) {
	for _, link := range links {
		if version, err = w.coder.Decode(version, c.pieces[link.Ref]); err != nil {
			return version, c.reader.Damaged(link.Ref, err)
		}
	}
	return version, nil
}

// check names the first bundle of a chain. Any of the others may be the damaged one.
func (c codings) check(content []byte, chunk manifest.Chunk) error {
	if manifest.HashOf(content) == chunk.Hash {
		return nil
	}
	cause := errWrongHash
	for _, link := range chunk.Links[1:] {
		cause = fmt.Errorf("%w, or else the fault is in %s", cause, link.Bundle)
	}
	return c.reader.Damaged(chunk.Links[0].Ref, cause)
}
