// Package stream compresses, restores and verifies whole streams, in either
// form that pgcinch writes: its own format, or standard zstd.
package stream

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"

	"github.com/pgcinch/pgcinch/internal/compress/general"
	"github.com/pgcinch/pgcinch/internal/compress/pack"
	"github.com/pgcinch/pgcinch/walcodec"
)

// Suffix ends the name of a compressed file.
const Suffix = ".cinch"

// FormatOf is general.SniffFileFormat, but returns Suffix for pgcinch's own format.
func FormatOf(head []byte) general.FileFormat {
	if bytes.HasPrefix(head, []byte("\xC1NCH")) {
		return Suffix
	}
	return general.SniffFileFormat(head)
}

// ErrZstd is Inspect's answer to a standard zstd stream.
var ErrZstd = errors.New("this is a standard zstd stream, which has no parts to show; `pgcinch decompress` reads it")

var errPack = errors.New("this is a pack of WAL segments; `pgcinch wal fetch` gives each of them from the archive")

// Compress writes src to dst in pgcinch's format.
func Compress(dst io.Writer, src io.Reader, opts ...walcodec.Option) error {
	return (&Coder{Options: opts}).Compress(dst, src)
}

// Coder keeps its memory from one stream to the next. It serves one goroutine.
type Coder struct {
	Options []walcodec.Option

	kinds  []walcodec.FrameKind // if set, they override those of Options
	writer *walcodec.Writer
	reader *walcodec.Reader
}

// Allow limits the kinds of frame that Compress writes from now on.
func (c *Coder) Allow(kinds []walcodec.FrameKind) {
	if !slices.Equal(kinds, c.kinds) {
		c.kinds, c.writer = kinds, nil
	}
}

// Compress is like the function of that name.
func (c *Coder) Compress(dst io.Writer, src io.Reader) error {
	if c.writer == nil {
		options := c.Options
		if c.kinds != nil {
			options = append(slices.Clip(options), walcodec.WithFrameKinds(c.kinds...))
		}
		c.writer = walcodec.NewWriter(dst, options...)
	} else {
		c.writer.Reset(dst)
	}
	_, err := c.writer.ReadFrom(src)
	return cmp.Or(err, c.writer.Close())
}

// CompressAs writes src to dst in a standard format.
func CompressAs(format general.FileFormat, dst io.Writer, src io.Reader) error {
	w, err := format.NewWriter(dst)
	if err != nil {
		return err
	}
	if _, err := io.Copy(w, src); err != nil {
		return err // closing would make a part of the input pass for the whole
	}
	return w.Close()
}

// Decompress writes the original bytes of src to dst. They count only if it
// returns nil: zstd checks them at the end.
func Decompress(dst io.Writer, src io.Reader, opts ...walcodec.Option) error {
	return (&Coder{Options: opts}).Decompress(dst, src)
}

// Decompress is like the function of that name.
func (c *Coder) Decompress(dst io.Writer, src io.Reader) error {
	src, isZstd, err := sniff(src)
	if err != nil {
		return err
	}
	var r io.ReadCloser
	switch {
	case isZstd:
		r = general.NewZstdReader(src)
	case c.reader == nil:
		c.reader = walcodec.NewReader(src, c.Options...)
		r = c.reader
	default:
		c.reader.Reset(src)
		r = c.reader
	}
	defer r.Close()
	_, err = io.Copy(dst, r)
	return err
}

// Inspect reports where the bytes of src went.
func Inspect(src io.Reader) (*walcodec.Report, error) {
	src, isZstd, err := sniff(src)
	if err != nil {
		return nil, err
	}
	if isZstd {
		return nil, ErrZstd
	}
	return walcodec.Inspect(src)
}

// sniff looks at the magic number, and returns a reader that still yields all of src.
func sniff(src io.Reader) (whole io.Reader, isZstd bool, err error) {
	magic, err := io.ReadAll(io.LimitReader(src, 4))
	if string(magic) == pack.Magic {
		err = errPack
	}
	return io.MultiReader(bytes.NewReader(magic), src), FormatOf(magic) == general.FileZstd, err
}
