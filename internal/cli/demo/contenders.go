package demo

import (
	"bytes"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/pgcinch/pgcinch/internal/archive/stream"
	"github.com/pgcinch/pgcinch/walcodec"
)

// Result is one codec's round trip of the sample, in memory, by the wall clock.
type Result struct {
	Name              string  `json:"name"`
	StoredBytes       int64   `json:"stored_bytes"`
	CompressSeconds   float64 `json:"compress_seconds"`
	DecompressSeconds float64 `json:"decompress_seconds"`
}

type contender struct {
	name      string
	newWriter func(io.Writer) (io.WriteCloser, error)
	newReader func(io.Reader) (io.ReadCloser, error)
}

func contenders() []contender {
	return []contender{
		{
			"lz4",
			func(w io.Writer) (io.WriteCloser, error) { return lz4.NewWriter(w), nil },
			func(r io.Reader) (io.ReadCloser, error) { return io.NopCloser(lz4.NewReader(r)), nil },
		},
		{
			"gzip",
			func(w io.Writer) (io.WriteCloser, error) { return gzip.NewWriter(w), nil },
			func(r io.Reader) (io.ReadCloser, error) { return gzip.NewReader(r) },
		},
		{
			"zstd",
			func(w io.Writer) (io.WriteCloser, error) { return zstd.NewWriter(w) },
			func(r io.Reader) (io.ReadCloser, error) {
				decoder, err := zstd.NewReader(r)
				return decoder.IOReadCloser(), err
			},
		},
		{
			"pgcinch",
			func(w io.Writer) (io.WriteCloser, error) { return walcodec.NewWriter(w), nil },
			func(r io.Reader) (io.ReadCloser, error) { return walcodec.NewReader(r), nil },
		},
	}
}

func (c contender) measure(segment []byte) (result Result, err error) {
	var stored, restored bytes.Buffer
	stored.Grow(len(segment))
	restored.Grow(len(segment) + bytes.MinRead)

	result.Name = c.name
	if result.CompressSeconds, err = timed(func() error { return c.compress(&stored, segment) }); err != nil {
		return result, err
	}
	result.StoredBytes = int64(stored.Len())
	result.DecompressSeconds, err = timed(func() error { return c.decompress(&restored, &stored) })
	if err == nil && !bytes.Equal(restored.Bytes(), segment) {
		err = stream.ErrDiffers
	}
	return result, err
}

func (c contender) compress(dst io.Writer, segment []byte) error {
	w, err := c.newWriter(dst)
	if err != nil {
		return err
	}
	if _, err := w.Write(segment); err != nil {
		return err
	}
	return w.Close()
}

func (c contender) decompress(dst io.Writer, src io.Reader) error {
	r, err := c.newReader(src)
	if err != nil {
		return err
	}
	defer r.Close()
	_, err = io.Copy(dst, r)
	return err
}
