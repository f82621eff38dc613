package backup

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/backup/bundle"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/sys/spill"
)

// This file serves those who look for faults, and so go on after the first.

// Stock is the bundles and keys that a store has.
type Stock struct {
	Bundles bundle.Sizes
	keys    map[string]bool
}

// Stock lists them. It needs no private key.
func (a *Archive) Stock(ctx context.Context) (_ *Stock, err error) {
	s := &Stock{keys: map[string]bool{}}
	for object, err := range a.core.Store.List(ctx, keyFolder, "") {
		if err != nil {
			return nil, err
		}
		s.keys[object.Name] = true
	}
	s.Bundles, err = bundle.List(ctx, a.core.Store)
	return s, err
}

// Lacks returns an object that a backup needs, and that is missing or plainly cut short. It is empty if there is none.
func (s *Stock) Lacks(summary *manifest.Summary) (object string) {
	if !s.Bundles.Holds(summary.Root.Ref) {
		return bundle.Object(summary.Root.Bundle)
	}
	for b := range summary.Bundles.All() {
		if s.Bundles[b] == 0 {
			return bundle.Object(b)
		}
		if summary.Recipients != "" && !s.keys[keyObject(b.Run)] {
			return keyObject(b.Run)
		}
	}
	return ""
}

// SetDamaged records whether a backup is damaged, for those who do not read its data.
func (a *Archive) SetDamaged(ctx context.Context, id manifest.ID, damaged bool) error {
	if damaged {
		return a.core.WriteMarker(ctx, markOf(id, damagedSuffix), "")
	}
	return a.core.Store.Remove(ctx, markOf(id, damagedSuffix))
}

// EndsCheck reports whether an error would only repeat for every other object.
func EndsCheck(err error) bool {
	return errors.Is(err, seal.ErrNoIdentity) || errors.Is(err, storage.ErrUnreachable) || errors.Is(err, spill.ErrNoRoom) || errors.Is(err, context.Canceled)
}

// Extents yields the chunks of files. For a file whose map cannot be read, it yields an Extent with only File, and the error.
func (b *Backup) Extents(ctx context.Context, files []*manifest.File) iter.Seq2[Extent, error] {
	return func(yield func(Extent, error) bool) {
		// A file's chunks come together, so the failure leaves none half done.
		done, failed := map[*manifest.File]bool{}, false
		for e, err := range b.extents(ctx, files) {
			if failed = err != nil; failed {
				break
			}
			if done[e.File] = true; !yield(e, nil) {
				return
			}
		}
		for i := 0; failed && i < len(files); i++ {
			if done[files[i]] {
				continue
			}
			for e, err := range b.extents(ctx, files[i:i+1]) {
				if e.File = files[i]; !yield(e, err) {
					return
				}
			}
		}
	}
}

// Check decodes extents as Read does, and tells result of each whether that worked. Many goroutines call it.
func (b *Backup) Check(ctx context.Context, extents iter.Seq[Extent], result func(Extent, error)) error {
	pool := newWorkerPool(b.archive.threads())
	batches, running := errgroup.WithContext(ctx)
	batches.SetLimit(batchesAhead)
	var batch []Extent
	var stored int
	start := func() {
		full := batch
		batches.Go(func() error { return b.checkBatch(running, full, pool, result) })
		batch, stored = nil, 0
	}
	for e := range extents {
		if running.Err() != nil {
			break
		}
		for _, link := range e.Chunk.Links {
			stored += int(link.Length)
		}
		if batch = append(batch, e); stored >= batchStored || len(batch) >= batchChunks {
			start()
		}
	}
	start()
	return cmp.Or(batches.Wait(), context.Cause(ctx))
}

// checkBatch halves what is left of a batch that fails, until it has the chunks that are at fault.
func (b *Backup) checkBatch(ctx context.Context, batch []Extent, pool workerPool, result func(Extent, error)) error {
	dst := &checkedExtents{result: result}
	err := b.readBatch(ctx, batch, pool, dst)
	switch {
	case err == nil || EndsCheck(err) || ctx.Err() != nil:
		return err
	case len(batch) == 1:
		result(batch[0], err)
		return nil
	}
	rest := slices.DeleteFunc(batch, func(e Extent) bool { return dst.Has(e, nil) })
	for half := range slices.Chunk(rest, max((len(rest)+1)/2, 1)) {
		if err := b.checkBatch(ctx, half, pool, result); err != nil {
			return err
		}
	}
	return nil
}

// checkedExtents is a Destination that keeps no content.
type checkedExtents struct {
	result func(Extent, error)
	passed sync.Map // of extentPlace
}

type extentPlace struct {
	file  *manifest.File
	index int
}

func (c *checkedExtents) Has(e Extent, _ []byte) bool {
	_, has := c.passed.Load(extentPlace{e.File, e.Index})
	return has
}

func (c *checkedExtents) Write(e Extent, _ []byte) error {
	c.passed.Store(extentPlace{e.File, e.Index}, true)
	c.result(e, nil)
	return nil
}
