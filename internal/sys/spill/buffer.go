// Package spill holds streams in memory, and what is too large for that in a temporary file.
package spill

import (
	"errors"
	"fmt"
	"io"
	"os"
)

const (
	bufferChunk = 256 << 10
	// maxInMemory holds a segment of the default size, even one that grew.
	maxInMemory = 20 << 20
)

// ErrNoRoom means that a temporary file has failed. That says nothing about the stream.
var ErrNoRoom = errors.New("needs room in $TMPDIR")

func noRoom(cause error) error { return fmt.Errorf("a file this large %w: %w", ErrNoRoom, cause) }

// Buffer holds a stream so that it can be read many times. What exceeds 20 MiB
// goes to a nameless temporary file. The zero value is ready; the owner defers Close.
type Buffer struct {
	chunks   [][]byte // all but the last are full
	overflow *os.File
	size     int64
}

func (b *Buffer) Write(p []byte) (int, error) {
	written := 0
	for written < len(p) && b.size < maxInMemory {
		at := int(b.size % bufferChunk)
		if at == 0 {
			b.chunks = append(b.chunks, make([]byte, bufferChunk))
		}
		n := copy(b.chunks[len(b.chunks)-1][at:], p[written:])
		written += n
		b.size += int64(n)
	}
	if written == len(p) {
		return written, nil
	}
	if b.overflow == nil {
		file, err := os.CreateTemp("", "pgcinch-")
		if err != nil {
			return written, noRoom(err)
		}
		b.overflow = file
		_ = os.Remove(file.Name()) // at worst it stays behind
	}
	n, err := b.overflow.Write(p[written:])
	if b.size += int64(n); err != nil {
		err = noRoom(err)
	}
	return written + n, err
}

// PadTo adds zeros until the stream has a size.
func (b *Buffer) PadTo(size int64) (err error) {
	for zeros := make([]byte, bufferChunk); b.size < size && err == nil; {
		_, err = b.Write(zeros[:min(bufferChunk, size-b.size)])
	}
	return err
}

// ReadAt implements io.ReaderAt.
func (b *Buffer) ReadAt(p []byte, offset int64) (int, error) {
	read := 0
	for end := min(b.size, maxInMemory); read < len(p) && offset < end; {
		chunk := b.chunks[offset/bufferChunk][offset%bufferChunk:]
		n := copy(p[read:], chunk[:min(int64(len(chunk)), end-offset)])
		read += n
		offset += int64(n)
	}
	switch {
	case read == len(p):
		return read, nil
	case b.overflow == nil:
		return read, io.EOF
	}
	n, err := b.overflow.ReadAt(p[read:], offset-maxInMemory)
	return read + n, err
}

// Content returns a reader of all that has been written so far.
func (b *Buffer) Content() *io.SectionReader { return io.NewSectionReader(b, 0, b.size) }

// Close empties the Buffer.
func (b *Buffer) Close() {
	if b.overflow != nil {
		_ = b.overflow.Close() // its content is not wanted
	}
	*b = Buffer{}
}
