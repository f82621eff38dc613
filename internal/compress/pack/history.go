package pack

import (
	"crypto/subtle"

	"github.com/pgcinch/pgcinch/internal/compress/datafile"
	"github.com/pgcinch/pgcinch/internal/compress/replay"
	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// history is the walmodel.History of a pack. Only its pages outlast a frame.
type history struct {
	pages    pages
	series   datafile.Series
	replayer replay.Replayer
	work     int64 // that the images so far cost a Reader, in the unit of MaxWAL

	predicted *replay.Page
	image     replay.Page
	oldTuple  []byte
}

// A stamp is a page's LSN and checksum. An image's is coded as its XOR with the predicted one.
type stamp [page.ChecksumAt + 2]byte

// takeStamp returns the stamp of a page, and leaves zeros.
func takeStamp(p *replay.Page) stamp {
	s := stamp(p[:])
	clear(p[:len(s)])
	return s
}

func (s stamp) toggle(p *replay.Page) { subtle.XORBytes(p[:], p[:len(s)], s[:]) }

func (h *history) Predict(r *xlog.Record, i int) bool {
	change := replay.Change{Record: r, Block: i}
	if tid, ok := replay.OldTID(r); ok && i == 0 {
		h.oldTuple = append(h.oldTuple[:0], h.tuple(r.Blocks[0].Relation, tid)...)
		change.Old = h.oldTuple
	}
	h.work += imageWork(r, i)
	if h.predicted = h.pages.find(keyOf(&r.Blocks[i])); h.predicted != nil {
		h.replayer.Apply(h.predicted, &change)
	}
	return h.predicted != nil
}

// fill makes a page of an image, with zeros in its hole. It reports whether cutting the
// page's free space out of it, or nothing if the block has no hole, gives the image again.
func fill(p *replay.Page, b *xlog.Block, image []byte) bool {
	if !b.HasHole() {
		clear(p[copy(p[:], image):])
		return len(image) == page.Size && b.HoleOffset == 0
	}
	lower, upper := int(b.HoleOffset), int(b.HoleOffset)+page.Size-len(image)
	if lower > len(image) || upper < lower {
		clear(p[:])
		return false
	}
	copy(p[:], image[:lower])
	clear(p[lower:upper])
	copy(p[upper:], image[lower:])
	return page.HasValidBounds(p[:]) && page.Image(p[:]).Lower() == lower && page.Image(p[:]).Upper() == upper && int(b.HoleLength) == upper-lower
}

func (h *history) Put(b *xlog.Block) bool {
	if h.series.Full() || !fill(&h.image, b, b.Image) {
		return false
	}
	s := takeStamp(h.predicted)
	s.toggle(&h.image)
	h.series.Put(b.Relation, b.Number, (*[page.Size]byte)(&h.image), (*[page.Size]byte)(h.predicted))
	s.toggle(&h.image)
	*h.predicted = h.image
	return true
}

func (h *history) Take(dst []byte, b *xlog.Block) ([]byte, bool) {
	p := h.predicted
	s := takeStamp(p)
	ok := h.series.Take(b.Relation, b.Number, (*[page.Size]byte)(p))
	s.toggle(p)
	lower, upper := 0, 0
	if b.HasHole() {
		if !page.HasValidBounds(p[:]) {
			return dst, false
		}
		lower, upper = page.Image(p[:]).Lower(), page.Image(p[:]).Upper()
	}
	b.HoleOffset, b.HoleLength = uint16(lower), uint16(upper-lower)
	return append(append(dst, p[:lower]...), p[upper:]...), ok
}

func (h *history) Learn(b *xlog.Block, image []byte) {
	if p := h.pages.add(keyOf(b)); p != nil {
		fill(p, b, image)
	}
}

func (h *history) Replay(r *xlog.Record) {
	h.work += recordWork
	for i := range r.Blocks {
		b := &r.Blocks[i]
		hasImage := b.Flags&xlog.BlockHasImage != 0
		var p *replay.Page
		if !hasImage && replay.Creates(r, i) {
			p = h.pages.add(keyOf(b))
		} else {
			p = h.pages.find(keyOf(b))
		}
		if p == nil {
			continue
		}
		if !hasImage {
			change := replay.Change{Record: r, Block: i, Data: []byte{}}
			if b.Flags&xlog.BlockHasData != 0 {
				change.Data = b.Data
			}
			h.replayer.Apply(p, &change)
		}
		end := endOf(r)
		le.PutUint64(p[:], end<<32|end>>32)
	}
	h.replayer.Note(r)
}

// endOf returns the LSN that the server gives the pages of a record that lies within one segment.
func endOf(r *xlog.Record) uint64 {
	size := uint64(xlog.Align(r.Size))
	if room := xlog.PageSize - r.LSN%xlog.PageSize; size > room {
		const perPage = xlog.PageSize - xlog.ShortHeaderSize
		size += (size - room + perPage - 1) / perPage * xlog.ShortHeaderSize
	}
	return r.LSN + size
}

func (h *history) Row(relation xlog.Relation, tid page.TID) []byte {
	if tuple := h.tuple(relation, tid); len(tuple) > page.HeapHeaderSize {
		return page.Row(tuple)
	}
	return nil
}

func (h *history) tuple(relation xlog.Relation, tid page.TID) []byte {
	if p := h.pages.find(pageKey{relation, 0, tid.Block}); p != nil {
		return p.Item(int(tid.Offset))
	}
	return nil
}
