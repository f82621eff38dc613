package column

import (
	"bytes"
	"math/bits"
)

// Content tells the encoder what to expect of a group's rows. It affects only
// their size, and the decoder does not need it.
type Content uint8

const (
	// Strings are values of any kind.
	Strings Content = iota
	// Opaque rows have no structure that lines up from one to the next.
	Opaque
	// Structs are packed binary fields, of which rows of one length have the same.
	Structs
	// Fields are aligned fields and counted strings.
	Fields
	// PaddedFields are Fields after one byte of padding.
	PaddedFields
	// SparseFields are Fields after a bitmap of those that are present. The
	// group's variant is the number of bits, and the bitmap is padded to 8n+1 bytes.
	SparseFields
)

// rowsPlan is what is known about a column of rows, and what has been tried on it.
type rowsPlan struct {
	content    Content
	attributes uint32 // of SparseFields
	tried      uint8  // a bit for each operation that must not be applied again
	depth      int
	opens      bool // some rows may be compressed values, or jsonb
}

// paddedPhase is where a row of PaddedFields or SparseFields starts within a word.
const paddedPhase = 7

// bitmapSize returns the length of what comes before the first field of such a row.
func (p rowsPlan) bitmapSize() uint32 { return (p.attributes+55)/64*8 + 1 }

func (p rowsPlan) may(op byte) bool { return p.tried&(1<<op) == 0 && p.depth < maxDepth-1 }

// below returns the plan for what op leaves to be coded.
func (p rowsPlan) below(op byte) rowsPlan {
	p.tried |= 1 << op
	p.depth++
	return p
}

// minRows is the count below which no column of rows is worth taking apart.
const (
	minRows        = 6
	minThriftyRows = 32
)

// rows codes a column of rows.
func (e *Encoder) rows(rows []Span, p rowsPlan) {
	if len(rows) == 0 {
		return
	}
	defer e.words.release(e.words.used)
	defer e.spans.release(e.spans.used)
	if p.opens && e.opener.allowance > 0 && p.depth < maxDepth-1 && e.valueRows(rows, p) {
		return
	}
	p.opens = false
	if len(rows) < minRows || e.Effort.Thrifty && len(rows) < minThriftyRows || p.content == Opaque || p.depth >= maxDepth-1 {
		e.concat(rows)
		return
	}
	start := len(e.out)
	switch {
	case p.content == SparseFields && p.may(rowsPartition):
		e.sparseFields(rows, p)
	case p.content >= Fields:
		e.fields(rows, p)
	default:
		e.strings(rows, p)
	}
	if e.Effort.Trials && !e.mixing && e.out[start] != rowsConcat {
		e.keepSmaller(start, func() { e.concat(rows) })
	}
}

// strings codes rows that have no fields of their own.
func (e *Encoder) strings(rows []Span, p rowsPlan) {
	size := rows[0].size
	oneSize := allOfSize(rows, size)
	if oneSize && (size <= 8 || size <= 16 && p.content == Structs) {
		e.fixedRows(rows, p)
		return
	}
	if p.may(rowsDictionary) && e.rowDictionary(rows, p) || !e.Effort.Fast && e.numbered(rows, p) {
		return
	}
	look := e.lookAt(rows)
	switch {
	case p.may(rowsFront) && p.content == Strings && look.sorted():
		e.front(rows, p)
	case oneSize && look.linesUp(p.content):
		e.fixedRows(rows, p)
	case e.Extended && e.extendedStrings(rows, oneSize, look, p):
	case !oneSize && p.may(rowsPartition) && look.linesUp(p.content) && e.partitionBySize(rows, p):
	case p.content == Structs && look.smallNumbers():
		e.numbers(rows)
	default:
		e.concat(rows)
	}
}

func allOfSize(rows []Span, size uint32) bool {
	for _, row := range rows {
		if row.size != size {
			return false
		}
	}
	return true
}

// look sums up a sample of rows.
type look struct {
	rows, size int
	rising     int // rows that sort after the one before
	prefix     int // bytes shared with the start of the row before

	// Of the rows that have a recent one of the same size:
	peers, peerSize, differing int

	oddSizes, highBytes int // for rows that are read as 16-bit numbers
}

// lookBytes is how much of a row is looked at.
const lookBytes = 256

func (e *Encoder) lookAt(rows []Span) (l look) {
	l.rows = min(len(rows)-1, e.Effort.Sample/4)
	for i := range l.rows {
		at := 1 + samplePosition(i, l.rows, len(rows)-1)
		row, before := rows[at].In(e.buf), rows[at-1].In(e.buf)
		l.oddSizes += len(row) & 1
		row = row[:min(len(row), lookBytes)]
		l.size += len(row)
		l.prefix += CommonPrefix(row, before)
		if bytes.Compare(row, before) >= 0 {
			l.rising++
		}
		for j := 1; j < len(row); j += 2 {
			if row[j] > 3 {
				l.highBytes++
			}
		}
		for peer := at - 1; peer >= max(0, at-32); peer-- {
			if rows[peer].size == rows[at].size {
				l.peers++
				l.peerSize += len(row)
				l.differing += differingBytes(row, rows[peer].In(e.buf))
				break
			}
		}
	}
	return l
}

func (l look) sorted() bool {
	return 8*l.rising >= 7*l.rows && l.prefix >= 2*l.rows && 4*l.prefix >= l.size
}

// linesUp reports whether rows of one size are better coded position by
// position than by searching them for repeated strings.
func (l look) linesUp(content Content) bool {
	few := 8
	if content == Structs {
		few = 16
	}
	return 2*l.peers >= l.rows && (l.differing <= few*l.peers || 4*l.differing <= l.peerSize)
}

// hasPattern reports whether rows of one size differ in just a few places, as addresses and dates do.
func (l look) hasPattern() bool { return l.linesUp(Strings) && 2*l.differing <= l.peerSize }

// isText reports whether the rows are words rather than numbers, which have bytes near zero.
func (l look) isText() bool { return 5*l.highBytes >= 2*l.size-2*l.rows }

func (l look) smallNumbers() bool { return l.oddSizes == 0 && 16*l.highBytes <= l.size }

func differingBytes(a, b []byte) (n int) {
	b = b[:len(a)]
	for i := range a {
		if a[i] != b[i] {
			n++
		}
	}
	return n
}

// CommonPrefix returns how many bytes at their start a and b share.
func CommonPrefix(a, b []byte) int {
	n, limit := 0, min(len(a), len(b))
	for ; n+8 <= limit; n += 8 {
		if differ := le.Uint64(a[n:]) ^ le.Uint64(b[n:]); differ != 0 {
			return n + bits.TrailingZeros64(differ)/8
		}
	}
	for n < limit && a[n] == b[n] {
		n++
	}
	return n
}
