package table

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/pgcinch/pgcinch/internal/compress/column"
)

var errShape = errors.New("a table does not have the stated shape")

// A Decoder rebuilds one table at a time. It holds only scratch memory.
type Decoder struct {
	grid
	classes, major, minor []uint64
	plain, slots          []column.Span

	coder     *column.Decoder
	limit     int // of data, which has a templated cell's parts as well as the cell
	slotsLeft int
}

// RowEnds returns where each row of the last table ends, from the table's start.
func (d *Decoder) RowEnds() []uint32 { return d.ends }

// Append takes a table of at most limit bytes from coder, and appends it to dst.
func (d *Decoder) Append(dst []byte, coder *column.Decoder, limit int) ([]byte, error) {
	size := coder.Count(limit)
	d.shape, d.delimiter, d.crlf = shape(coder.Count(int(shapeCount)-1)), byte(coder.Count(255)), coder.Count(1) == 1
	d.columns, d.isOdd = coder.Count(maxColumns), column.Resize(d.isOdd, coder.Count(size))
	coder.Numbers(d.isOdd, 1)
	rows := 0
	for _, odd := range d.isOdd {
		if odd == 0 {
			rows++
		}
	}
	// Each cell takes at least a byte.
	if coder.Err() != nil || d.columns == 0 || rows*d.columns > size {
		return nil, errShape
	}
	d.odd, d.cells = column.Resize(d.odd, len(d.isOdd)-rows), column.Resize(d.cells, rows*d.columns)
	d.data = coder.Rows(d.odd, slices.Grow(d.data[:0], 2*size+column.Slack), size)
	d.coder, d.limit, d.slotsLeft = coder, 3*size, size
	if !d.readColumns(d.cells, d.columns, templated) {
		return nil, cmp.Or(coder.Err(), errShape)
	}
	return d.join(dst, size)
}

func (d *Decoder) sound() bool { return d.coder.Err() == nil && len(d.data) <= d.limit }

// readColumns fills cells, row by row, with values that it puts in d.data.
func (d *Decoder) readColumns(cells []column.Span, columns int, highest cellType) bool {
	for c := 0; c < columns && len(cells) > 0; c++ {
		t := cellType(d.coder.Count(int(highest)))
		switch count := d.readUntyped(cells[c:], columns); {
		case !d.sound():
			return false
		case t != templated:
			d.readTyped(cells[c:], columns, count, t)
		case !d.readTemplated(cells[c:], columns, count):
			return false
		}
	}
	return d.sound()
}

// pending stands for a typed cell that has not been read yet.
func pending() column.Span { return column.SpanOf(math.MaxInt32, 1) }

// readUntyped fills in the first of cells and those below it, and returns how many it has left pending.
func (d *Decoder) readUntyped(cells []column.Span, columns int) int {
	d.classes = column.Resize(d.classes, (len(cells)+columns-1)/columns)
	d.coder.Numbers(d.classes, 1)
	var counts [plainCell + 1]int
	for _, class := range d.classes {
		counts[min(class, plainCell)]++
	}
	d.plain = column.Resize(d.plain, counts[plainCell])
	d.data = d.coder.Rows(d.plain, d.data, d.limit)
	plain := d.plain
	for row, class := range d.classes {
		switch cell := &cells[row*columns]; class {
		case typedCell:
			*cell = pending()
		case nullCell:
			*cell = null()
		default:
			*cell, plain = plain[0], plain[1:]
		}
	}
	return counts[typedCell]
}

func (d *Decoder) readTyped(cells []column.Span, columns, count int, t cellType) {
	d.major, d.minor = column.Resize(d.major, count), column.Resize(d.minor, count)
	d.coder.Numbers(d.major, 8)
	d.coder.Numbers(d.minor, 8)
	data := d.data
	for at, i := 0, 0; i < count && len(data) <= d.limit; at += columns {
		if start := len(data); cells[at] == pending() {
			data = t.format(data, value{d.major[i], d.minor[i]})
			cells[at] = column.SpanOf(start, len(data)-start)
			i++
		}
	}
	d.data = data
}

func (d *Decoder) readTemplated(cells []column.Span, columns, count int) bool {
	width := d.coder.Count(maxSlots)
	if d.slotsLeft -= width * count; width == 0 || d.slotsLeft < 0 {
		return false
	}
	literals := make([]column.Span, width+1)
	d.data, d.slots = d.coder.Rows(literals, d.data, d.limit), column.Resize(d.slots, width*count)
	if !d.readColumns(d.slots, width, templated-1) || slices.Contains(d.slots, null()) {
		return false
	}
	data := d.data
	for at, slots := 0, d.slots; len(slots) > 0; at += columns {
		if cells[at] != pending() {
			continue
		}
		start := len(data)
		for i, slot := range slots[:width] {
			if data = append(append(data, literals[i].In(data)...), slot.In(data)...); len(data) > d.limit {
				return false
			}
		}
		data = append(data, literals[width].In(data)...)
		cells[at], slots = column.SpanOf(start, len(data)-start), slots[width:]
	}
	d.data = data
	return true
}

func (d *Decoder) join(dst []byte, size int) ([]byte, error) {
	start, cells, odd := len(dst), d.cells, d.odd
	dst, d.ends = slices.Grow(dst, size), column.Resize(d.ends, len(d.isOdd))
	for i, isOdd := range d.isOdd {
		switch {
		case isOdd != 0:
			dst, odd = append(dst, odd[0].In(d.data)...), odd[1:]
		case d.shape >= text:
			dst, cells = d.appendLine(dst, cells[:d.columns]), cells[d.columns:]
		default:
			dst, cells = d.appendTuple(dst, cells[:d.columns]), cells[d.columns:]
		}
		// A row's cells are in different columns, so they add up to no more than d.data.
		if d.ends[i] = uint32(len(dst) - start); len(dst)-start > size {
			break
		}
	}
	if len(dst)-start != size {
		return nil, errShape
	}
	return dst, nil
}

func (d *Decoder) appendLine(dst []byte, cells []column.Span) []byte {
	for _, cell := range cells {
		if cell == null() {
			dst = append(dst, d.null()...)
		} else {
			dst = append(dst, cell.In(d.data)...)
		}
		dst = append(dst, d.delimiter)
	}
	if dst = dst[:len(dst)-1]; d.crlf {
		dst = append(dst, '\r')
	}
	return append(dst, '\n')
}

func (d *Decoder) appendTuple(dst []byte, cells []column.Span) []byte {
	start := len(dst)
	if d.shape == dataRows {
		dst = append(dst, 'D', 0, 0, 0, 0)
	}
	dst = be.AppendUint16(dst, uint16(len(cells)))
	for _, cell := range cells {
		if cell == null() {
			dst = be.AppendUint32(dst, nullLength)
		} else {
			content := cell.In(d.data)
			dst = append(be.AppendUint32(dst, uint32(len(content))), content...)
		}
	}
	if d.shape == dataRows {
		be.PutUint32(dst[start+1:], uint32(len(dst)-start-1))
	}
	return dst
}
