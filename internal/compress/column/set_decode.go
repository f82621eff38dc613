package column

import (
	"errors"
	"slices"

	"github.com/pgcinch/pgcinch/internal/sys/simd"
	"github.com/pgcinch/pgcinch/internal/sys/workers"
)

var (
	errDirectory = errors.New("the directory of columns is invalid")
	errMismatch  = errors.New("the columns do not match what is built from them")
)

// Decode fills the Set from coded, for taking values. It refuses a Set with
// more than limit values, or with more than limit bytes of rows. The workers are as
// for Encode. The Set refers to coded until its next use.
func (s *Set) Decode(coded []byte, limit int, own *Decoder, workers *workers.Pool[Decoder]) error {
	own.in, own.failed, own.Extended = slices.Grow(coded, Slack), false, s.Extended
	s.directory = Resize(s.directory, own.count(limit))
	own.bytes(s.directory)
	blocks := own.in

	own.in, s.blocks = s.directory, s.blocks[:0]
	s.ints.reset(1, nil)
	s.rows.reset(2, nil)
	values, rowBytes, space := 0, 0, 0
	for _, t := range s.tables() {
		total := t.readEntries(own, limit-values)
		values += total
		for start := 0; start < total && !own.failed; {
			b := block{table: t, start: start, count: own.count(min(total-start, maxBlockCount)), rowsAt: space}
			size := own.count(len(blocks))
			own.require(b.count > 0 && size > 0)
			b.coded, blocks = blocks[:size], blocks[size:]
			if t == &s.rows {
				b.rowBytes = own.count(limit - rowBytes)
				rowBytes += b.rowBytes
				if s.Extended {
					b.rowBytes += b.count // rowsTerminated leaves a zero after each
				}
				space += b.rowBytes + Slack
			}
			s.blocks = append(s.blocks, b)
			start += b.count
		}
		if !own.failed {
			t.decoded = t.memory.take(total * t.stride)
		}
	}
	if !own.require(len(own.in) == 0 && len(blocks) == 0) {
		return errDirectory
	}
	s.rowBytes = Resize(s.rowBytes, space)
	s.rows.buf = s.rowBytes
	return workers.Each(own, len(s.blocks), func(d *Decoder, i int) error {
		d.Extended = s.Extended
		// Rows, which take the longest, come last in the directory.
		return d.block(&s.blocks[len(s.blocks)-1-i])
	})
}

// readEntries reads the table's groups, and returns how many values they have.
func (t *table) readEntries(d *Decoder, limit int) (total int) {
	n := d.count(min(len(d.in)/2, maxGroups))
	for range n {
		t.entries = append(t.entries, entry{pool: d.count(n)})
	}
	for i := range t.entries {
		t.entries[i].count = d.count(limit - total)
		d.require(t.entries[i].count > 0)
		total += t.entries[i].count
	}
	t.sequence()
	return total
}

func (d *Decoder) block(b *block) error {
	d.in, d.failed = b.coded, false
	d.words.release(0)
	d.spans.release(0)
	t := b.table
	dst := t.decoded[b.start*t.stride:][:b.count*t.stride]
	if t.stride == 1 {
		simd.Narrow32(dst, d.newInts(b.count, 4, 0))
	} else {
		d.parts.used, d.parts.limit = 0, maxDepth*b.rowBytes
		d.opener.allow(b.rowBytes-b.count, maxOpenRatio)
		end := b.rowsAt + b.rowBytes
		for i, row := range d.newRows(b.count, &space{buf: t.buf[:end+Slack], used: b.rowsAt, limit: end}, 0) {
			dst[2*i], dst[2*i+1] = row.at, row.size
		}
	}
	if !d.require(len(d.in) == 0) {
		return errCorrupt
	}
	return nil
}

// Failed reports whether more was taken from a group than it had.
func (s *Set) Failed() bool { return s.ints.failed || s.rows.failed }

// Finish returns an error unless each group was taken whole.
func (s *Set) Finish() error {
	for _, t := range s.tables() {
		if t.failed || t.opened < len(t.entries) || slices.ContainsFunc(t.entries, func(e entry) bool { return e.group.taken != (e.count-1)*t.stride }) {
			return errMismatch
		}
	}
	return nil
}
