package backup

import (
	"context"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"sync"

	"github.com/pgcinch/pgcinch/internal/archive/cache"
	"github.com/pgcinch/pgcinch/internal/archive/stream"
	"github.com/pgcinch/pgcinch/internal/backup/bundle"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/backup/source"
)

// This file copies a backup from another archive, and encrypts it anew.
//
// The backup keeps its ID, but a killed run's data key is lost to a host with no private key. So each try is a run of
// its own, with the next free ID. The keys under the backup's own ID only open its manifest, and are the same in each try.

// segmentBlocks is the usual length of a relation's file. Another only makes page checksums cost their bytes.
const segmentBlocks = 1 << 17

// RekeyFrom stores the content of another archive's backup under this one's public keys.
// The caller holds the lease of Exclusively, and then calls Publish with the summary.
func (a *Archive) RekeyFrom(ctx context.Context, from *Archive, summary *manifest.Summary, place cache.Place) (*manifest.Summary, error) {
	b, err := from.Open(ctx, summary)
	if err != nil {
		return nil, err
	}
	files, err := b.Files(ctx)
	if err != nil {
		return nil, err
	}
	control := []byte(b.Root.Control)
	indexKey, err := a.indexKeyOfCopies(control)
	if err != nil {
		return nil, err
	}
	w, err := a.Begin(ctx, Options{Cache: place, Control: func(context.Context) ([]byte, error) { return control, nil }, copyOf: summary.ID, indexKey: indexKey})
	if err != nil {
		return nil, err
	}
	defer w.Abandon()
	pool := newWorkerPool(from.threads())
	for _, f := range files {
		if err := w.Add(b.inputOf(ctx, f, pool)); err != nil {
			return nil, err
		}
	}
	facts, root := summary.Facts, *b.Root
	facts.BasedOn, facts.Files, facts.Bytes = 0, 0, 0
	rekeyed, err := w.Finish(facts, &root)
	if err != nil {
		return nil, err
	}
	rekeyed.ID = summary.ID
	// The derived key stands in for a data key, which no piece has. It ties the file to the recipients.
	err = a.storeKeys(ctx, summary.ID, runKeys{indexKey, w.keys.index})
	if errors.Is(err, stream.ErrDiffers) {
		err = a.core.Unusable(keyObject(summary.ID), errors.New("it is from an earlier copy under other keys; copy to a new archive"))
	}
	return rekeyed, err
}

// indexKeyOfCopies follows from the cluster's key, which opens the index key in any summary anyway.
func (a *Archive) indexKeyOfCopies(control []byte) (*bundle.Key, error) {
	secret, err := clusterKey(control)
	if err != nil {
		return nil, err
	}
	key, err := hkdf.Key(sha256.New, secret[:], nil, "pgcinch copied index key 1 "+a.core.Keys.Recipients(), len(secret))
	return (*bundle.Key)(key), err
}

// freeRunAfter returns the first ID after another that no run has used.
func (p *previous) freeRunAfter(id manifest.ID) manifest.ID {
	used := map[manifest.ID]bool{}
	for b := range p.bundles {
		used[b.Run] = true
	}
	id++
	for used[id] || p.keyed[id] {
		id++
	}
	return id
}

// inputOf reads a file of the backup, a chunk at a time.
func (b *Backup) inputOf(ctx context.Context, f *manifest.File, pool workerPool) Input {
	chunks := sync.OnceValues(func() ([][]manifest.Chunk, error) { return b.chunksOf(ctx, f) })
	in := Input{Path: f.Path, Kind: f.Kind, Size: f.Size, Read: func(content []byte, offset int64) error {
		all, err := chunks()
		if err != nil {
			return err
		}
		i := int(offset / manifest.ChunkSize)
		return b.readBatch(ctx, []Extent{{f, i, all[0][i]}}, pool, chunkBuffer(content))
	}}
	if number, ok := source.RelationSegment(f.Path); ok {
		in.FirstBlock = uint32(number * segmentBlocks)
	}
	return in
}

// chunkBuffer is the Destination of one extent.
type chunkBuffer []byte

func (c chunkBuffer) Has(Extent, []byte) bool { return false }

func (c chunkBuffer) Write(_ Extent, content []byte) error {
	copy(c, content)
	return nil
}
