package column

import "github.com/pgcinch/pgcinch/internal/sys/simd"

// A layout describes rows as a list of fields, so that each field can be coded
// as a column of its own.
type layout struct {
	phase      uint32 // a row counts as starting this far past an 8-byte boundary
	bitmapSize uint32 // of the bitmap that each row starts with, if any
	parts      []part
}

// fixedSize returns the size of the rows of a layout that has only numbers.
func (l layout) fixedSize() (size uint32, fixed bool) {
	for _, f := range l.parts[0].fields {
		if !f.isNumber() {
			return 0, false
		}
		size += uint32(f)
	}
	return size, len(l.parts) == 1 && l.bitmapSize == 0
}

// part is a series of fields that a row has all or none of.
type part struct {
	bit    uint32 // which one of the bitmap, from 1, says that a row has it; 0 if all rows do
	fields []field
}

// members returns, in dst, the numbers of the rows that have p, given their bitmaps in buf.
func (p part) members(dst []uint64, buf []byte, bitmaps []Span) []uint64 {
	n, at, shift := 0, (p.bit-1)/8, (p.bit-1)%8
	for i, bitmap := range bitmaps {
		dst[n] = uint64(i)
		n += int(buf[bitmap.at+at] >> shift & 1)
	}
	return dst[:n]
}

// onMembers lets update work on a copy of the members' values, and copies them back.
func onMembers[T any](all []T, members []uint64, scratch *stack[T], update func([]T)) {
	some := scratch.take(len(members))
	for i, member := range members {
		some[i] = all[member]
	}
	update(some)
	for i, member := range members {
		all[member] = some[i]
	}
}

// stringField holds the values of a field that is a string.
type stringField struct {
	bodies []Span
	forms  []uint64 // of a counted string
}

// place is a row, and how far its fields have been followed. Its Origin is an
// offset that counts as aligned.
type place = simd.Place

func aligned(p place, skip, alignMask uint32) uint32 {
	return p.At + skip + (p.Origin-p.At-skip)&alignMask
}

// cursor is a place in a row whose fields are not known to fit.
type cursor struct{ origin, at, end uint32 }

// field is a byte on disk.
type field uint8

// Fields 1 to 8 are numbers of that many bytes.
const (
	maxNumberField field = 8
	fieldCounted   field = 9  // a string after its length
	fieldRest      field = 10 // all that is left of the row
	fieldAlign2    field = 11 // zeros up to a boundary of 2, 4 or 8
	fieldAlign4    field = 12
	fieldAlign8    field = 13
)

func (f field) isNumber() bool { return f <= maxNumberField }
func (f field) isString() bool { return f == fieldCounted || f == fieldRest }

// alignMask is one less than the boundary of an aligning field.
func (f field) alignMask() uint32 { return 2<<(f-fieldAlign2) - 1 }

// The forms of a counted string's length.
const (
	countShort   = iota // one byte: twice the whole size, plus 1
	countLong           // zeros up to a boundary of 4, then four bytes: 4 times the whole size
	countMarked         // like countLong, plus 2
	countPointer        // the byte 1, and a fixed size
)

const (
	pointerSize  = 17
	pointerTag   = 18
	maxShortSize = 126
)

// parseCounted reads the counted string at c.
func parseCounted(buf []byte, c cursor) (body Span, form uint64, ok bool) {
	if c.at >= c.end {
		return Span{}, 0, false
	}
	if first := uint32(buf[c.at]); first == 1 {
		return Span{c.at + 1, pointerSize}, countPointer, c.at+1+pointerSize <= c.end && buf[c.at+1] == pointerTag
	} else if first&1 != 0 {
		return Span{c.at + 1, first>>1 - 1}, countShort, c.at+first>>1 <= c.end
	}
	at, ok := skipZeros(buf, c, 3)
	if !ok || at+4 > c.end {
		return Span{}, 0, false
	}
	header := le.Uint32(buf[at:])
	size := header >> 2
	return Span{at + 4, size - 4}, countLong + uint64(header>>1&1), header&1 == 0 && size >= 4 && size <= c.end-at
}

// skipZeros returns the next boundary from c on, and whether there are only zeros up to it.
func skipZeros(buf []byte, c cursor, alignMask uint32) (uint32, bool) {
	padding := (c.origin - c.at) & alignMask
	return c.at + padding, le.Uint64(buf[c.at:])&(1<<(8*padding&63)-1) == 0
}
