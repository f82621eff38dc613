package column

import (
	"cmp"
	"slices"

	"github.com/pgcinch/pgcinch/internal/pg/imagelz"
	"github.com/pgcinch/pgcinch/internal/pg/toast"
)

// This file has the two operations on PostgreSQL's large values: one joins their chunks,
// and the other undoes their compression. docs/formats/toast.md specifies them.

// Limits on the plain bytes that a block may open. They reach disk.
const (
	// MaxOpenRatio is how many it may have for each byte of its rows.
	MaxOpenRatio = 8
	maxOpened    = 32 << 20
)

// fullChunk is the size of the rows of a value in a TOAST table, but for its last.
const fullChunk = toast.ChunkHeaderSize + toast.ChunkSize

// longPlain is the length from which plain bytes are worth the memory of another compressor.
const longPlain = 256 << 10

// opener is what an Encoder or a Decoder needs to open values.
type opener struct {
	allowance  int // the plain bytes that the block may still open
	plain      []byte
	hints      []imagelz.Hint
	compressor *toast.Compressor // made on first use
}

func (o *opener) allow(rowBytes, ratio int) { o.allowance = min(rowBytes*ratio, maxOpened) }

func (o *opener) begin(rounds int) {
	if o.compressor == nil {
		o.compressor = new(toast.Compressor)
	}
	o.compressor.Rounds, o.hints = rounds, o.hints[:0]
}

// toastRows codes the rows, and returns true, if they look like those of a TOAST table.
func (e *Encoder) toastRows(rows []Span, p rowsPlan) bool {
	others := e.words.take(len(rows))
	total, full, mixed := 0, 0, false
	for i, row := range rows {
		total, others[i] = total+int(row.size), 0
		if _, _, ok := toast.ParseChunk(row.In(e.buf)); !ok {
			others[i], mixed = 1, true
		} else if row.size == fullChunk {
			full += int(row.size)
		}
	}
	switch {
	case 4*full <= total:
		return false
	case mixed: // small tables share a block
		p.depth++
		e.partition(rows, others, 2, func(class int, rows []Span) {
			if class == 0 {
				e.chunks(rows, p.depth)
			} else {
				e.rows(rows, p)
			}
		})
	default:
		e.chunks(rows, p.depth)
	}
	return true
}

// chunks joins the rows into pieces: runs of a value's chunks. The rows come in any
// order, since sessions write at once and a short chunk goes wherever it fits.
func (e *Encoder) chunks(rows []Span, depth int) {
	type chunk struct {
		id, seq uint32
		row     int
	}
	sorted, total := make([]chunk, len(rows)), 0
	for i, row := range rows {
		id, seq, _ := toast.ParseChunk(row.In(e.buf))
		sorted[i], total = chunk{id, seq, i}, total+int(row.size)
	}
	slices.SortFunc(sorted, func(a, b chunk) int {
		return cmp.Or(cmp.Compare(a.id, b.id), cmp.Compare(a.seq, b.seq), cmp.Compare(a.row, b.row))
	})

	defer e.bytes.release(e.bytes.used)
	joined, pieces := e.bytes.take(total + Slack)[:0], e.spans.take(len(rows))[:0]
	ids, seqs, places := e.words.take(len(rows))[:0], e.words.take(len(rows))[:0], e.words.take(len(rows))
	var last chunk
	count := uint64(0)
	for i, c := range sorted {
		// A page image repeats the chunks that were inserted before it.
		if row := rows[c.row].In(e.buf); i == 0 || string(row) != string(rows[last.row].In(e.buf)) {
			if i == 0 || c.id != last.id || c.seq != last.seq+1 || pieces[len(pieces)-1].size%toast.ChunkSize != 0 {
				pieces, ids, seqs = append(pieces, SpanOf(len(joined), 0)), append(ids, uint64(c.id)), append(seqs, uint64(c.seq))
			}
			joined = append(joined, row[toast.ChunkHeaderSize:]...)
			pieces[len(pieces)-1].size += uint32(len(row) - toast.ChunkHeaderSize)
			count++
		}
		last, places[c.row] = c, count-1
	}
	e.op(rowsChunks, uint64(len(pieces)))
	e.ints(places, indexWidth, anyTransform, 0)
	e.ints(ids, 4, anyTransform, 0)
	e.ints(seqs, 4, forCounts, 0)
	buf := e.buf
	e.buf = joined[:cap(joined)]
	e.values(e.open(pieces), depth+1)
	e.buf = buf
}

func (d *Decoder) chunks(dst []Span, s *space, depth int) {
	count := d.count(len(dst))
	places, ids, seqs := d.newInts(len(dst), indexWidth, 0), d.newInts(count, 4, 0), d.newInts(count, 4, 0)
	chunks := d.spans.take(len(dst))[:0]
	d.values(count, depth, func(i int, piece []byte) {
		seq := uint32(seqs[i])
		for data := range slices.Chunk(piece, toast.ChunkSize) {
			size := toast.ChunkHeaderSize + len(data)
			at, ok := d.reserve(s, uint64(size))
			if !d.require(ok && len(chunks) < len(dst)) {
				return
			}
			toast.AppendChunk(s.buf[:at], uint32(ids[i]), seq, data)
			chunks, seq = append(chunks, Span{at, uint32(size)}), seq+1
		}
	})
	for i, place := range places {
		if d.require(place < uint64(len(chunks))) {
			dst[i] = chunks[place]
		}
	}
}

// compressedRows codes the rows, and returns true, if any of them is a compressed value that opens.
func (e *Encoder) compressedRows(rows []Span, p rowsPlan) bool {
	// An update logs its row's other values again. Those need to be opened only once.
	if p.may(rowsDictionary) && len(rows) >= minRows && e.rowDictionary(rows, p) {
		return true
	}
	v := e.open(rows)
	if len(v.sizes) > 0 {
		e.op(rowsValues)
		e.values(v, p.depth+1)
	}
	return len(v.sizes) > 0
}

func (d *Decoder) compressedRows(dst []Span, s *space, depth int) {
	d.values(len(dst), depth, func(i int, row []byte) {
		if at, ok := d.reserve(s, uint64(len(row))); ok {
			dst[i] = Span{at, uint32(copy(s.buf[at:], row))}
		}
	})
}

// openedValues describes values whose plain bytes and hints are in the opener.
type openedValues struct {
	// Each value is so many bytes that are opened, which may be none, and a rest.
	kept  []uint64
	rests []Span
	// Of those that are opened:
	headers, sizes, hintCounts []uint64
}

func (e *Encoder) open(values []Span) openedValues {
	o, n := &e.opener, len(values)
	o.begin(e.Effort.PglzRounds)
	o.plain = Resize(o.plain, o.allowance)[:0]
	v := openedValues{e.words.take(n), e.spans.take(n), e.words.take(n)[:0], e.words.take(n)[:0], e.words.take(n)[:0]}
	for i, value := range values {
		opened, kept := o.compressor.Open(value.In(e.buf), o.plain[len(o.plain):o.allowance])
		if v.kept[i], v.rests[i] = uint64(kept), (Span{value.at + uint32(kept), value.size - uint32(kept)}); kept > 0 {
			o.plain, o.hints = o.plain[:len(o.plain)+len(opened.Plain)], append(o.hints, opened.Hints...)
			v.headers, v.sizes = append(v.headers, uint64(opened.Header)), append(v.sizes, uint64(len(opened.Plain)))
			v.hintCounts = append(v.hintCounts, uint64(len(opened.Hints)))
		}
	}
	o.allowance -= len(o.plain)
	e.mixable.opened += len(o.plain)
	return v
}

// values codes what open has returned.
func (e *Encoder) values(v openedValues, depth int) {
	o := &e.opener
	e.out = append(e.out, byte(e.Effort.PglzRounds))
	e.rows(v.rests, rowsPlan{depth: depth})
	for _, numbers := range [][]uint64{v.kept, v.headers, v.sizes, v.hintCounts} {
		e.ints(numbers, 4, forCounts, 0)
	}
	skips, picks := e.words.take(min(len(o.hints), maxBlockCount)), e.words.take(min(len(o.hints), maxBlockCount))
	for hints := range slices.Chunk(o.hints, maxBlockCount) {
		for i, h := range hints {
			skips[i], picks[i] = uint64(h.Skip), uint64(h.Pick)
		}
		e.ints(skips[:len(hints)], 4, forCounts, 0)
		e.ints(picks[:len(hints)], 2, forCounts, 0)
	}
	if len(o.plain) >= longPlain && e.Opened.Level > e.Bulk.Level {
		e.rowText(o.plain, &e.Opened)
	} else {
		e.rowText(o.plain, &e.Bulk)
	}
}

// values calls use with each of n values, until the decoder fails.
func (d *Decoder) values(n, depth int, use func(i int, value []byte)) {
	rounds, rests, kept := d.count(imagelz.MaxRounds), d.newRows(n, &d.parts, depth), d.newInts(n, 4, 0)
	count := 0
	for _, size := range kept {
		count += int(min(size, 1))
	}
	headers, sizes, hintCounts := d.newInts(count, 4, 0), d.newInts(count, 4, 0), d.newInts(count, 4, 0)
	o, plainBytes, hintCount := &d.opener, 0, 0
	for i, size := range sizes {
		d.require(size <= maxOpened && hintCounts[i] <= size/3)
		plainBytes, hintCount = plainBytes+int(size), hintCount+int(hintCounts[i])
	}
	if !d.require(rounds > 0 && plainBytes <= o.allowance) {
		return
	}
	o.begin(rounds)
	d.takeHints(hintCount)
	// Fresh memory is slow to touch, so there is room for the next block too.
	if plainBytes > cap(o.plain) {
		o.plain = make([]byte, min(2*plainBytes, maxOpened))
	}
	plain, hints := o.plain[:plainBytes], o.hints
	o.allowance -= plainBytes
	d.bytes(plain)

	for i, next := 0, 0; i < n && !d.failed; i++ {
		value := rests[i].In(d.parts.buf)
		if kept[i] > 0 {
			closed, ok := o.compressor.Close(toast.Opened{Header: uint32(headers[next]), Plain: plain[:sizes[next]], Hints: hints[:hintCounts[next]]})
			if !d.require(ok && kept[i] <= uint64(len(closed))) {
				return
			}
			value, plain, hints, next = append(closed[:kept[i]], value...), plain[sizes[next]:], hints[hintCounts[next]:], next+1
		}
		use(i, value)
	}
}

func (d *Decoder) takeHints(count int) {
	o := &d.opener
	for len(o.hints) < count && !d.failed {
		mark, n := d.words.used, min(count-len(o.hints), maxBlockCount)
		skips, picks := d.newInts(n, 4, 0), d.newInts(n, 2, 0)
		for i, pick := range picks {
			d.require(pick < imagelz.PickLimit)
			o.hints = append(o.hints, imagelz.Hint{Skip: uint32(skips[i]), Pick: uint32(pick)})
		}
		d.words.release(mark)
	}
}
