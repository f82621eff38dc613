package backup

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/pgcinch/pgcinch/internal/backup/bundle"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/compress/datafile"
	"github.com/pgcinch/pgcinch/internal/pg/page"
)

// This file decides how each chunk is stored.

const (
	// A restore reads and decodes every link of a chain. So a chain has at most longestChain of them,
	// and its differences code at most maxWork times the chunk's pages.
	longestChain = 8
	maxWork      = 2
	// maxShort bounds the memory spent on finding files with equal content, as each new database brings.
	maxShort = 1 << 16
)

func (w *Writer) storeChunk(f *fileInWork, i int, content []byte) (manifest.Chunk, error) {
	chunks, err := f.old()
	if err != nil {
		return manifest.Chunk{}, err
	}
	hash := manifest.HashOf(content)
	var old manifest.Chunk
	if i < len(chunks) {
		old = chunks[i]
	}
	if later, ok := w.previous.unfinished[chunkPlace{f.Path, i}]; ok && old.Hash != hash {
		old = later
	}
	if !w.previous.holdsChunk(old) {
		_ = w.tolerate(fmt.Errorf("the last backup of %s %w: a bundle or a key is missing, or cut short", f.Path, bundle.ErrDamaged))
		old = manifest.Chunk{}
	}
	if !w.previous.holds(old.PageHashes) {
		old.PageHashes = manifest.Ref{}
	}
	changed, earned := old.Hash != hash, uint32(0)
	if w.renewal.isSparse(old) {
		w.mu.Lock()
		_, isStored := w.short[hash]
		afresh := changed || isStored && len(f.chunks) == 1 || w.renewal.spend(old.Links[0].Length)
		waits := !afresh && w.renewal.postpone(f, i, content)
		if w.mu.Unlock(); waits {
			return old, nil
		} else if afresh {
			old = manifest.Chunk{}
		}
	}
	chunk, isShort := old, len(f.chunks) == 1
	if chunk.Hash != hash && isShort {
		w.mu.Lock()
		chunk = w.short[hash]
		w.mu.Unlock()
	}
	if chunk.Hash != hash {
		change := change{Writer: w, old: old, Chunk: datafile.Chunk{Data: content, FirstBlock: f.FirstBlock + uint32(i*manifest.ChunkSize/page.Size)}}
		if chunk, err = change.store(manifest.Progress{Path: f.Path, Index: uint32(i), Chunk: manifest.Chunk{Hash: hash}}); err != nil {
			return chunk, err
		}
		if changed {
			earned = chunk.Links[len(chunk.Links)-1].Length
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.renewal.credit += int64(earned)
	if isShort && len(w.short) < maxShort && !w.renewal.isSparse(chunk) {
		w.short[hash] = chunk
	}
	for _, link := range chunk.Links {
		w.used[link.Bundle] = true
	}
	return chunk, nil
}

// change is a chunk that has to be stored.
type change struct {
	*Writer
	datafile.Chunk
	old manifest.Chunk // with no links if there is nothing to build on

	// What is known of old: either its codings, or which pages are the same.
	codings codings
	same    []bool
}

// coding is a way to store a change: the links that it keeps of the old chain, and one more.
type coding struct {
	kept  []manifest.Link
	piece []byte
	pages int
}

func (c *change) store(done manifest.Progress) (manifest.Chunk, error) {
	var hashes, hashesPiece []byte
	if c.recipients != "" {
		hashes = c.hashPages()
		hashesPiece = c.keys.index.Seal(hashes)
	}
	if err := c.readOld(hashes); err != nil {
		if c.old = (manifest.Chunk{}); c.tolerate(err) != nil {
			return manifest.Chunk{}, err
		}
	}
	best, err := c.code()
	if err != nil {
		return manifest.Chunk{}, err
	}
	_, err = c.bundles.Add(func(refs []manifest.Ref) manifest.Progress {
		done.Chunk.Links = append(slices.Clip(best.kept), manifest.Link{Ref: refs[0], Pages: uint32(best.pages)})
		done.Chunk.PageHashes = refs[1]
		return done
	}, best.piece, hashesPiece)
	return done.Chunk, err
}

// code lets a fault in our own codec cost some bytes, and not the backup.
func (c *change) code() (best coding, err error) {
	codecErr := c.pool.with(func(w *worker) (err error) {
		best, err = c.choose(w)
		return err
	})
	if codecErr == nil {
		return best, nil
	}
	c.archive.core.Log.Warn("storing plain zstd, because the first attempt failed; no data is lost, but please report this", "cause", codecErr)
	err = c.pool.with(func(w *worker) error {
		best = coding{piece: c.keys.data.Seal(datafile.EncodePlain(nil, c.Data)), pages: c.pages()}
		return c.check(w, best.piece)
	})
	return best, err
}

const pageHashSize = 8

// hashPages uses a secret seed, so that no one who can write rows can make two pages hash alike.
func (c *change) hashPages() (hashes []byte) {
	seed := manifest.HashOf(c.keys.index[:])
	digest := xxhash.New()
	for p := range slices.Chunk(c.Data, page.Size) {
		digest.ResetWithSeed(binary.LittleEndian.Uint64(seed[:]))
		_, _ = digest.Write(p) // never fails
		hashes = binary.LittleEndian.AppendUint64(hashes, digest.Sum64())
	}
	return hashes
}

func (c *change) readOld(hashes []byte) (err error) {
	switch ref := c.old.PageHashes; {
	case len(c.old.Links) == 0:
	case c.canDecrypt:
		c.codings, err = readCodings(c.ctx, c.keyring, c.old.Links)
	case ref.Length == 0:
		c.old = manifest.Chunk{}
	default:
		pieces, err := c.archive.bundles.Read(c.ctx, ref)
		if err != nil {
			return err
		}
		old, err := c.keys.index.Open(pieces[ref])
		if err != nil {
			return c.archive.bundles.Damaged(ref, err)
		}
		c.same = samePages(hashes, old, pageHashSize)
	}
	return err
}

// samePages tells for each page of a whether b has the same at that place.
func samePages(a, b []byte, pageSize int) (same []bool) {
	for at := 0; at < len(a); at += pageSize {
		same = append(same, at < len(b) && bytes.Equal(a[at:min(at+pageSize, len(a))], b[at:min(at+pageSize, len(b))]))
	}
	return same
}

func countChanged(same []bool) (changed int) {
	for _, s := range same {
		if !s {
			changed++
		}
	}
	return changed
}

func (c *change) pages() int { return (len(c.Data) + page.Size - 1) / page.Size }

// choose prefers a difference from the last version. Where that would make the chain too long
// or too slow, it tries one from the whole version that starts the chain. The chunk starts afresh
// once its differences take as much room as it would.
func (c *change) choose(w *worker) (coding, error) {
	links := c.old.Links
	if len(links) > 0 && c.same == nil {
		if err := c.decodeOld(w); err != nil {
			if links = nil; c.tolerate(err) != nil {
				return coding{}, err
			}
		}
	}
	var difference coding
	var err error
	switch same := c.same; {
	case len(links) == 0:
	case same != nil && c.mayExtend(same):
		difference, err = c.encode(w, links, same, datafile.Previous{Same: same})
	case same == nil:
		if same = samePages(c.Data, w.previous, page.Size); !c.mayExtend(same) {
			w.previous, w.base, links = w.base, w.previous, links[:1]
			same = samePages(c.Data, w.previous, page.Size)
		}
		difference, err = c.encode(w, links, same, datafile.Previous{Data: w.previous})
	}
	if err != nil || difference.piece != nil && !c.isHeavy(difference) {
		return difference, err
	}
	return c.encode(w, nil, make([]bool, c.pages()), datafile.Previous{})
}

// decodeOld leaves the last version in w.previous, and the whole one that starts its chain in w.base.
func (c *change) decodeOld(w *worker) (err error) {
	if w.base, err = c.codings.decode(w, w.base[:0], c.old.Links[:1]); err != nil {
		return err
	}
	if w.previous, err = c.codings.decode(w, append(w.previous[:0], w.base...), c.old.Links[1:]); err != nil {
		return err
	}
	return c.codings.check(w.previous, c.old)
}

func (c *change) mayExtend(same []bool) bool {
	work := countChanged(same)
	for _, link := range c.old.Links[1:] {
		work += int(link.Pages)
	}
	return len(c.old.Links) < longestChain && work <= maxWork*len(same) && (c.same == nil || work < len(same))
}

// isHeavy estimates what a whole version would take from the one that starts the chain.
func (c *change) isHeavy(d coding) bool {
	differences := int64(len(d.piece))
	for _, link := range d.kept[1:] {
		differences += int64(link.Length)
	}
	whole := d.kept[0]
	if len(d.kept) < len(c.old.Links) { // each later one from the start would be larger still
		differences *= 2
	}
	return differences*int64(whole.Pages) >= int64(whole.Length)*int64(c.pages())
}

// encode codes the chunk, and makes sure that a restore would get it back. That overwrites w.previous.
func (c *change) encode(w *worker, kept []manifest.Link, same []bool, previous datafile.Previous) (_ coding, err error) {
	if w.coded, err = c.archive.encode(&w.coder, w.coded[:0], c.Chunk, previous); err != nil {
		return coding{}, err
	}
	piece := c.keys.data.Seal(bytes.Clone(w.coded))
	switch {
	case previous.Same != nil: // the last version is unknown, but for the pages that are the same
		w.previous = append(w.previous[:0], c.Data...)
		for i, s := range same {
			if !s {
				clear(w.previous[i*page.Size : min((i+1)*page.Size, len(c.Data))])
			}
		}
	case previous.Data == nil:
		w.previous = w.previous[:0]
	}
	return coding{kept, piece, countChanged(same)}, c.check(w, piece)
}

// check applies a piece to w.previous, as a restore would, and compares the result.
func (c *change) check(w *worker, piece []byte) error {
	coded, err := c.keys.data.Open(piece)
	if err == nil {
		w.previous, err = w.coder.Decode(w.previous, coded)
	}
	if err == nil && !bytes.Equal(w.previous, c.Data) {
		err = errors.New("a chunk does not decode to what was read")
	}
	return err
}
