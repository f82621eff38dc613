package journal

import (
	"io"

	"github.com/pgcinch/pgcinch/internal/compress/general"
)

// A large commit is coded and written a part at a time, so that it is never copied whole.
// The sizes at its start are known only at its end. So they have a fixed width, and are written last.
const (
	partSize = 1 << 20
	wideSize = 5 // bytes of a uvarint that can hold maxPayload
)

// worksInParts reports whether parts that are coded one after another make up a payload.
// Two blocks of snappy or LZ4 are not one block.
func (e *encoder) worksInParts() bool {
	return !e.settings.streams() || e.settings.codec != general.Snappy && e.settings.codec != general.LZ4
}

// writeInParts completes a frame from begin, and returns where it ends.
func (e *encoder) writeInParts(file io.WriterAt, entries []Entry, key frameKey, f frame) (position, error) {
	head := key.appendHeader(nil, &f)
	payloadAt := f.start.offset + int64(len(head)+wideSize)
	w := partWriter{file: file, offset: payloadAt}
	if e.settings.streams() {
		w.codec = e.codec
		w.offset += wideSize // for the size of the entries
	}
	partsAt := w.offset
	var entryHead []byte
	for i := 0; i < len(entries) && w.err == nil; i++ {
		var before, after []byte
		entryHead, before, after, w.err = e.appendHead(entryHead[:0], &entries[i])
		w.write(entryHead)
		w.write(before)
		w.write(after)
	}
	w.flush()
	e.plain, e.packed = recycle(e.plain), recycle(e.packed)

	if head = appendWide(head, w.offset-payloadAt); w.codec != nil {
		head = appendWide(head, w.taken)
	}
	sum := joinChecksums(key.checksum(f.start.offset, head), w.sum, w.offset-partsAt)
	w.writeAt(le.AppendUint32(nil, sum), w.offset)
	w.writeAt(head, f.start.offset)
	return position{w.offset + checksumSize, f.start.seq + f.count}, w.err
}

// appendWide appends a uvarint of wideSize bytes.
func appendWide(dst []byte, n int64) []byte {
	for range wideSize - 1 {
		dst, n = append(dst, byte(n)|0x80), n>>7
	}
	return append(dst, byte(n))
}

// joinChecksums returns checksum(seed, p), given checksum(0, p) and the size of p.
// A CRC is linear, so the seed has the same effect on p as on that many zeros.
func joinChecksums(seed, sum uint32, size int64) uint32 {
	var unseeded uint32
	for ; size > 0; size -= int64(len(zeros)) {
		p := zeros[:min(size, int64(len(zeros)))]
		seed, unseeded = checksum(seed, p), checksum(unseeded, p)
	}
	return sum ^ seed ^ unseeded
}

// partWriter gathers bytes into parts, and writes those in a row. After an error it writes nothing.
type partWriter struct {
	file   io.WriterAt
	codec  general.Encoder // nil if parts are written as they are
	offset int64           // of the next part
	taken  int64           // bytes, before coding
	sum    uint32          // of the parts as written, from the seed 0
	err    error

	part, coded []byte
}

func (w *partWriter) write(p []byte) {
	for len(p) > 0 && w.err == nil {
		n := min(len(p), partSize-len(w.part))
		if w.part, p = append(w.part, p[:n]...), p[n:]; len(w.part) == partSize {
			w.flush()
		}
	}
}

func (w *partWriter) flush() {
	part := w.part
	w.part = part[:0]
	w.taken += int64(len(part))
	if w.codec != nil && len(part) > 0 && w.err == nil {
		w.coded, w.err = w.codec.Append(w.coded[:0], part)
		part = w.coded
	}
	w.writeAt(part, w.offset)
	w.sum = checksum(w.sum, part)
	w.offset += int64(len(part))
}

func (w *partWriter) writeAt(p []byte, offset int64) {
	if w.err == nil {
		_, w.err = w.file.WriteAt(p, offset)
	}
}
