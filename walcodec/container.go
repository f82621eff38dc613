package walcodec

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/pgcinch/pgcinch/internal/compress/column"
)

// These values reach disk.
const (
	magic = "\xC1NCH"

	// featureDictionary is reserved for files that need a dictionary or an earlier segment.
	featureDictionary = 0x01

	maxFrameSize = 16 << 20
	// maxStoredSize leaves room for a frame that grew; no encoder comes near it.
	maxStoredSize = 8 * maxFrameSize
)

type frameKind uint8

const (
	kindEnd  frameKind = 0
	kindZstd frameKind = 1
	kindWAL  frameKind = 2
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// frame is a stretch of the input that is coded on its own.
type frame struct {
	kind     frameKind
	size     int    // of the original bytes
	zeroTail int    // how many of them, at the end, are zeros that the payload leaves out
	digest   uint64 // XXH64 of the original bytes before the zero tail
	payload  []byte

	offset int64 // where a frame that was read began in the input
}

// frameWriter writes one file. Each checksum covers all of the file before it,
// earlier checksums aside, so a lost or moved frame is noticed too.
type frameWriter struct {
	dst     io.Writer
	started bool
	crc     uint32
	total   uint64
}

func (w *frameWriter) writeFrame(f *frame) error {
	w.total += uint64(f.size)
	head := []byte{byte(f.kind)}
	for _, n := range []int{f.size, f.zeroTail, len(f.payload)} {
		head = binary.AppendUvarint(head, uint64(n))
	}
	return w.writeChecked(binary.LittleEndian.AppendUint64(head, f.digest), f.payload)
}

func (w *frameWriter) writeEnd() error {
	return w.writeChecked(binary.AppendUvarint([]byte{byte(kindEnd)}, w.total), nil)
}

func (w *frameWriter) writeChecked(head, payload []byte) error {
	if !w.started {
		w.started = true
		head = append(append([]byte(magic), FormatVersion, 0), head...)
	}
	w.crc = crc32.Update(crc32.Update(w.crc, castagnoli, head), castagnoli, payload)
	for _, part := range [][]byte{head, payload, binary.LittleEndian.AppendUint32(nil, w.crc)} {
		if len(part) == 0 {
			continue
		}
		if n, err := w.dst.Write(part); err != nil {
			return err
		} else if n < len(part) {
			return io.ErrShortWrite
		}
	}
	return nil
}

// frameReader reads the frames of one or more concatenated files.
type frameReader struct {
	src    *bufio.Reader
	offset int64
	files  int
	inFile bool
	crc    uint32
	total  uint64
	err    error // the first failure; later reads yield zeros
}

// readFrame fills f, reusing its payload's memory, once the stored bytes have
// passed their checksum. It returns io.EOF after the end of the last file.
func (r *frameReader) readFrame(f *frame) error {
	for r.err == nil {
		if !r.inFile {
			r.readFileHeader()
		}
		f.offset = r.offset
		if f.kind = frameKind(r.byte()); f.kind == kindEnd {
			r.readEnd()
			continue
		}
		f.size = int(r.number(maxFrameSize))
		f.zeroTail = int(r.number(uint64(f.size)))
		stored := int(r.number(maxStoredSize))
		var digest [8]byte
		r.read(digest[:])
		f.digest = binary.LittleEndian.Uint64(digest[:])
		f.payload = r.readPayload(f.payload, stored)
		r.checkSum()
		r.total += uint64(f.size)
		break
	}
	return r.err
}

func (r *frameReader) readFileHeader() {
	start, err := r.src.Peek(len(magic))
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		r.err = err
	case len(start) == 0 && r.files > 0:
		r.err = io.EOF
	case len(start) == 0:
		r.err = fmt.Errorf("%w: it is empty", ErrFormat)
	case bytes.HasPrefix([]byte(magic), start):
	case r.files > 0:
		r.fail("other data follows the end of the file")
	default:
		r.err = ErrFormat
	}
	r.crc, r.total = 0, 0
	var header [len(magic) + 2]byte
	r.read(header[:])
	version, features := header[len(magic)], header[len(magic)+1]
	switch {
	case r.err != nil:
		return
	case version != FormatVersion:
		r.err = fmt.Errorf("%w: its format version is %d, and this release reads %d; upgrade pgcinch", ErrUnsupported, version, FormatVersion)
	case features == featureDictionary:
		r.err = fmt.Errorf("%w: it needs a dictionary, which this release cannot use; upgrade pgcinch", ErrUnsupported)
	case features != 0:
		r.err = fmt.Errorf("%w: it needs the unknown features %#02x; upgrade pgcinch", ErrUnsupported, features)
	}
	r.inFile = true
	r.files++
}

func (r *frameReader) readEnd() {
	total := r.number(1<<64 - 1)
	r.checkSum()
	if total != r.total {
		r.fail("the frames do not add up to the stated length")
	}
	r.inFile = false
}

// readPayload takes memory only as bytes arrive: no checksum has vouched for size yet.
func (r *frameReader) readPayload(buf []byte, size int) []byte {
	const firstStep = 4 << 20
	buf = buf[:0]
	for len(buf) < size && r.err == nil {
		have := len(buf)
		step := min(size-have, max(firstStep, have))
		buf = slices.Grow(buf, step+column.Slack)[:have+step]
		r.read(buf[have:])
	}
	return buf
}

func (r *frameReader) checkSum() {
	want := r.crc
	var stored [4]byte
	r.read(stored[:])
	r.crc = want
	if binary.LittleEndian.Uint32(stored[:]) != want {
		r.fail("the stored bytes fail their checksum")
	}
}

func (r *frameReader) number(limit uint64) uint64 {
	var encoded [binary.MaxVarintLen64]byte
	for i := range encoded {
		if encoded[i] = r.byte(); encoded[i] < 0x80 {
			break
		}
	}
	value, n := binary.Uvarint(encoded[:])
	if n <= 0 || value > limit {
		r.fail("a length is out of range")
		return 0
	}
	return value
}

func (r *frameReader) byte() byte {
	var b [1]byte
	r.read(b[:])
	return b[0]
}

func (r *frameReader) read(p []byte) {
	if r.err != nil {
		return
	}
	n, err := io.ReadFull(r.src, p)
	r.offset += int64(n)
	r.crc = crc32.Update(r.crc, castagnoli, p[:n])
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		r.fail("it is cut short")
	} else {
		r.err = err
	}
}

func (r *frameReader) fail(cause string) {
	if r.err == nil {
		r.err = fmt.Errorf("%w: %s, at byte %d", ErrCorrupt, cause, r.offset)
	}
}
