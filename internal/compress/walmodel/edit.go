package walmodel

import (
	"bytes"

	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// An edit builds a target from literal bytes and pieces of a base. Its script is
// a list of steps of three 16-bit numbers: take this many literals, then copy
// from this offset of the base, this many bytes. The literals left over come last.
// Records of one shape tend to have the same script, which then costs nothing.
type edit struct {
	script, literals []byte
	covered          int // how much of the target the steps account for
}

const stepSize = 6

func (ed *edit) reset() { ed.script, ed.literals, ed.covered = ed.script[:0], ed.literals[:0], 0 }

// copy adds the step for target[at:at+n], which is also at from in the base.
func (ed *edit) copy(target []byte, at, from, n int) {
	ed.literals = append(ed.literals, target[ed.covered:at]...)
	ed.script = le.AppendUint16(le.AppendUint16(le.AppendUint16(ed.script, uint16(at-ed.covered)), uint16(from)), uint16(n))
	ed.covered = at + n
}

func (ed *edit) finish(target []byte) { ed.literals = append(ed.literals, target[ed.covered:]...) }

// hasSpare reports whether the rows of an edit of target are sure to fit e.buf.
func (e *Encoder) hasSpare(target []byte) bool {
	return e.spare() >= 3*len(target)+stepSize
}

// spareRow returns a copy of row in e.buf.
func (e *Encoder) spareRow(row []byte) []byte {
	e.buf = append(e.buf, row...)
	return e.buf[len(e.buf)-len(row):]
}

func (e *Encoder) putEdit(b *shapeBlock) {
	if b.lastEdit == nil || !bytes.Equal(b.lastEdit, e.edit.script) {
		b.lastEdit = e.spareRow(e.edit.script)
	}
	b.edits.Put(b.lastEdit)
	b.data.Put(e.spareRow(e.edit.literals))
}

func (d *Decoder) takeEdit(b *shapeBlock, base []byte) {
	script, literals := b.edits.Take(), b.data.Take()
	d.require(len(script)%stepSize == 0)
	for ; len(script) >= stepSize && len(d.out) <= d.limit; script = script[stepSize:] {
		skip, from, n := int(le.Uint16(script)), int(le.Uint16(script[2:])), int(le.Uint16(script[4:]))
		if !d.require(skip <= len(literals) && n > 0 && from+n <= len(base)) {
			return
		}
		d.out, literals = append(append(d.out, literals[:skip]...), base[from:from+n]...), literals[skip:]
	}
	d.out = append(d.out, literals...)
}

// tryEdit leaves in e.edit the new row of an update as an edit of the old one,
// if that is known and much of it remains.
func (e *Encoder) tryEdit(r *xlog.Record) bool {
	row := r.Blocks[0].Data[page.LoggedHeaderSize:]
	// The decoder would look for the old row only after it has met this record's own image.
	if len(row) == 0 || r.Blocks[0].Flags&xlog.BlockHasImage != 0 && e.head.oldRowAt == 0 || !e.hasSpare(row) {
		return false
	}
	var old []byte
	if at := int(e.head.oldRowAt); at > 0 {
		old = r.Main[at+page.LoggedHeaderSize:]
	} else if owner := e.relationByName[e.names[0]]; owner != nil {
		old = e.findOldRow(e.buf, owner, r)
	}
	if len(old) == 0 || len(old) > 1<<15 {
		return false
	}
	e.edit.diffRows(old, row)
	return 3*len(e.edit.literals) <= 2*len(row)
}

// diffRows compares whole aligned words, so that a changed field stays whole and
// in the same place from one update to the next. The end is compared first, since
// a field that changes its length moves all after it.
func (ed *edit) diffRows(old, row []byte) {
	ed.reset()
	const firstWord = 1 // a row starts with the last byte of its header's padding
	suffix := 0
	for limit := min(len(old), len(row)); suffix < limit && old[len(old)-1-suffix] == row[len(row)-1-suffix]; {
		if suffix++; suffix+8 <= limit && le.Uint64(old[len(old)-8-suffix:]) == le.Uint64(row[len(row)-8-suffix:]) {
			suffix += 8
		}
	}
	end := min(page.Align(len(row)-suffix-firstWord)+firstWord, len(row))

	equalFrom := 0
	if old[0] != row[0] {
		equalFrom = firstWord
	}
	at := firstWord
	for ; at+8 <= min(end, len(old)); at += 8 {
		if le.Uint64(old[at:]) != le.Uint64(row[at:]) {
			if at > equalFrom {
				ed.copy(row, equalFrom, equalFrom, at-equalFrom)
			}
			equalFrom = at + 8
		}
	}
	if at > equalFrom {
		ed.copy(row, equalFrom, equalFrom, at-equalFrom)
	}
	if n := len(row) - end; n > 0 {
		ed.copy(row, end, len(old)-n, n)
	}
	ed.finish(row)
}

// putIndexEntry codes an index tuple that points to the heap tuple which its
// transaction wrote last, and so is likely to repeat some of that one's fields.
func (e *Encoder) putIndexEntry(b *shapeBlock, tuple []byte, tx *transaction) {
	b.masks.Put(page.IndexFlags(tuple))
	key := tuple[page.IndexHeaderSize:]
	if !e.edit.repeat(b.lastEdit, tx.row, key) {
		e.edit.findFields(tx.row, key)
	}
	// A repeated script takes no spare bytes here, but the decoder counts it each time.
	// To stay within Limit, the edit must be about as short as the tuple.
	if e.hasSpare(key) && len(e.edit.script)+len(e.edit.literals) <= len(tuple)+stepSize {
		e.putEdit(b)
		return
	}
	b.edits.Put(key[:0])
	b.data.Put(key)
}

func (d *Decoder) takeIndexEntry(b *shapeBlock, tx *transaction) {
	flags, at := b.masks.Take(), len(d.out)
	d.require(flags < 8)
	d.out = le.AppendUint64(d.out, 0)
	d.takeEdit(b, tx.row)
	page.PutIndexHeader(d.out[at:], tx.tid, flags)
}

// repeat tries an earlier script, and reports whether it leaves only zeros.
func (ed *edit) repeat(script, base, key []byte) bool {
	ed.reset()
	for ; len(script) >= stepSize; script = script[stepSize:] {
		at, from, n := ed.covered+int(le.Uint16(script)), int(le.Uint16(script[2:])), int(le.Uint16(script[4:]))
		if at+n > len(key) || from+n > len(base) || !bytes.Equal(key[at:at+n], base[from:from+n]) {
			return false
		}
		ed.copy(key, at, from, n)
	}
	ed.finish(key)
	for _, b := range ed.literals {
		if b != 0 {
			return false
		}
	}
	return true
}

// findFields searches base for the pieces of key. It gives up soon, since the
// key of an index on an expression is not there.
func (ed *edit) findFields(base, key []byte) {
	const minPiece, maxMisses, searched = 4, 3, 1024
	ed.reset()
	for at, misses := 0, 0; at+minPiece <= len(key) && misses < maxMisses; {
		from := -1
		if le.Uint32(key[at:]) != 0 {
			from = bytes.Index(base[:min(len(base), searched)], key[at:at+minPiece])
			misses++
		}
		if from < 0 {
			at = at&^3 + 4
			continue
		}
		n := minPiece
		for at+n < len(key) && from+n < len(base) && key[at+n] == base[from+n] {
			n++
		}
		// Zeros at the end may be padding that matches by chance.
		for n > minPiece && key[at+n-1] == 0 {
			n--
		}
		ed.copy(key, at, from, n)
		for at, misses = at+n, misses-1; at%4 != 0 && key[at] == 0; {
			at++
		}
	}
	ed.finish(key)
}
