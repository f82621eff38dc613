package column

import (
	"encoding/binary"

	"github.com/pgcinch/pgcinch/internal/sys/simd"
)

const maxPackedSize = 1024

// fixedRows codes rows of one size as numbers.
func (e *Encoder) fixedRows(rows []Span, p rowsPlan) {
	if rows[0].size > maxPackedSize {
		e.concat(rows)
		return
	}
	l := e.newLearner(rows, 0)
	e.layout(rows, layout{parts: []part{{fields: l.learnPacked(rows[0].size)}}}, nil, p)
}

// fields learns the layout of rows that all have the same fields, and codes them by it.
func (e *Encoder) fields(rows []Span, p rowsPlan) {
	var phase, prefix uint32
	if p.content != Fields {
		phase, prefix = paddedPhase, p.bitmapSize()
	}
	l := e.newLearner(rows, phase)
	e.fit(rows, layout{phase: phase, parts: []part{{fields: l.learn(prefix)}}}, p)
}

// fit codes the rows that fit l by it. The others get a second layout, and after that none.
func (e *Encoder) fit(rows []Span, l layout, p rowsPlan) {
	if size, fixed := l.fixedSize(); fixed && allOfSize(rows, size) {
		e.layout(rows, l, nil, p)
		return
	}
	// A row that does not fit is rare, so it is cheaper to cut again without such
	// rows than to be ready to take back the strings of each.
	misfits := e.words.take(len(rows))
	if strings, ok := e.cutStrings(rows, l, misfits); ok {
		e.layout(rows, l, strings, p)
		return
	}
	others := p.below(rowsLayout)
	if !p.may(rowsLayout) {
		others = rowsPlan{depth: others.depth}
	}
	p.depth++
	e.partition(rows, misfits, 2, func(class int, rows []Span) {
		if class == 1 {
			e.rows(rows, others)
		} else if len(rows) > 0 {
			strings, _ := e.cutStrings(rows, l, misfits[:len(rows)])
			e.layout(rows, l, strings, p)
		}
	})
}

// lost is the position in a row that does not fit. Sizes can be added to it without overflow.
const lost = 1 << 31

// cutStrings finds the rows' strings, if all rows fit l. It sets misfits to 1 for each that does not.
func (e *Encoder) cutStrings(rows []Span, l layout, misfits []uint64) (strings []stringField, ok bool) {
	cursors := e.cursors.take(len(rows))
	defer e.cursors.release(e.cursors.used - len(rows))
	for i, row := range rows {
		cursors[i] = cursor{row.at - l.phase, row.at + l.bitmapSize, row.end()}
	}
	cut := func(cursors []cursor, fields []field) {
		skip := uint32(0)
		for _, f := range fields {
			switch {
			case f.isNumber():
				skip += uint32(f)
				continue
			case f.isString():
				strings = append(strings, e.cutField(cursors, skip, f))
			default:
				cutPadding(e.buf, cursors, skip, f.alignMask())
			}
			skip = 0
		}
		for i := 0; i < len(cursors) && skip > 0; i++ {
			cursors[i].at += skip
		}
	}
	for _, part := range l.parts {
		if part.bit == 0 {
			cut(cursors, part.fields)
		} else {
			onMembers(cursors, part.members(misfits, e.buf, rows), &e.cursors, func(some []cursor) { cut(some, part.fields) })
		}
	}
	differ := uint32(0)
	for i, c := range cursors {
		differ |= c.at ^ c.end
		misfits[i] = uint64(min(c.at^c.end, 1))
	}
	return strings, differ == 0
}

func (e *Encoder) cutField(cursors []cursor, skip uint32, f field) stringField {
	buf, bodies := e.buf, e.spans.take(len(cursors))
	if f == fieldRest {
		for i, c := range cursors {
			bodies[i], cursors[i].at = Span{c.at + skip, c.end - c.at - skip}, max(c.at+skip, c.end)
		}
		return stringField{bodies: bodies}
	}
	forms := e.words.take(len(cursors))
	for i := range cursors {
		c := &cursors[i]
		if c.at += skip; c.at >= c.end {
			c.at = lost
		} else if first := uint32(buf[c.at]); first&1 != 0 && first != 1 {
			bodies[i], forms[i] = Span{c.at + 1, first>>1 - 1}, countShort
			c.at += first >> 1
		} else if body, form, ok := parseCounted(buf, *c); ok {
			bodies[i], forms[i], c.at = body, form, body.end()
		} else {
			c.at = lost
		}
	}
	return stringField{bodies, forms}
}

func cutPadding(buf []byte, cursors []cursor, skip, alignMask uint32) {
	for i := range cursors {
		c := &cursors[i]
		ok := false
		if c.at += skip; c.at <= c.end {
			c.at, ok = skipZeros(buf, *c, alignMask)
		}
		if !ok {
			c.at = lost
		}
	}
}

// layout codes rows that fit l. The strings come first, since the decoder needs
// their sizes to know where the numbers go.
func (e *Encoder) layout(rows []Span, l layout, strings []stringField, p rowsPlan) {
	e.op(rowsLayout, uint64(l.phase), uint64(l.bitmapSize), uint64(len(l.parts)))
	for _, part := range l.parts {
		e.out = binary.AppendUvarint(binary.AppendUvarint(e.out, uint64(part.bit)), uint64(len(part.fields)))
		for _, f := range part.fields {
			e.out = append(e.out, byte(f))
		}
	}
	inner := rowsPlan{depth: p.depth + 1}
	if l.bitmapSize > 0 {
		bitmaps := e.spans.take(len(rows))
		for i, row := range rows {
			bitmaps[i] = Span{row.at, l.bitmapSize}
		}
		e.rows(bitmaps, inner)
	}
	for i, s := range strings {
		inner.opens = e.mayOpen(s)
		e.ints(s.forms, 1, forCounts, 0)
		e.stringField(s.bodies, strings[:i], inner)
	}

	defer e.places.release(e.places.used)
	places := e.places.take(len(rows))
	for i, row := range rows {
		places[i] = place{Origin: row.at - l.phase, At: row.at + l.bitmapSize}
	}
	members := e.words.take(len(rows))
	for i, part := range l.parts {
		code := func(places []place) { strings = e.numberFields(places, part.fields, strings, i == len(l.parts)-1) }
		if part.bit == 0 {
			code(places)
		} else {
			onMembers(places, part.members(members, e.buf, rows), &e.places, code)
		}
	}
}

// numberFields codes the numbers among fields, and returns the strings that come after them.
func (e *Encoder) numberFields(places []place, fields []field, strings []stringField, last bool) []stringField {
	skip := uint32(0)
	for len(fields) > 0 {
		f := fields[0]
		if f.isNumber() {
			fields, skip = e.numberRun(places, fields)
			continue
		}
		if fields = fields[1:]; last && len(fields) == 0 {
			return nil
		}
		if f.isString() {
			for i, body := range strings[0].bodies {
				places[i].At = body.end()
			}
			strings = strings[1:]
		} else {
			for i, p := range places {
				places[i].At = aligned(p, skip, f.alignMask())
			}
		}
		skip = 0
	}
	for i := 0; i < len(places) && !last; i++ {
		places[i].At += skip
	}
	return strings
}

// numberRun codes the numbers that fields starts with. It returns the fields after them, and their size.
func (e *Encoder) numberRun(places []place, fields []field) (rest []field, size uint32) {
	defer e.words.release(e.words.used)
	values := e.words.take(len(places))
	var varying [simd.Window + 8]byte
	known := uint32(0) // varying covers the window before this offset
	for ; len(fields) > 0 && fields[0].isNumber(); fields = fields[1:] {
		width, mask := uint32(fields[0]), widthMask(int(fields[0]))
		if len(places) > 0 && size+width > known && len(fields) > 1 && fields[1].isNumber() {
			// One pass finds all the constants in a window, which are most fields.
			simd.Varying((*[simd.Window]byte)(varying[:]), e.buf[size:], places)
			known = size + simd.Window
		}
		if size+width <= known && le.Uint64(varying[size+simd.Window-known:])&mask == 0 {
			e.op(intsConstant, le.Uint64(e.buf[places[0].At+size:])&mask)
		} else {
			if gather(values, e.buf[size:], places, mask); width != 8 || size < 8 || !e.relative(values, places, size) {
				e.ints(values, int(width), anyTransform, 0)
			}
		}
		size += width
	}
	return fields, size
}

func gather(values []uint64, buf []byte, places []place, mask uint64) {
	values = values[:len(places)]
	for i, p := range places {
		at := int(p.At)
		values[i] = le.Uint64(buf[at:at+8]) & mask
	}
}
