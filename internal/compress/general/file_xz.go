package general

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/ulikunitz/xz"
	"github.com/ulikunitz/xz/lzma"
)

func newXZFileReader(src *bufio.Reader) (io.Reader, error) {
	guard := &xzGuard{src: src}
	guard.measure = guard.streamHeader
	decoder, err := xz.ReaderConfig{DictCap: lzma.MinDictCap}.NewReader(guard)
	if err != nil {
		return nil, err
	}
	return decoder, nil
}

// xzGuard passes an xz file on unchanged, and follows its outline for two faults
// that the library lets through: a dictionary of up to 4 GiB, and a cut between
// blocks. The library checks everything else.
type xzGuard struct {
	src     *bufio.Reader
	measure func() (int, error) // returns the length of the next piece, and sets its successor
	left    int                 // of the current piece
	offset  int64

	checkSize    int
	indexNumbers uint64 // still to come
}

func (g *xzGuard) Read(p []byte) (n int, err error) {
	if g.left == 0 {
		if g.left, err = g.measure(); err != nil {
			return 0, err
		}
	}
	n, err = g.src.Read(p[:min(len(p), g.left)])
	g.left -= n
	g.offset += int64(n)
	return n, noFileEnd(err)
}

func (g *xzGuard) peek(n int) ([]byte, error) {
	b, err := g.src.Peek(n)
	return b, noFileEnd(err)
}

// padded adds to a length what brings its end to a multiple of four in the file.
func (g *xzGuard) padded(length int) int { return length + int(-(g.offset+int64(length))&3) }

const xzHeaderSize, xzFooterSize, xzCRCSize = 12, 12, 4

func (g *xzGuard) streamHeader() (int, error) {
	if first, err := g.src.Peek(1); err != nil {
		return 0, err // the one place where the file may end
	} else if first[0] == 0 {
		return 4, nil // padding between streams
	}
	header, err := g.peek(xzHeaderSize)
	if err != nil {
		return 0, err
	}
	g.checkSize, g.measure = 0, g.blockHeader
	if kind := header[7] & 0x0F; kind != 0 {
		g.checkSize = 4 << ((kind - 1) / 3)
	}
	return xzHeaderSize, nil
}

func (g *xzGuard) blockHeader() (int, error) {
	first, err := g.peek(1)
	if err != nil {
		return 0, err
	}
	if first[0] == 0 {
		g.measure = g.indexCount
		return 1, nil
	}
	header, err := g.peek((int(first[0]) + 1) * 4)
	if err != nil {
		return 0, err
	}
	filter := header[2:]
	for _, hasSize := range []byte{0x40, 0x80} {
		if _, n := binary.Uvarint(filter); header[1]&hasSize != 0 && n > 0 {
			filter = filter[n:]
		}
	}
	if len(filter) < 3 || !bytes.HasPrefix(filter, []byte{0x21, 1}) {
		return 0, errors.New("a block is damaged, or uses a filter other than LZMA2")
	}
	if size, err := lzma.DecodeDictCap(filter[2]); err == nil && size > maxStreamWindow {
		return 0, fmt.Errorf("its dictionary of %d MiB is over the limit of %d MiB; compress it again with a smaller one", size>>20, maxStreamWindow>>20)
	}
	g.measure = g.chunk
	return len(header), nil
}

func (g *xzGuard) chunk() (int, error) {
	head, err := g.peek(5) // after the last chunk come at least an index and a footer
	if err != nil {
		return 0, err
	}
	switch control := head[0]; {
	case control == 0:
		g.measure = g.blockHeader
		return g.padded(1) + g.checkSize, nil
	case control < 0x80: // stored
		return 3 + int(binary.BigEndian.Uint16(head[1:])) + 1, nil
	case control < 0xC0:
		return 5 + int(binary.BigEndian.Uint16(head[3:])) + 1, nil
	default: // with new properties
		return 6 + int(binary.BigEndian.Uint16(head[3:])) + 1, nil
	}
}

func (g *xzGuard) indexCount() (int, error) {
	blocks, length, err := g.number()
	g.indexNumbers, g.measure = 2*blocks, g.indexNumber
	return length, err
}

func (g *xzGuard) indexNumber() (int, error) {
	if g.indexNumbers == 0 {
		g.measure = g.streamHeader
		return g.padded(0) + xzCRCSize + xzFooterSize, nil
	}
	g.indexNumbers--
	_, length, err := g.number()
	return length, err
}

func (g *xzGuard) number() (value uint64, length int, err error) {
	b, err := g.peek(binary.MaxVarintLen64) // the footer follows
	if err != nil {
		return 0, 0, err
	}
	if value, length = binary.Uvarint(b); length <= 0 {
		return 0, 0, errors.New("the index is damaged")
	}
	return value, length, nil
}
