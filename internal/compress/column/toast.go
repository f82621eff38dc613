package column

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/pgcinch/pgcinch/internal/pg/imagelz"
	"github.com/pgcinch/pgcinch/internal/pg/toast"
)

// This file has the two operations on PostgreSQL's large values: one joins their chunks,
// and the other undoes their compression and flattens jsonb. docs/formats/toast.md specifies them.

// Limits on the plain bytes that a block may open. They reach disk.
const (
	maxOpenRatio = 8 // for each byte of its rows
	maxOpened    = 32 << 20
)

// fullChunk is the size of the rows of a value in a TOAST table, but for its last.
const fullChunk = toast.ChunkHeaderSize + toast.ChunkSize

// longText is the length from which a text is worth the memory of another compressor.
const longText = 256 << 10

// opener is what an Encoder or a Decoder needs to open values.
type opener struct {
	allowance  int    // the plain bytes that the block may still open
	text       []byte // the plain bytes of values, or their flat form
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
	e.values(e.open(pieces, true), depth+1)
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

// hidesCompressed reports whether a compressed value starts early in what seems to be the body of a
// string at c. In rows as long as such values make them, most small numbers pass for a string's length.
func hidesCompressed(buf []byte, c cursor, body Span) bool {
	const longRow, early = 128, 32
	if c.end-c.at < longRow {
		return false
	}
	for c.at = body.at + (c.origin-body.at)&3; c.at < body.at+min(body.size, early); c.at += 4 {
		if buf[c.at]&3 != 2 {
			continue
		}
		if value, _, ok := parseCounted(buf, c); ok && toast.IsCompressed(value.In(buf)) {
			return true
		}
	}
	return false
}

// mayOpen reports whether a field has values that are worth the time to open.
func (e *Encoder) mayOpen(s stringField) bool {
	return e.opener.allowance > 0 && len(s.bodies) > 0 &&
		(slices.Contains(s.forms, countMarked) || e.Effort.Trials && toast.MayBeJSONB(s.bodies[len(s.bodies)/2].In(e.buf)))
}

// valueRows codes the rows, and returns true, if any of them opens.
func (e *Encoder) valueRows(rows []Span, p rowsPlan) bool {
	// An update logs its row's other values again. Those need to be opened only once.
	if p.may(rowsDictionary) && len(rows) >= minRows && e.rowDictionary(rows, p) {
		return true
	}
	// Short jsonb of one shape is better off coded position by position.
	v := e.open(rows, len(rows) < minRows || !e.lookAt(rows).linesUp(Strings))
	if len(v.sizes) > 0 {
		e.op(rowsValues)
		e.values(v, p.depth+1)
	}
	return len(v.sizes) > 0
}

func (d *Decoder) valueRows(dst []Span, s *space, depth int) {
	d.values(len(dst), depth, func(i int, row []byte) {
		if at, ok := d.reserve(s, uint64(len(row))); ok {
			dst[i] = Span{at, uint32(copy(s.buf[at:], row))}
		}
	})
}

// openedValues describes values whose text and hints are in the opener.
type openedValues struct {
	// Each value is some bytes that are opened, and a rest. Its end is 0 if none are, and else 1 + their surplus.
	ends  []uint64
	rests []Span
	// Of those that are opened. The size of flat jsonb is given as 0.
	headers, sizes, hintCounts []uint64
}

// open opens the values that are compressed and, with plainJSONB, those that are jsonb.
func (e *Encoder) open(values []Span, plainJSONB bool) openedValues {
	o, n := &e.opener, len(values)
	o.begin(e.Effort.PglzRounds)
	o.text = Resize(o.text, o.allowance)[:0]
	v := openedValues{e.words.take(n), e.spans.take(n), e.words.take(n)[:0], e.words.take(n)[:0], e.words.take(n)[:0]}
	for i, span := range values {
		value := span.In(e.buf)
		opened, kept := o.compressor.Open(value, o.text[len(o.text):][:o.allowance])
		e.mixable.opened += len(opened.Plain)
		if kept == 0 && plainJSONB && len(value) <= o.allowance {
			opened = toast.Uncompressed(value)
		}
		text, size := opened.Plain, len(opened.Plain)
		if flat, ok := o.compressor.Flatten(opened.Plain); ok {
			text, size, kept = flat, 0, cmp.Or(kept, len(value))
		}
		if v.ends[i], v.rests[i] = 0, (Span{span.at + uint32(kept), span.size - uint32(kept)}); kept > 0 {
			o.text, o.hints, o.allowance = append(o.text, text...), append(o.hints, opened.Hints...), o.allowance-len(opened.Plain)
			v.ends[i], v.headers = uint64(1+opened.Surplus), append(v.headers, uint64(opened.Header))
			v.sizes, v.hintCounts = append(v.sizes, uint64(size)), append(v.hintCounts, uint64(len(opened.Hints)))
		}
	}
	return v
}

// values codes what open has returned.
func (e *Encoder) values(v openedValues, depth int) {
	o := &e.opener
	e.out = binary.AppendUvarint(append(e.out, byte(e.Effort.PglzRounds)), uint64(len(o.text)))
	e.rows(v.rests, rowsPlan{depth: depth})
	for _, numbers := range [][]uint64{v.ends, v.headers, v.sizes, v.hintCounts} {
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
	if len(o.text) >= longText && e.Opened.Level > e.Bulk.Level {
		e.rowText(o.text, &e.Opened)
	} else {
		e.rowText(o.text, &e.Bulk)
	}
}

// values calls use with each of n values, until the decoder fails.
func (d *Decoder) values(n, depth int, use func(i int, value []byte)) {
	o := &d.opener
	rounds, textSize := d.count(imagelz.MaxRounds), d.count(maxOpened)
	rests, ends, count := d.newRows(n, &d.parts, depth), d.newInts(n, 4, 0), 0
	for _, end := range ends {
		count += int(min(end, 1))
	}
	headers, sizes, hintCounts, hintCount := d.newInts(count, 4, 0), d.newInts(count, 4, 0), d.newInts(count, 4, 0), 0
	for _, hints := range hintCounts {
		hintCount += int(min(hints, maxOpened))
	}
	if !d.require(rounds > 0 && textSize <= o.allowance && hintCount <= o.allowance/3) {
		return
	}
	o.begin(rounds)
	d.takeHints(hintCount)
	// Fresh memory is slow to touch, so there is room for the next block too.
	if textSize > cap(o.text) {
		o.text = make([]byte, min(2*textSize, maxOpened))
	}
	text, hints := o.text[:textSize], o.hints
	d.bytes(text)

	for i, next := 0, 0; i < n && !d.failed; i++ {
		value := rests[i].In(d.parts.buf)
		if ends[i] > 0 {
			opened := toast.Opened{Header: uint32(headers[next]), Hints: hints[:hintCounts[next]], Surplus: int(uint32(ends[i] - 1))}
			opened.Plain, text = d.takePlain(text, sizes[next])
			closed, ok := o.compressor.Close(opened)
			value, hints, next = append(closed, value...), hints[len(opened.Hints):], next+1
			d.require(ok)
		}
		use(i, value)
	}
	d.require(len(text) == 0)
}

// takePlain returns the plain bytes of the value that text starts with, and the text after it.
func (d *Decoder) takePlain(text []byte, size uint64) (plain, rest []byte) {
	o, ok := &d.opener, size <= uint64(len(text))
	if size == 0 {
		plain, rest, ok = o.compressor.Unflatten(text, o.allowance)
	} else if ok {
		plain, rest = text[:size], text[size:]
	}
	if !d.require(ok && len(plain) <= o.allowance) {
		return nil, nil
	}
	o.allowance -= len(plain)
	return plain, rest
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
