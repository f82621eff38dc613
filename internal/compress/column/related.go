package column

import (
	"bytes"
	"math/bits"

	"github.com/pgcinch/pgcinch/internal/sys/simd"
)

// This file has the operations that code a field of a layout by an earlier field of the
// same rows: a city has one country, a path has a name in it, and a row is updated soon
// after it is created. Only an Extended coder uses them.

const (
	// maxBack is how many strings back an operation may refer. It reaches disk, as predictorBits does.
	maxBack       = 12
	predictorBits = 14

	minRelatedRows = 256
)

// stringField codes a layout's strings, given its earlier ones.
func (e *Encoder) stringField(rows []Span, earlier []stringField, p rowsPlan) {
	if !e.Extended || e.Effort.Fast || len(rows) < minRelatedRows || p.depth >= maxDepth-2 {
		e.rows(rows, p)
		return
	}
	defer e.words.release(e.words.used)
	defer e.spans.release(e.spans.used)
	if !e.quoting(rows, earlier, p) && !e.predicted(rows, earlier, p) {
		e.rows(rows, p)
	}
}

// stringField undoes Encoder.stringField. Its rows are in d.parts, as the earlier ones are.
func (d *Decoder) stringField(n int, earlier []stringField, depth int) []Span {
	if !d.Extended || n == 0 || len(d.in) == 0 || d.in[0] != rowsPredicted && d.in[0] != rowsQuoting {
		return d.newRows(n, &d.parts, depth)
	}
	dst := d.spans.take(n)
	defer d.words.release(d.words.used)
	defer d.spans.release(d.spans.used)
	if d.byte() == rowsPredicted {
		d.predicted(dst, earlier, depth+1)
	} else {
		d.quoting(dst, earlier, depth+1)
	}
	return dst
}

// related returns the strings that lie back fields before the next, or nil unless there are n of them.
func related(earlier []stringField, back, n int) []Span {
	if back < 1 || back > len(earlier) || len(earlier[len(earlier)-back].bodies) != n {
		return nil
	}
	return earlier[len(earlier)-back].bodies
}

// digest sums up a string by its size and three words. It reaches disk.
func digest(buf []byte, row Span) uint64 {
	b := buf[row.at:]
	if row.size <= 8 {
		return hash(le.Uint64(b)&(1<<(8*row.size)-1) + uint64(row.size))
	}
	last := row.size - 8
	return hash(hash(hash(le.Uint64(b))+le.Uint64(b[last/2:])) + le.Uint64(b[last:]) + uint64(row.size))
}

func predictorSlot(digest uint64) uint64 { return digest >> (64 - predictorBits) }

// predicted leaves out each row that equals the last one with the same context, if that pays. A
// row's context is an earlier field of it or, with a back of 0, the row before.
func (e *Encoder) predicted(rows []Span, earlier []stringField, p rowsPlan) bool {
	back, ok := e.choosePredictor(rows, earlier)
	if !ok {
		return false
	}
	contexts, first := related(earlier, back, len(rows)), 0
	if back == 0 {
		contexts, first = rows, 1
	}
	buf, slots := e.buf, e.emptySlots(predictorBits)
	hits, missed := e.words.take(len(rows)), e.spans.take(len(rows))[:1]
	missed[0] = rows[0]
	for i := 1; i < len(rows); i++ {
		slot := &slots[predictorSlot(digest(buf, contexts[i-first]))]
		if known := rows[*slot]; known.size == rows[i].size && sameBytes(buf, known, rows[i]) {
			hits[i] = 1
		} else {
			hits[i], missed = 0, append(missed, rows[i])
		}
		*slot = uint16(i)
	}
	e.op(rowsPredicted, uint64(back))
	e.ints(hits[1:], 1, 0, 0)
	p.depth++
	e.rows(missed, p)
	return true
}

func (d *Decoder) predicted(dst []Span, earlier []stringField, depth int) {
	back := d.count(maxBack)
	contexts, first := related(earlier, back, len(dst)), 0
	if back == 0 {
		contexts, first = dst, 1
	}
	hits, count := d.newInts(len(dst)-1, 1, 0), len(dst)
	for _, hit := range hits {
		d.failed = d.failed || hit > 1
		count -= int(hit & 1)
	}
	missed := d.newRows(count, &d.parts, depth)
	if !d.require(contexts != nil) {
		return
	}
	var slots [1 << predictorBits]uint16
	buf, next := d.parts.buf, 1
	dst[0] = missed[0]
	for i := 1; i < len(dst); i++ {
		slot := &slots[predictorSlot(digest(buf, contexts[i-first]))]
		if hits[i-1] != 0 {
			dst[i] = dst[*slot]
		} else {
			dst[i], next = missed[next], next+1
		}
		*slot = uint16(i)
	}
}

// choosePredictor tries the nearest contexts on a stretch of the rows.
func (e *Encoder) choosePredictor(rows []Span, earlier []stringField) (best int, ok bool) {
	const mostRows, slotBits, triedBack = 2048, 12, 3
	defer e.words.release(e.words.used)
	n := min(len(rows)/4, mostRows)
	start := (len(rows) - n) / 2
	digests, contexts := e.words.take(n), e.words.take(n)
	var counts [1 << slotBits]uint16
	repeats := 0
	for i := range digests {
		digests[i] = digest(e.buf, rows[start+i])
		count := &counts[digests[i]>>(64-slotBits)]
		if *count++; *count > 1 && digests[i] != digests[i-1] {
			repeats++
		}
	}
	most := bitsCost(n) * 3 / 4
	for back := 0; back <= triedBack && 8*repeats > n; back++ {
		if other := related(earlier, back, len(rows)); other != nil {
			for i := range contexts {
				contexts[i] = digest(e.buf, other[start+i])
			}
		} else if back == 0 {
			copy(contexts[1:], digests)
		} else {
			continue
		}
		// A hit saves what a dictionary would spend, unless the row only repeats the one before.
		slots, saved, hits := e.emptySlots(slotBits), cost(0), uint32(1)
		for i := 1; i < n; i++ {
			slot := &slots[contexts[i]>>(64-slotBits)]
			if digests[*slot] == digests[i] {
				if hits++; digests[i] != digests[i-1] {
					saved += log2(uint32(n)) - log2(uint32(counts[digests[i]>>(64-slotBits)]))
				}
			}
			*slot = uint16(i)
		}
		if saved -= bitsOfShare(hits, uint32(n+1)) + bitsOfShare(uint32(n+1)-hits, uint32(n+1)); saved > most {
			best, most, ok = back, saved, true
		}
	}
	return best, ok
}

// A row that quotes up to maxQuoted earlier fields has the byte 1 for the first of them, and so on.
const (
	maxQuoted = 3
	minQuote  = 3
)

// quoting codes rows with marks in place of the earlier fields that they contain, if they often do.
func (e *Encoder) quoting(rows []Span, earlier []stringField, p rowsPlan) bool {
	backs := e.chooseQuoted(rows, earlier)
	if len(backs) == 0 {
		return false
	}
	defer e.bytes.release(e.bytes.used)
	buf, marked, short := e.buf, e.bytes.take(totalSize(rows) + Slack)[:0], e.spans.take(len(rows))
	for _, row := range rows {
		marked = append(marked, row.In(buf)...)
	}
	for i := range backs {
		if bytes.IndexByte(marked, byte(i+1)) >= 0 {
			return false
		}
	}
	at := 0
	for i, row := range rows {
		text := marked[at:][:row.size]
		for mark, back := range backs {
			text = putMarks(text, earlier[len(earlier)-back].bodies[i].In(buf), byte(mark+1))
		}
		short[i], at = SpanOf(at, len(text)), at+int(row.size)
	}
	e.op(rowsQuoting, uint64(len(backs)))
	for _, back := range backs {
		e.out = append(e.out, byte(back))
	}
	p.depth++
	e.buf = marked[:cap(marked)]
	e.rows(short, p)
	e.buf = buf
	return true
}

// putMarks replaces quote by mark, in place.
func putMarks(text, quote []byte, mark byte) []byte {
	if len(quote) < minQuote {
		return text
	}
	at := bytes.Index(text, quote)
	if at < 0 || hasMark(quote) {
		return text
	}
	done, rest := text[:0], text
	for ; at >= 0; at = bytes.Index(rest, quote) {
		done, rest = append(append(done, rest[:at]...), mark), rest[at+len(quote):]
	}
	return append(done, rest...)
}

// hasMark keeps a quote from matching the mark of another.
func hasMark(quote []byte) bool {
	for _, b := range quote {
		if b <= maxQuoted {
			return true
		}
	}
	return false
}

func (d *Decoder) quoting(dst []Span, earlier []stringField, depth int) {
	var sources [maxQuoted + 1][]Span
	count := d.count(maxQuoted)
	for i := range count {
		sources[i+1] = related(earlier, d.count(maxBack), len(dst))
		d.require(sources[i+1] != nil)
	}
	for i, row := range d.newRows(len(dst), &d.parts, depth) {
		if d.failed {
			return
		}
		size, marks := uint64(row.size), 0
		for _, b := range row.In(d.parts.buf) {
			if b-1 < byte(count) {
				size, marks = size+uint64(sources[b&maxQuoted][i].size), marks+1
			}
		}
		// The marks take room too, so that the work is bounded even if the quotes are empty.
		at, ok := d.reserve(&d.parts, size)
		if !ok {
			return
		}
		buf := d.parts.buf
		text, done := row.In(buf), buf[at:at]
		for ; marks > 0; marks-- {
			n := 0
			for text[n]-1 >= byte(count) {
				n++
			}
			done, text = append(append(done, text[:n]...), sources[text[n]&maxQuoted][i].In(buf)...), text[n+1:]
		}
		dst[i] = Span{at, uint32(len(append(done, text...)))}
	}
}

// chooseQuoted returns the fields that a sample of the rows has enough bytes of.
func (e *Encoder) chooseQuoted(rows []Span, earlier []stringField) (backs []int) {
	const sampled, leastSaved, longest = 32, 4, 512
	for back := min(len(earlier), maxBack); back > 0 && len(backs) < maxQuoted; back-- {
		quotes, saved := related(earlier, back, len(rows)), 0
		var before []byte
		for i := 0; i < sampled && quotes != nil; i++ {
			at := 1 + samplePosition(i, sampled, len(rows)-1)
			text, quote := rows[at].In(e.buf), quotes[at].In(e.buf)
			// A quote that never changes costs nothing as it is, and nor does a row that repeats the one before.
			if len(quote) >= minQuote && len(text) <= longest && !bytes.Equal(quote, before) && bytes.Contains(text, quote) &&
				!bytes.Equal(text, rows[at-1].In(e.buf)) {
				saved += len(quote) - 1
			}
			before = quote
		}
		if saved >= leastSaved*sampled {
			backs = append(backs, back)
		}
	}
	return backs
}

// maxRelative is how many bytes back a number may refer.
const maxRelative = 64

// relative codes a field of 8 bytes, whose values are at an offset from the places, by how
// it differs from one of those before it, if it is much nearer to that than to its own last value.
func (e *Encoder) relative(values []uint64, places []place, offset uint32) bool {
	const sampled, leastSaved = 32, 6
	if !e.Extended || len(values) < sampled {
		return false
	}
	size := func(from func(at int) uint64) (total int) {
		for i := range sampled {
			at := 1 + samplePosition(i, sampled, len(values)-1)
			total += bits.Len64(simd.Fold(values[at]-from(at), 0))
		}
		return total
	}
	least, best := size(func(at int) uint64 { return values[at-1] })-leastSaved*sampled, uint32(0)
	for back := uint32(8); back <= min(offset, maxRelative) && least > 0; back += 8 {
		if total := size(func(at int) uint64 { return le.Uint64(e.buf[places[at].At+offset-back:]) }); total < least {
			least, best = total, back
		}
	}
	if best == 0 {
		return false
	}
	for i, p := range places {
		values[i] = simd.Fold(values[i]-le.Uint64(e.buf[p.At+offset-best:]), 0)
	}
	e.op(intsRelative, uint64(best))
	e.ints(values, 8, anyTransform, 0)
	return true
}

// relative writes such a field if one comes next, and reports whether it did.
func (d *Decoder) relative(buf []byte, places []place, offset uint32, values []uint64) bool {
	if !d.Extended || len(places) == 0 || len(d.in) == 0 || d.in[0] != intsRelative {
		return false
	}
	d.take(1)
	back := uint32(d.count(int(min(offset, maxRelative))))
	d.ints(values, 8, 0)
	d.require(back >= 8)
	for i, p := range places {
		le.PutUint64(buf[p.At+offset:], le.Uint64(buf[p.At+offset-back:])+unfold(values[i]))
	}
	return true
}

func unfold(folded uint64) uint64 { return folded>>1 ^ -(folded & 1) }
