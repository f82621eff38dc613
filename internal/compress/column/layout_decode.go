package column

import "github.com/pgcinch/pgcinch/internal/sys/simd"

func (d *Decoder) layout(dst []Span, s *space, depth int) {
	l := d.readLayout()
	if !d.require(int(l.bitmapSize)*len(dst) <= s.limit-s.used) {
		return
	}
	var bitmaps []Span
	if l.bitmapSize > 0 {
		bitmaps = d.newRows(len(dst), &d.parts, depth)
		for _, bitmap := range bitmaps {
			d.require(bitmap.size == l.bitmapSize)
		}
	}
	// Counting from the phase, rather than from 0, lets sizes be aligned directly.
	sizes, members := d.words.take(len(dst)), d.words.take(len(dst))
	simd.Fill(sizes, uint64(l.phase+l.bitmapSize))
	m := measurer{Decoder: d, room: s.limit - s.used, depth: depth}
	for _, part := range l.parts {
		if d.failed {
			return
		}
		if part.bit == 0 {
			m.measure(sizes, part.fields)
		} else {
			onMembers(sizes, part.members(members, d.parts.buf, bitmaps), &d.words, func(some []uint64) { m.measure(some, part.fields) })
		}
	}
	for i := range sizes {
		sizes[i] -= uint64(l.phase)
	}
	joined, ok := d.place(dst, sizes, s)
	if !ok {
		return
	}
	clear(joined)

	defer d.places.release(d.places.used)
	places, strings := d.places.take(len(dst)), m.strings
	for i, row := range dst {
		places[i] = place{Origin: row.at - l.phase, At: row.at + l.bitmapSize}
	}
	for i, bitmap := range bitmaps {
		copy(s.buf[dst[i].at:], bitmap.In(d.parts.buf))
	}
	for i, part := range l.parts {
		put := func(places []place) { strings = d.putFields(s.buf, places, part.fields, strings, i == len(l.parts)-1) }
		if part.bit == 0 {
			put(places)
		} else {
			onMembers(places, part.members(members, d.parts.buf, bitmaps), &d.places, put)
		}
	}
}

func (d *Decoder) readLayout() layout {
	l := layout{phase: uint32(d.count(7)), bitmapSize: uint32(d.count(maxBitmapSize))}
	l.parts = make([]part, d.count(min(maxFields, len(d.in))))
	left := maxFields
	for i := range l.parts {
		p := &l.parts[i]
		p.bit = uint32(d.count(8 * int(l.bitmapSize)))
		codes := d.take(d.count(left))
		left -= len(codes)
		p.fields = make([]field, len(codes))
		for j, code := range codes {
			p.fields[j] = field(code)
			d.require(code > 0 && p.fields[j] <= fieldAlign8 && (p.fields[j] != fieldRest || i == len(l.parts)-1 && j == len(codes)-1))
		}
	}
	return l
}

// measurer decodes the strings of a layout, and works out the size of each row.
type measurer struct {
	*Decoder
	strings     []stringField
	room, depth int
}

func (m *measurer) measure(sizes []uint64, fields []field) {
	skip := uint64(0)
	for _, f := range fields {
		// A field that takes memory and time must take room in the rows too.
		if f.isNumber() || f == fieldCounted {
			m.room -= len(sizes)
		}
		switch {
		case !m.require(m.room >= 0):
			return
		case f.isNumber():
			skip += uint64(f)
			continue
		case f.isString():
			var values stringField
			if f == fieldCounted {
				values.forms = m.newInts(len(sizes), 1, 0)
			}
			if len(values.forms) > 0 {
				_, highest := simd.Bounds(values.forms)
				m.require(highest <= countPointer)
			}
			values.bodies = m.stringField(len(sizes), m.strings, m.depth)
			measureStrings(sizes, skip, values)
			m.strings = append(m.strings, values)
		default:
			mask := uint64(f.alignMask())
			for i, size := range sizes {
				sizes[i] = (size + skip + mask) &^ mask
			}
		}
		skip = 0
	}
	for i := 0; i < len(sizes) && skip > 0; i++ {
		sizes[i] += skip
	}
}

func measureStrings(sizes []uint64, skip uint64, values stringField) {
	for i, body := range values.bodies {
		size := sizes[i] + skip
		switch {
		case values.forms == nil:
		case values.forms[i] == countShort || values.forms[i] == countPointer:
			size++
		default:
			size = (size+3)&^3 + 4
		}
		sizes[i] = size + uint64(body.size)
	}
}

// putFields writes fields into rows that are still zero there, and returns the strings that come after them.
func (d *Decoder) putFields(buf []byte, places []place, fields []field, strings []stringField, last bool) []stringField {
	defer d.words.release(d.words.used)
	values, skip := d.words.take(len(places)), uint32(0)
	for _, f := range fields {
		switch {
		case f.isNumber():
			if f != maxNumberField || !d.relative(buf, places, skip, values) {
				d.putNumbers(buf[skip:], places, values, int(f))
			}
			skip += uint32(f)
			continue
		case f.isString():
			putStrings(buf, places, skip, d.parts.buf, strings[0])
			strings = strings[1:]
		default:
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

func (d *Decoder) putNumbers(buf []byte, places []place, values []uint64, width int) {
	if len(places) > 0 && len(d.in) >= 2 && d.in[0] == intsConstant && d.in[1] == 0 {
		d.take(2)
		return
	}
	d.ints(values, width, 0)
	mask := widthMask(width)
	for i, p := range places {
		word := buf[p.At:][:8]
		le.PutUint64(word, le.Uint64(word)|values[i]&mask)
	}
}

func putStrings(buf []byte, places []place, skip uint32, bodies []byte, values stringField) {
	for i, body := range values.bodies {
		at := places[i].At + skip
		switch {
		case values.forms == nil:
		case values.forms[i] == countShort:
			buf[at] = byte(body.size+1)<<1 | 1
			at++
		case values.forms[i] == countPointer:
			buf[at] = 1
			at++
		default:
			at = aligned(places[i], skip, 3)
			le.PutUint32(buf[at:], (body.size+4)<<2|uint32(values.forms[i]-countLong)&1<<1)
			at += 4
		}
		if body.size < 16 { // most are, and a call would cost more than the copy
			to, from := (*[16]byte)(buf[at:]), (*[16]byte)(bodies[body.at:])
			low, high := uint64(1)<<(8*min(body.size, 8))-1, uint64(1)<<(8*(max(body.size, 8)-8))-1
			le.PutUint64(to[:], le.Uint64(to[:])|le.Uint64(from[:])&low)
			le.PutUint64(to[8:], le.Uint64(to[8:])|le.Uint64(from[8:])&high)
		} else {
			copy(buf[at:], body.In(bodies))
		}
		places[i].At = at + body.size
	}
}
