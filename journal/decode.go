package journal

import (
	"errors"
	"fmt"
	"slices"

	"github.com/pgcinch/pgcinch/internal/compress/general"
)

var errMalformed = errors.New("its entries are malformed")

// decoder turns frames, in order from a restart point, into entries.
type decoder struct {
	settings settings
	codec    general.Decoder // nil before the first restart point
	keys     dictionary

	in   fields // what is left of the current frame's entries
	left uint64 // and their number

	plain, value []byte
}

// load starts on a frame. Its payload must stay as it is while entries are left.
func (d *decoder) load(f *frame) (err error) {
	if f.restarts() {
		if d.codec == nil || d.settings.codec != f.settings.codec {
			d.codec = f.settings.codec.NewDecoder()
		}
		d.settings = f.settings
		d.codec.Reset()
		d.keys.reset(int(f.settings.keys))
	}
	d.in, d.left = fields{rest: f.payload}, f.count
	if !d.settings.streams() {
		return nil
	}
	size := d.in.size(MaxBatchSize)
	if d.in.bad {
		return errMalformed
	}
	d.plain, err = d.unpack(d.plain, d.in.rest, size)
	d.in.rest = d.plain
	return err
}

// unpack decompresses a piece into buf.
func (d *decoder) unpack(buf, piece []byte, size int) ([]byte, error) {
	buf, err := d.codec.Append(reuse(buf, size), piece, size)
	if err != nil {
		// Not wrapped: a codec's io.EOF must not pass for the end of the journal.
		return nil, fmt.Errorf("it cannot be decompressed: %s", err.Error())
	}
	return buf, nil
}

// reuse empties a buffer that is to hold size bytes, and drops it if it is far too large.
func reuse(buf []byte, size int) []byte {
	if size < cap(buf)/4 {
		return recycle(buf)
	}
	return buf[:0]
}

// next fills in the next entry of the frame, but for its Seq. The slices are valid
// until the next call. With skip, the value is left out.
func (d *decoder) next(e *Entry, skip bool) (err error) {
	in := &d.in
	head := in.uvarint()
	switch n := head >> headBits; {
	case head&headSlot != 0 && n < uint64(len(d.keys.keys)):
		e.Key = slices.Clip(d.keys.keys[n])
	case head&headSlot == 0 && n <= MaxEntrySize:
		if e.Key = in.bytes(int(n)); d.keys.admits(e.Key) {
			d.keys.add(e.Key)
		}
	default:
		return errMalformed
	}

	e.Image, e.Hole = head&headImage != 0, Hole{}
	if e.Image {
		e.Hole = Hole{in.size(MaxEntrySize), in.size(MaxEntrySize)}
	}
	size := in.size(MaxEntrySize - e.Hole.Length)
	stored, packed := size, head&headPacked != 0
	if packed {
		stored = in.size(size)
	}
	e.Value = in.bytes(stored)
	d.left--
	if in.bad || e.Hole.Offset > size || packed && d.settings.streams() || d.left == 0 && len(in.rest) > 0 {
		return errMalformed
	}
	if skip || !packed && e.Hole.Length == 0 {
		return nil
	}

	if packed {
		d.codec.Reset()
		if d.value, err = d.unpack(d.value, e.Value, size); err != nil {
			return err
		}
	} else {
		d.value = append(reuse(d.value, size+e.Hole.Length), e.Value...)
	}
	d.value = openHole(d.value, e.Hole)
	e.Value = slices.Clip(d.value)
	return nil
}

// openHole inserts the zeros of a hole.
func openHole(value []byte, hole Hole) []byte {
	size := len(value)
	value = slices.Grow(value, hole.Length)[:size+hole.Length]
	if hole.Length > 0 {
		copy(value[hole.Offset+hole.Length:], value[hole.Offset:size])
		clear(value[hole.Offset:][:hole.Length])
	}
	return value
}
