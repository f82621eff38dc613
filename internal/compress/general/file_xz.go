package general

import (
	"errors"
	"fmt"
	"io"

	"github.com/mikelolasagasti/xz"
)

// xzFileReader puts the library's errors in the terms of the other formats. This
// library, unlike the one that writes LZMA pieces, limits the dictionary and notices every cut.
type xzFileReader struct{ decoder *xz.Reader }

func newXZFileReader(src io.Reader) (io.Reader, error) {
	decoder, err := xz.NewReader(src, maxStreamWindow)
	return xzFileReader{decoder}, xzError(err)
}

func (r xzFileReader) Read(p []byte) (int, error) {
	n, err := r.decoder.Read(p)
	return n, xzError(err)
}

func xzError(err error) error {
	switch {
	case errors.Is(err, xz.ErrBuf):
		return io.ErrUnexpectedEOF
	case errors.Is(err, xz.ErrMemlimit):
		return fmt.Errorf("its dictionary is over the limit of %d MiB; compress it again with a smaller one", maxStreamWindow>>20)
	}
	return err
}
