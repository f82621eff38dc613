package column

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/pgcinch/pgcinch/internal/pg/toast"
	"github.com/pgcinch/pgcinch/internal/sys/simd"
	"github.com/pgcinch/pgcinch/internal/sys/workers"
)

// blockRowBytes is the size at which a block of rows is ended, whatever their count.
const blockRowBytes = 4 << 20

// Collect empties the Set for putting values. Rows must be slices of buf, and
// end at least Slack bytes before its capacity does.
func (s *Set) Collect(buf []byte) {
	s.ints.reset(1, nil)
	s.rows.reset(2, buf[:cap(buf)])
}

// Buffer returns an empty buffer for Collect, with room for size bytes of rows. It
// is the memory that Decode uses too, so one call ends what the other has returned.
func (s *Set) Buffer(size int) []byte {
	s.rowBytes = Resize(s.rowBytes, size+Slack)
	return s.rowBytes[:0]
}

// Full reports whether so many groups are in use that only a few thousand more may be.
func (s *Set) Full() bool { return len(s.ints.entries)+len(s.rows.entries) > maxGroups-8192 }

// Encode appends the coded Set to dst. own is the caller's worker, and the
// others help with the blocks as they fall idle.
func (s *Set) Encode(dst []byte, own *Encoder, workers *workers.Pool[Encoder]) ([]byte, error) {
	s.blocks, s.pieces, own.Extended = s.blocks[:0], s.pieces[:0], s.Extended
	s.ints.assignPools(minOwnInts, own)
	s.rows.assignPools(minOwnRows, own)
	for _, t := range s.tables() {
		s.cutBlocks(t, own.Effort.BlockCount)
	}

	// The largest blocks go first, so that no thread is left alone with one at the end.
	order := make([]*block, len(s.blocks))
	for i := range order {
		order[i] = &s.blocks[i]
	}
	slices.SortFunc(order, func(a, b *block) int { return cmp.Compare(b.count+b.rowBytes, a.count+a.rowBytes) })
	if err := workers.Each(own, len(order), func(e *Encoder, i int) error {
		e.Extended = s.Extended
		e.block(order[i], s.pieces[order[i].firstPiece:])
		return nil
	}); err != nil {
		return nil, err
	}
	if s.Extended && s.MixSteps > 0 {
		if err := s.mixBlocks(own, workers); err != nil {
			return nil, err
		}
	}

	s.writeDirectory()
	own.out = binary.AppendUvarint(own.out[:0], uint64(len(s.directory)))
	own.text(s.directory, &own.Text)
	size := len(own.out)
	for _, b := range s.blocks {
		size += len(b.coded)
	}
	dst = append(slices.Grow(dst, size), own.out...)
	for _, b := range s.blocks {
		dst = append(dst, b.coded...)
	}
	return dst, nil
}

func (s *Set) cutBlocks(t *table, blockCount int) {
	pool := 0
	for _, e := range t.sequence() {
		// A large group is cut into even blocks, lest the last be tiny.
		limit := blockCount
		if e.pool == 0 {
			blocks := (e.count + blockCount - 1) / blockCount
			limit = (e.count + blocks - 1) / blocks
		}
		fresh := e.pool == 0 || e.pool != pool
		pool = e.pool
		for i, left := e.first, e.count; left > 0; i = t.chunks[i].next {
			for values := t.chunks[i].values; len(values) > 0; fresh = false {
				if fresh || s.lastBlock().count == limit || s.lastBlock().full {
					s.blocks = append(s.blocks, block{table: t, label: e.group.label, firstPiece: len(s.pieces)})
				}
				b := s.lastBlock()
				piece := values[:min(len(values), (limit-b.count)*t.stride)]
				if t == &s.rows {
					for j := 1; j < len(piece); j += 2 {
						// The end of a TOAST value cannot be opened without its start.
						if b.rowBytes += int(piece[j]); b.rowBytes >= blockRowBytes && (piece[j] != fullChunk || !s.Extended) {
							piece, b.full = piece[:j+1], true
						}
					}
				}
				s.pieces, values = append(s.pieces, piece), values[len(piece):]
				b.count += len(piece) / t.stride
				left -= len(piece) / t.stride
			}
		}
	}
}

func (s *Set) lastBlock() *block { return &s.blocks[len(s.blocks)-1] }

func (s *Set) writeDirectory() {
	s.directory = s.directory[:0]
	put := func(n int) { s.directory = binary.AppendUvarint(s.directory, uint64(n)) }
	for _, t := range s.tables() {
		put(len(t.entries))
		for _, e := range t.entries {
			put(e.pool)
		}
		for _, e := range t.entries {
			put(e.count)
		}
		for _, b := range s.blocks {
			if b.table == t {
				put(b.count)
				put(len(b.coded))
				if t == &s.rows {
					put(b.rowBytes)
				}
			}
		}
	}
}

// block codes b, whose values are the first of pieces.
func (e *Encoder) block(b *block, pieces [][]uint32) {
	e.buf, e.out, e.mixable = b.table.buf, e.out[:0], mixable{}
	e.words.release(0)
	e.spans.release(0)
	if b.table.stride == 1 {
		values := e.words.take(b.count)
		for rest := values; len(rest) > 0; rest, pieces = rest[len(pieces[0]):], pieces[1:] {
			simd.Widen32(rest, pieces[0])
		}
		e.ints(values, 4, anyTransform, 0)
	} else {
		rows := e.spans.take(b.count)[:0]
		for ; len(rows) < b.count; pieces = pieces[1:] {
			for piece := pieces[0]; len(piece) >= 2; piece = piece[2:] {
				rows = append(rows, Span{piece[0], piece[1]})
			}
		}
		p := rowsPlan{content: b.label.Content}
		if p.content == SparseFields {
			p.attributes = uint32(b.label.Variant)
		}
		if e.Extended {
			e.opener.allow(b.rowBytes, e.Effort.OpenRatio)
		}
		if e.opener.allowance == 0 || p.content != PaddedFields || b.label.Variant != toast.Attributes || !e.toastRows(rows, p) {
			e.rows(rows, p)
		}
		e.opener.allowance = 0
	}
	b.coded, b.mixable = slices.Clone(e.out), e.mixable
}
