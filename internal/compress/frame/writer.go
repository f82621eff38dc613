package frame

import (
	"encoding/binary"
	"hash/crc32"
	"io"
)

// A Writer writes one file. Each checksum covers all of the file before it,
// earlier checksums aside, so a lost or moved frame is noticed too.
type Writer struct {
	dst     io.Writer
	started bool
	crc     uint32
	total   uint64
}

// NewWriter starts a file. Nothing reaches dst before the first Write or End.
func NewWriter(dst io.Writer) *Writer { return &Writer{dst: dst} }

// Write adds a frame.
func (w *Writer) Write(f *Frame) error {
	w.total += uint64(f.Size)
	head := []byte{byte(f.Kind)}
	for _, n := range []int{f.Size, f.ZeroTail, len(f.Payload)} {
		head = binary.AppendUvarint(head, uint64(n))
	}
	return w.writeChecked(binary.LittleEndian.AppendUint64(head, f.Digest), f.Payload)
}

// End completes the file.
func (w *Writer) End() error {
	return w.writeChecked(binary.AppendUvarint([]byte{byte(kindEnd)}, w.total), nil)
}

func (w *Writer) writeChecked(head, payload []byte) error {
	if !w.started {
		w.started = true
		head = append(append([]byte(magic), Version, 0), head...)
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
