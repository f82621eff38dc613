package frame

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

// A Reader reads the frames of one or more concatenated files.
type Reader struct {
	src    *bufio.Reader
	offset int64
	files  int
	inFile bool
	crc    uint32
	total  uint64
	err    error // the first failure; later reads yield zeros
}

// NewReader returns a Reader of src, which it buffers.
func NewReader(src io.Reader) *Reader { return &Reader{src: bufio.NewReader(src)} }

// Reset starts on another input, and keeps the buffer.
func (r *Reader) Reset(src io.Reader) {
	r.src.Reset(src)
	*r = Reader{src: r.src}
}

// Offset returns how many bytes have been read.
func (r *Reader) Offset() int64 { return r.offset }

// Files returns how many files have begun.
func (r *Reader) Files() int { return r.files }

// Err returns what Next has failed with, and will go on returning.
func (r *Reader) Err() error { return r.err }

// Next fills f, reusing its payload's memory, once the stored bytes have
// passed their checksum. It returns io.EOF after the end of the last file.
func (r *Reader) Next(f *Frame) error {
	for r.err == nil {
		if !r.inFile {
			r.readFileHeader()
		}
		f.Offset = r.offset
		if f.Kind = Kind(r.byte()); f.Kind == kindEnd {
			r.readEnd()
			continue
		}
		f.Size = int(r.number(MaxSize))
		f.ZeroTail = int(r.number(uint64(f.Size)))
		stored := int(r.number(maxStoredSize))
		var digest [8]byte
		r.read(digest[:])
		f.Digest = binary.LittleEndian.Uint64(digest[:])
		f.Payload = r.readPayload(f.Payload, stored)
		r.verifyCheck()
		r.total += uint64(f.Size)
		break
	}
	return r.err
}

func (r *Reader) readFileHeader() {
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
	case version != Version:
		r.err = fmt.Errorf("%w: its format version is %d, and this release reads %d; upgrade pgcinch", ErrUnsupported, version, Version)
	case features == featureDictionary:
		r.err = fmt.Errorf("%w: it needs a dictionary, which this release cannot use; upgrade pgcinch", ErrUnsupported)
	case features != 0:
		r.err = fmt.Errorf("%w: it needs the unknown features %#02x; upgrade pgcinch", ErrUnsupported, features)
	}
	r.inFile = true
	r.files++
}

func (r *Reader) readEnd() {
	total := r.number(1<<64 - 1)
	r.verifyCheck()
	if total != r.total {
		r.fail("the frames do not add up to the stated length")
	}
	r.inFile = false
}

// readPayload allocates only as bytes arrive, because size has not passed the checksum yet.
func (r *Reader) readPayload(buf []byte, size int) []byte {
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

func (r *Reader) verifyCheck() {
	want := r.crc
	var stored [4]byte
	r.read(stored[:])
	r.crc = want
	if binary.LittleEndian.Uint32(stored[:]) != want {
		r.fail("the stored bytes fail their checksum")
	}
}

func (r *Reader) number(limit uint64) uint64 {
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

func (r *Reader) byte() byte {
	var b [1]byte
	r.read(b[:])
	return b[0]
}

func (r *Reader) read(p []byte) {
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

func (r *Reader) fail(cause string) {
	if r.err == nil {
		r.err = fmt.Errorf("%w: %s, at byte %d", ErrCorrupt, cause, r.offset)
	}
}
