package table

import (
	"bytes"
	"encoding/binary"
	"math/bits"

	"github.com/pgcinch/pgcinch/internal/compress/column"
)

// grid is a batch that has been cut into rows, and its regular rows into cells.
type grid struct {
	dialect
	data     []byte
	cells    []column.Span // row by row
	ends     []uint32      // of all rows
	isOdd    []uint64      // for each row
	odd      []column.Span
	oddBytes int
}

// cut takes apart data, whose first regular row starts at first. It reports whether enough rows are regular.
func (g *grid) cut(data []byte, first int, d dialect) bool {
	*g = grid{dialect: d, data: data, cells: g.cells[:0], ends: g.ends[:0], isOdd: g.isOdd[:0], odd: g.odd[:0]}
	if first > 0 {
		g.addOdd(0, first)
	}
	for at := first; at < len(data); {
		before := len(g.cells)
		end, whole := g.row(at)
		if whole && len(g.cells)-before == g.columns {
			g.ends, g.isOdd = append(g.ends, uint32(end)), append(g.isOdd, 0)
		} else {
			g.cells = g.cells[:before]
			g.addOdd(at, end)
		}
		at = end
	}
	return len(g.ends)-len(g.odd) >= minRows && g.oddBytes <= len(data)/4
}

func (g *grid) addOdd(at, end int) {
	g.ends, g.isOdd, g.odd = append(g.ends, uint32(end)), append(g.isOdd, 1), append(g.odd, column.SpanOf(at, end-at))
	g.oddBytes += end - at
}

// row adds the cells of the row at an offset. It returns where the row ends, and whether the cells make it up.
func (g *grid) row(at int) (end int, whole bool) {
	switch g.shape {
	case dataRows:
		if len(g.data)-at < messageHeader || g.data[at] != 'D' {
			return len(g.data), false
		}
		end, whole = g.tuple(at + messageHeader)
		return end, whole && int(be.Uint32(g.data[at+1:])) == end-at-1
	case tuples:
		return g.tuple(at)
	default:
		return g.line(at)
	}
}

func (g *grid) tuple(at int) (end int, whole bool) {
	data := g.data
	if len(data)-at < 2 {
		return len(data), false
	}
	count := be.Uint16(data[at:])
	for at += 2; count > 0 && len(data)-at >= 4; count-- {
		size := be.Uint32(data[at:])
		if at += 4; size == nullLength {
			g.cells = append(g.cells, null())
			continue
		} else if int64(size) > int64(len(data)-at) {
			break
		}
		g.cells = append(g.cells, column.SpanOf(at, int(size)))
		at += int(size)
	}
	if count > 0 {
		return len(data), false
	}
	return at, true
}

func (g *grid) line(at int) (end int, whole bool) {
	for data, nullText := g.data, g.null(); ; at = end + 1 {
		end = at
		if g.shape == csv && at < len(data) && data[at] == '"' {
			end = g.closingQuote(at + 1)
		}
		if end = nextOf(data, end, g.delimiter, '\n'); end == len(data) {
			return end, false
		}
		cell, last := data[at:end], data[end] == '\n'
		if last && g.crlf {
			if cell, whole = bytes.CutSuffix(cell, []byte{'\r'}); !whole {
				return end + 1, false
			}
		}
		if string(cell) == nullText {
			g.cells = append(g.cells, null())
		} else {
			g.cells = append(g.cells, column.SpanOf(at, len(cell)))
		}
		if last {
			return end + 1, true
		}
	}
}

// closingQuote returns the place after the first quote from at on that is not doubled.
func (g *grid) closingQuote(at int) int {
	for ; ; at += 2 {
		if at = nextOf(g.data, at, '"', '"'); at+1 >= len(g.data) || g.data[at+1] != '"' {
			return min(at+1, len(g.data))
		}
	}
}

// nextOf returns the place of the first a or b from at on, or else the length of data.
func nextOf(data []byte, at int, a, b byte) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; at+8 <= len(data); at += 8 {
		word := binary.LittleEndian.Uint64(data[at:])
		x, y := word^ones*uint64(a), word^ones*uint64(b)
		if found := ((x-ones)&^x | (y-ones)&^y) & highs; found != 0 {
			return at + bits.TrailingZeros64(found)/8
		}
	}
	for at < len(data) && data[at] != a && data[at] != b {
		at++
	}
	return at
}
