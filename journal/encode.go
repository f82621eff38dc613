package journal

import (
	"encoding/binary"
	"io"
	"slices"

	"github.com/pgcinch/pgcinch/internal/compress/general"
)

// An entry in a payload:
//
//	head    uvarint: the bits below, and above them the key's length or its slot
//	key     unless it has a slot
//	hole    two uvarints, offset and length, in an image
//	size    uvarint: of the value without its hole
//	packed  uvarint: the size as stored, if the value is compressed alone
//	value
const (
	headSlot   = 1 << 0
	headImage  = 1 << 1
	headPacked = 1 << 2
	headBits   = 3
)

// keptBuffer is the most memory that a buffer keeps once it is no longer needed.
const keptBuffer = 4 << 20

// recycle empties a buffer for reuse, so that one huge entry does not pin memory for ever.
func recycle(buf []byte) []byte {
	if cap(buf) > keptBuffer {
		return nil
	}
	return buf[:0]
}

// encoder turns commits into frames.
type encoder struct {
	options    Options
	settings   settings
	codec      general.Encoder
	keys       indexedDictionary
	untilReset int // bytes of entries; the next frame is a restart point unless it is positive

	out, plain, packed []byte
}

func newEncoder(options Options) *encoder {
	s := options.settings()
	if s.codec == general.Zstd && s.streams() {
		return &encoder{options: options, settings: s, codec: &zstdStream{}}
	}
	return &encoder{options: options, settings: s, codec: s.codec.NewEncoder()}
}

// restart makes the next frame independent of all before it.
func (e *encoder) restart() { e.untilReset = 0 }

// write writes the frame for a commit of size bytes, and returns where it ends.
func (e *encoder) write(file io.WriterAt, entries []Entry, size int, key frameKey, at position, flags byte) (position, error) {
	if size > keptBuffer && e.worksInParts() {
		return e.writeInParts(file, entries, key, e.begin(entries, size, at, flags))
	}
	f, err := e.encode(entries, size, key, at, flags)
	if err == nil {
		_, err = file.WriteAt(f.bytes, at.offset)
	}
	return f.end(), err
}

// begin returns a frame that has no payload yet, and makes it a restart point if one is due.
func (e *encoder) begin(entries []Entry, size int, at position, flags byte) frame {
	f := frame{flags: flags, settings: e.settings, start: at, count: uint64(len(entries))}
	if e.untilReset <= 0 {
		f.flags |= flagRestart
		e.codec.Reset()
		e.keys.reset(int(e.settings.keys))
		e.untilReset = e.options.RestartSize
	}
	e.untilReset -= size
	return f
}

// encode returns a whole frame. It is valid until the next call.
func (e *encoder) encode(entries []Entry, size int, key frameKey, at position, flags byte) (_ frame, err error) {
	f := e.begin(entries, size, at, flags)
	out := slices.Grow(e.out, maxFrameHeader)[:maxFrameHeader]
	if e.settings.streams() {
		if e.plain, err = e.appendEntries(slices.Grow(e.plain, size), entries); err == nil {
			out, err = e.codec.Append(binary.AppendUvarint(out, uint64(len(e.plain))), e.plain)
		}
	} else {
		out, err = e.appendEntries(out, entries)
	}
	if err == nil {
		out = key.seal(&f, out)
	}
	e.out, e.plain, e.packed = recycle(out), recycle(e.plain), recycle(e.packed)
	return f, err
}

func (e *encoder) appendEntries(dst []byte, entries []Entry) ([]byte, error) {
	for i := range entries {
		head, before, after, err := e.appendHead(dst, &entries[i])
		if err != nil {
			return nil, err
		}
		dst = append(append(head, before...), after...)
	}
	return dst, nil
}

// appendHead appends all of an entry but its value. It returns the value as it is to
// be stored, in two parts that are valid until the next call.
func (e *encoder) appendHead(dst []byte, entry *Entry) (_, before, after []byte, _ error) {
	key, head := entry.Key, len(entry.Key)<<headBits
	if slot, found := e.keys.find(key); found {
		key, head = nil, slot<<headBits|headSlot
	}
	hole := entry.Hole
	if entry.Image || hole.Length > 0 {
		head |= headImage
	}
	before, after = entry.Value[:hole.Offset], entry.Value[hole.Offset+hole.Length:]
	size := len(before) + len(after)
	if e.packsAlone(size, head&headImage != 0) {
		if err := e.pack(before, after); err != nil {
			return nil, nil, nil, err
		}
		var length [binary.MaxVarintLen64]byte
		if binary.PutUvarint(length[:], uint64(len(e.packed)))+len(e.packed) < size {
			head |= headPacked
		}
	}

	dst = append(binary.AppendUvarint(dst, uint64(head)), key...)
	if head&headImage != 0 {
		dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(hole.Offset)), uint64(hole.Length))
	}
	dst = binary.AppendUvarint(dst, uint64(size))
	if head&headPacked != 0 {
		return binary.AppendUvarint(dst, uint64(len(e.packed))), e.packed, nil, nil
	}
	return dst, before, after, nil
}

// packsAlone reports whether a value is worth an attempt to compress it by itself.
func (e *encoder) packsAlone(size int, image bool) bool {
	switch o := &e.options; {
	case o.Codec == None || size == 0:
		return false
	case o.Mode == Record:
		return size >= o.MinRecordSize && size <= o.MaxRecordSize
	default:
		return o.Mode == Images && image
	}
}

// pack compresses the two sides of a hole into e.packed.
func (e *encoder) pack(before, after []byte) (err error) {
	if len(before) > 0 {
		e.plain = append(append(e.plain[:0], before...), after...)
		after = e.plain
	}
	e.codec.Reset()
	e.packed, err = e.codec.Append(e.packed[:0], after)
	return err
}
