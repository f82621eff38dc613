package table

import (
	"encoding/binary"

	"github.com/pgcinch/pgcinch/internal/compress/column"
)

// An Encoder codes one table at a time. It holds only scratch memory.
type Encoder struct {
	grid
	classes, major, minor []uint64
	plain, slots          []column.Span
	sampled               [][]byte
}

// CutDataRows takes apart whole DataRow messages, and reports whether they are
// worth coding by columns. They need column.Slack bytes of capacity past their end.
func (e *Encoder) CutDataRows(messages []byte) bool {
	if len(messages) < messageHeader+2 {
		return false
	}
	columns := int(be.Uint16(messages[messageHeader:]))
	return columns > 0 && columns <= maxColumns && e.cut(messages, 0, dialect{shape: dataRows, columns: columns})
}

// CutCopy does the same for any stretch of the data of a COPY.
func (e *Encoder) CutCopy(data []byte) bool { return e.cutCopy(data) }

// RowEnds returns where each row of the table ends.
func (e *Encoder) RowEnds() []uint32 { return e.ends }

// Append appends the code for the table that was just cut.
func (e *Encoder) Append(dst []byte, coder *column.Encoder) []byte {
	crlf := 0
	if e.crlf {
		crlf = 1
	}
	for _, n := range []int{len(e.data), int(e.shape), int(e.delimiter), crlf, e.columns, len(e.ends)} {
		dst = binary.AppendUvarint(dst, uint64(n))
	}
	dst = coder.AppendRows(coder.AppendNumbers(dst, e.isOdd, 1), e.data, e.odd)
	return e.appendColumns(dst, e.cells, e.columns, coder, templated)
}

// appendColumns codes cells, which are given row by row, with types up to a highest.
func (e *Encoder) appendColumns(dst []byte, cells []column.Span, columns int, coder *column.Encoder, highest cellType) []byte {
	rows := len(cells) / columns
	for c := range columns {
		t, shared := guessType(e.sample(cells[c:], columns), highest)
		if shared != nil {
			e.slots = e.slots[:0]
		}
		classes, major, minor, plain := column.Resize(e.classes, rows), column.Resize(e.major, rows)[:0], column.Resize(e.minor, rows)[:0], column.Resize(e.plain, rows)[:0]
		for row := range classes {
			cell, fits := cells[row*columns+c], false
			if cell == null() {
				classes[row] = nullCell
				continue
			} else if shared != nil {
				e.slots, fits = shared.appendSlots(e.slots, e.data, cell)
			} else if v, ok := t.parse(cell.In(e.data)); ok {
				major, minor, fits = append(major, v.major), append(minor, v.minor), true
			}
			if classes[row] = typedCell; !fits {
				classes[row], plain = plainCell, append(plain, cell)
			}
		}
		e.classes, e.major, e.minor, e.plain = classes, major, minor, plain
		dst = coder.AppendRows(coder.AppendNumbers(append(dst, byte(t)), classes, 1), e.data, plain)
		if shared == nil {
			dst = coder.AppendNumbers(coder.AppendNumbers(dst, major, 8), minor, 8)
			continue
		}
		literals := make([]column.Span, len(shared))
		for i, literal := range shared {
			literals[i] = column.SpanOf(cap(e.data)-cap(literal), len(literal))
		}
		dst = coder.AppendRows(binary.AppendUvarint(dst, uint64(shared.slots())), e.data, literals)
		if len(e.slots) > 0 {
			dst = e.appendColumns(dst, e.slots, shared.slots(), coder, templated-1)
		}
	}
	return dst
}

// sample returns some of the values in the first of cells and below it.
func (e *Encoder) sample(cells []column.Span, columns int) [][]byte {
	const size = 16
	sample, stride := e.sampled[:0], len(cells)/columns/(2*size)*columns
	for at := 0; at < len(cells) && len(sample) < size; at += columns {
		if cells[at] != null() {
			sample = append(sample, cells[at].In(e.data))
			at += stride
		}
	}
	e.sampled = sample
	return sample
}

// guessType returns the first type that most of a sample has.
func guessType(sample [][]byte, highest cellType) (cellType, template) {
	for t := untyped + 1; t < templated; t++ {
		fitting := 0
		for _, cell := range sample {
			if _, ok := t.parse(cell); ok {
				fitting++
			}
		}
		if 4*fitting > 3*len(sample) {
			return t, nil
		}
	}
	if highest == templated {
		if shared := learnTemplate(sample); shared != nil {
			return templated, shared
		}
	}
	return untyped, nil
}
