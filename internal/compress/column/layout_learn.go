package column

import "math/bits"

// learner finds the fields of rows by walking through a sample of them side by
// side. A wrong guess costs size and nothing else.
type learner struct {
	buf    []byte
	rows   []cursor
	fields []field
	opens  bool   // compressed values
	run    uint32 // fixed bytes before the cursors that are not among the fields yet

	lastAttribute [MaxSample / 2]uint16 // of each row, for searchParts
}

// maxRun is how far to look for the next counted string.
const maxRun = 512

func (e *Encoder) newLearner(rows []Span, phase uint32) learner {
	l := learner{buf: e.buf, rows: e.sampled[:0], opens: e.opener.allowance > 0}
	size := min(len(rows), e.Effort.Sample/2)
	for i := range size {
		row := rows[samplePosition(i, size, len(rows))]
		l.rows = append(l.rows, cursor{row.at - phase, row.at, row.end()})
	}
	return l
}

// tolerated is how many rows may disagree with the others. They are then left out.
func (l *learner) tolerated() int { return len(l.rows) / 12 }

// learn returns the layout of rows that start with prefix fixed bytes.
func (l *learner) learn(prefix uint32) []field {
	for len(l.fields) < maxFields-maxRun {
		ended := 0
		for _, c := range l.rows {
			if c.at >= c.end {
				ended++
			}
		}
		switch {
		case len(l.rows)-ended <= l.tolerated():
			l.keep(func(c *cursor) bool { return c.at >= c.end })
			l.flushAligned()
			return l.fields
		case ended > l.tolerated() && l.takePadding():
			continue // an index key is padded to 8 bytes, and some need none
		case ended > l.tolerated() || l.run == maxRun:
			return l.finishWithRest()
		case ended > 0:
			l.keep(func(c *cursor) bool { return c.at < c.end })
		}
		if prefix > 0 {
			prefix--
			l.advance(1)
		} else if !l.takeCounted() && !l.takePadding() {
			l.advance(1)
		}
	}
	return l.finishWithRest()
}

func (l *learner) advance(n uint32) {
	l.run += n
	for i := range l.rows {
		l.rows[i].at += n
	}
}

func (l *learner) keep(update func(*cursor) bool) {
	kept := l.rows[:0]
	for _, c := range l.rows {
		if update(&c) {
			kept = append(kept, c)
		}
	}
	l.rows = kept
}

func (l *learner) takeCounted() bool {
	const longSize, markedSize = maxShortSize + 1, 64
	var failed, short, small, large, size, printable int
	sizes := [2]uint32{^uint32(0), 0}
	for _, c := range l.rows {
		body, form, ok := parseCounted(l.buf, c)
		switch {
		case !ok || l.opens && hidesCompressed(l.buf, c, body):
			if failed++; failed > l.tolerated() {
				return false
			}
			continue
		case form == countShort:
			short++
		case form == countLong && body.size < longSize, form == countMarked && body.size < markedSize:
			small++
		default:
			large++
		}
		sizes = [2]uint32{min(sizes[0], body.size), max(sizes[1], body.size)}
		for _, b := range body.In(l.buf)[:min(body.size, 8)] {
			if size++; b >= ' ' && b <= '~' {
				printable++
			}
		}
	}
	// Small integers look like lengths, but a small string has a long count only
	// where none has a short one. A constant byte is more likely part of a number,
	// unless text follows it.
	if small > l.tolerated() && (short > 0 || large == 0) ||
		sizes[0] == sizes[1] && large == 0 && (sizes[0] < 3 || printable < size) {
		return false
	}
	l.flushAligned()
	l.fields = append(l.fields, fieldCounted)
	l.keep(func(c *cursor) bool {
		body, _, ok := parseCounted(l.buf, *c)
		c.at = body.end()
		return ok
	})
	return true
}

// sharedAlignment returns the largest boundary, up to 8, from which all the
// cursors are equally far.
func (l *learner) sharedAlignment() uint32 {
	differ := uint32(8)
	for _, c := range l.rows {
		differ |= (c.at - c.origin) ^ (l.rows[0].at - l.rows[0].origin)
	}
	return differ & -differ
}

// takePadding looks for zeros that bring the cursors back in step after a string.
func (l *learner) takePadding() bool {
	shared := l.sharedAlignment()
	if shared == 8 {
		return false
	}
	f := fieldAlign2 + field(bits.TrailingZeros32(shared))
	allZero := true
	for _, c := range l.rows {
		at, zeros := skipZeros(l.buf, c, f.alignMask())
		if !zeros || at > c.end {
			return false
		}
		allZero = allZero && c.at+shared <= c.end && le.Uint64(l.buf[c.at:])&widthMask(int(shared)) == 0
	}
	if allZero {
		l.advance(shared) // not padding, since the rows that need none have it too
		return true
	}
	l.flushAligned()
	if last := len(l.fields) - 1; last >= 0 && l.fields[last] >= fieldAlign2 {
		l.fields = l.fields[:last]
	}
	l.fields = append(l.fields, f)
	for i, c := range l.rows {
		l.rows[i].at, _ = skipZeros(l.buf, c, f.alignMask())
	}
	return true
}

// flushAligned turns the run into numbers that end on the rows' boundaries.
func (l *learner) flushAligned() {
	shared := l.sharedAlignment()
	for position := l.rows[0].at - l.rows[0].origin - l.run; l.run > 0; {
		width := uint32(8)
		if shared == 8 || position%shared != 0 {
			width = shared - position%shared
		}
		width = min(width, l.run)
		l.fields = append(l.fields, field(width))
		position += width
		l.run -= width
	}
}

// changes counts the rows whose byte, back bytes before the cursor, differs from that of the row before.
func (l *learner) changes(back uint32) (n int) {
	for i, c := range l.rows[1:] {
		if l.buf[c.at-back] != l.buf[l.rows[i].at-back] {
			n++
		}
	}
	return n
}

// finishWithRest ends a layout whose rows have fallen out of step. It keeps
// the start of the run for as long as that looks like numbers, not text.
func (l *learner) finishWithRest() []field {
	back := l.run
	for ; back >= 4; back -= 4 {
		if 2*min(l.changes(back-2), l.changes(back-3)) > len(l.rows) {
			break
		}
	}
	l.advance(-back)
	l.flushAligned()
	l.fields = append(l.fields, fieldRest)
	return l.fields
}

// learnPacked returns a layout for rows of one size whose fields need not be
// aligned. The low bytes of a number change more often than its high bytes, so
// a field starts wherever changes become more frequent.
func (l *learner) learnPacked(size uint32) []field {
	l.advance(size)
	width, before := field(0), 0
	for back := size; back > 0; back-- {
		changes := l.changes(back)
		if width == maxNumberField || width > 0 && changes > before && (before == 0 || changes > before+len(l.rows)/4) {
			l.fields, width = append(l.fields, width), 0
		}
		width, before = width+1, changes
	}
	if width > 0 {
		l.fields = append(l.fields, width)
	}
	return l.fields
}
