package backup

import (
	"bytes"
	"context"
	"slices"

	"github.com/pgcinch/pgcinch/internal/backup/manifest"
)

// Expire deletes only whole bundles, and a few live pieces would keep one that is mostly dead for ever.
// So a backup stores such pieces afresh. For those that have not changed it spends no more than it
// stores anyway, so a backup of an unchanged cluster stays small.

const (
	// A bundle is worth leaving if that frees at least minDead bytes, and costs at most costPerDead times as many.
	minDead     = 4 << 10
	costPerDead = 2
	// maxWaiting bounds the content that waits in memory for the backup to show how much it may spend.
	maxWaiting = 32 << 20
)

// renewal is a Writer's work on sparse bundles. Writer.mu guards all but sparse.
type renewal struct {
	sparse map[manifest.Bundle]bool
	// credit is the bytes stored for changes, less those spent on what has not changed.
	credit       int64
	waiting      []waitingChunk
	waitingBytes int
}

type waitingChunk struct {
	file    *fileInWork
	index   int
	content []byte
}

// findSparse weighs each bundle that the last backup uses.
func (w *Writer) findSparse(ctx context.Context) error {
	b := w.previous.backup
	if b == nil {
		return nil
	}
	live, cost := map[manifest.Bundle]int64{}, map[manifest.Bundle]int64{}
	count := func(ref manifest.Ref, anew uint32) {
		live[ref.Bundle] += int64(ref.Length)
		cost[ref.Bundle] += int64(anew)
	}
	for _, part := range append(b.table, b.Root.Table) {
		count(part.Ref, part.Length)
	}
	var files []*manifest.File
	short := map[manifest.Hash]bool{} // equal files share their pieces
	for _, f := range w.previous.files {
		if count(f.Map.Ref, f.Map.Length); len(f.Chunks) == 1 {
			if short[f.Chunks[0].Hash] {
				continue
			}
			short[f.Chunks[0].Hash] = true
		}
		files = append(files, f)
	}
	for group := range slices.Chunk(files, mapsAtOnce) {
		chunks, err := b.chunksOf(ctx, group...)
		if err != nil {
			return w.tolerate(err)
		}
		for _, chunk := range slices.Concat(chunks...) {
			count(chunk.PageHashes, chunk.PageHashes.Length)
			for _, link := range chunk.Links {
				count(link.Ref, chunk.Links[0].Length)
			}
		}
	}
	w.renewal.sparse = map[manifest.Bundle]bool{}
	for bundle := range live {
		if dead := w.previous.bundles[bundle] - live[bundle]; dead >= minDead && cost[bundle] <= costPerDead*dead {
			w.renewal.sparse[bundle] = true
		}
	}
	return nil
}

func (r *renewal) isSparse(c manifest.Chunk) bool {
	return slices.ContainsFunc(c.Links, func(link manifest.Link) bool { return r.sparse[link.Bundle] })
}

func (r *renewal) spend(bytes uint32) bool {
	if r.credit < int64(bytes) {
		return false
	}
	r.credit -= int64(bytes)
	return true
}

// renews reports whether a part of the manifest is to be stored afresh.
func (r *renewal) renews(part manifest.Part) bool {
	return r.sparse[part.Bundle] && r.spend(part.Length)
}

// postpone keeps a chunk, and its file, unfinished until storeWaiting, if there is room.
func (r *renewal) postpone(f *fileInWork, i int, content []byte) bool {
	if r.waitingBytes+len(content) > maxWaiting {
		return false
	}
	r.waiting, r.waitingBytes = append(r.waiting, waitingChunk{f, i, bytes.Clone(content)}), r.waitingBytes+len(content)
	f.left.Add(1)
	return true
}

// storeWaiting needs that no chunk is in work.
func (w *Writer) storeWaiting() error {
	waiting := w.renewal.waiting
	w.renewal.waiting, w.renewal.waitingBytes = nil, maxWaiting
	for _, c := range waiting {
		w.chunks.Go(func() (err error) {
			if c.file.chunks[c.index], err = w.storeChunk(c.file, c.index, c.content); err != nil || c.file.left.Add(-1) > 0 {
				return err
			}
			return w.finishFile(c.file)
		})
	}
	return w.Wait()
}
