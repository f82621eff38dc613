package pack

import (
	"encoding/binary"
	"io"

	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// A state file is a stateHead, the pages at their offsets, and then their keys. It is no
// format: only a cache. Whatever is wrong with it makes a frame fail its check or its
// digest, and the Reader then starts over.
type stateHead struct {
	Offset   int64 // 0 while the file is in use
	Check    uint32
	Pages    uint32
	NameSize uint8
	Name     [maxName]byte
}

const keySize = 5 * 4

func (r *Reader) hasStateFile() bool { return r.history.pages.file != nil && !r.history.pages.ownFile }

// forgetState keeps the next Reader from trying a state whose pages are being changed.
func (r *Reader) forgetState() error {
	if !r.hasStateFile() {
		return nil
	}
	return binary.Write(io.NewOffsetWriter(r.history.pages.file, 0), le, stateHead{})
}

// resume starts where the state file says, or else at the start of the pack.
func (r *Reader) resume() {
	var h stateHead
	ps := &r.history.pages
	usable := r.hasStateFile() && binary.Read(io.NewSectionReader(ps.file, 0, pageOffset(0)), le, &h) == nil && h.Offset > 0 && h.Pages <= maxPages
	if r.restart(); !usable {
		return
	}
	keys := make([]byte, h.Pages*keySize)
	if _, err := ps.file.ReadAt(keys, pageOffset(int32(h.Pages))); err != nil {
		return
	}
	for number := range int32(h.Pages) {
		word := func(i int32) uint32 { return le.Uint32(keys[number*keySize+4*i:]) }
		ps.numbers[pageKey{xlog.Relation{word(0), word(1), word(2)}, word(3), word(4)}] = number
	}
	r.position, r.resumed = position{offset: h.Offset, check: h.Check, name: string(h.Name[:h.NameSize])}, true
}

// isBetweenSegments reports whether the position and the pages are fit to go on from.
func (r *Reader) isBetweenSegments() bool { return r.started && r.err == nil && !r.inside }

func (r *Reader) saveState() error {
	if !r.hasStateFile() || !r.isBetweenSegments() {
		return nil
	}
	ps := &r.history.pages
	for i := range ps.cells {
		ps.flush(&ps.cells[i])
	}
	if ps.err != nil {
		return ps.err
	}
	h := stateHead{Offset: r.offset, Check: r.check, Pages: uint32(len(ps.numbers)), NameSize: uint8(len(r.name))}
	copy(h.Name[:], r.name)
	keys := make([]byte, h.Pages*keySize)
	for key, number := range ps.numbers {
		if uint32(number) >= h.Pages {
			return nil // the keys that were read had one twice
		}
		for i, word := range [...]uint32{key.relation[0], key.relation[1], key.relation[2], key.fork, key.block} {
			le.PutUint32(keys[int(number)*keySize+4*i:], word)
		}
	}
	if _, err := ps.file.WriteAt(keys, pageOffset(int32(h.Pages))); err != nil {
		return err
	}
	return binary.Write(io.NewOffsetWriter(ps.file, 0), le, h)
}
