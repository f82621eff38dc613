package backup

import (
	"context"
	"errors"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/backup/bundle"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
)

// Backup is a backup whose manifest can be read.
type Backup struct {
	Summary *manifest.Summary
	Root    *manifest.Root

	archive  *Archive
	keys     *keyring
	indexKey *bundle.Key
	table    []manifest.Part // once Files has read it
}

// Open reads the root of a backup's manifest.
func (a *Archive) Open(ctx context.Context, summary *manifest.Summary) (*Backup, error) {
	b := &Backup{Summary: summary, archive: a, keys: &keyring{archive: a, sealed: summary.Recipients != ""}}
	keys, err := b.keys.of(ctx, summary.ID)
	if err != nil {
		return nil, err
	}
	return b, b.readRoot(ctx, keys.index)
}

func (b *Backup) readRoot(ctx context.Context, indexKey *bundle.Key) error {
	b.indexKey = indexKey
	return b.readParts(ctx, []manifest.Part{b.Summary.Root}, func(_ int, encoded []byte) (err error) {
		b.Root, err = manifest.DecodeRoot(encoded)
		return err
	})
}

// readParts hands each part to decode, in order, once it has been checked.
func (b *Backup) readParts(ctx context.Context, parts []manifest.Part, decode func(i int, encoded []byte) error) error {
	refs := make([]manifest.Ref, len(parts))
	for i, part := range parts {
		refs[i] = part.Ref
	}
	pieces, err := b.archive.bundles.Read(ctx, refs...)
	if err != nil {
		return err
	}
	for i, part := range parts {
		encoded, err := b.indexKey.Unpack(pieces[part.Ref])
		if err == nil && manifest.HashOf(encoded) != part.Hash {
			err = errWrongHash
		}
		if err == nil {
			err = decode(i, encoded)
		}
		if err != nil {
			return b.archive.bundles.Damaged(part.Ref, err)
		}
	}
	return nil
}

var errWrongHash = errors.New("its content does not have its hash")

// Files returns the table of files, in the order of their paths.
func (b *Backup) Files(ctx context.Context) (files []*manifest.File, _ error) {
	err := b.readParts(ctx, []manifest.Part{b.Root.Table}, func(_ int, encoded []byte) (err error) {
		b.table, err = manifest.DecodeTable(encoded)
		return err
	})
	if err != nil {
		return nil, err
	}
	err = b.readParts(ctx, b.table, func(_ int, encoded []byte) (err error) {
		files, err = manifest.DecodeFiles(files, encoded)
		return err
	})
	return files, err
}

// chunksOf returns the chunks of each file, with the maps of the long ones read together.
func (b *Backup) chunksOf(ctx context.Context, files ...*manifest.File) ([][]manifest.Chunk, error) {
	chunks := make([][]manifest.Chunk, len(files))
	var maps []manifest.Part
	var owners []int
	for i, f := range files {
		if chunks[i] = f.Chunks; f.HasMap() {
			maps, owners = append(maps, f.Map), append(owners, i)
		}
	}
	return chunks, b.readParts(ctx, maps, func(i int, encoded []byte) (err error) {
		chunks[owners[i]], err = manifest.DecodeMap(encoded, files[owners[i]])
		return err
	})
}

// CheckPresent makes sure, by one listing, that the store has every bundle that a restore of a backup reads.
func (a *Archive) CheckPresent(ctx context.Context, summary *manifest.Summary) error {
	sizes, err := bundle.List(ctx, a.core.Store)
	if err != nil {
		return err
	}
	for b := range summary.Bundles.All() {
		if _, ok := sizes[b]; !ok {
			return a.bundles.Damaged(manifest.Ref{Bundle: b}, errors.New("the file is missing"))
		}
	}
	return nil
}

// IsDamage reports whether an error is a fault of what is stored, which another try would not mend.
func IsDamage(err error) bool {
	return errors.Is(err, bundle.ErrDamaged) || errors.Is(err, archive.ErrUnusable) && !seal.IsKeyError(err)
}
