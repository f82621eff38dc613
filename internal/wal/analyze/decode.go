package analyze

import (
	"bufio"
	"errors"
	"io"

	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/archive/stream"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/walcodec"
)

// segmentFile reads a segment as the server wrote it.
type segmentFile struct {
	*bufio.Reader
	head    xlog.PageHeader // zero if the file has not been written
	closers []io.Closer
}

// decode undoes encryption and compression, which it tells by their magic numbers.
// The result has to be closed even after an error.
func decode(stored io.ReadCloser, keys seal.Keys) (*segmentFile, error) {
	f := &segmentFile{Reader: bufio.NewReader(stored), closers: []io.Closer{stored}}
	if seal.IsSealed(f.start()) {
		opened, err := keys.Decrypt(f.Reader)
		if err != nil {
			return f, err
		}
		f.Reader = bufio.NewReader(opened)
	}
	var decoder io.ReadCloser
	if format := stream.FormatOf(f.start()); format == stream.Suffix {
		decoder = walcodec.NewReader(f.Reader, walcodec.WithThreads(1))
	} else {
		decoder = format.NewReader(f.Reader)
	}
	f.Reader, f.closers = bufio.NewReader(decoder), append([]io.Closer{decoder}, stored)

	head, err := f.Peek(xlog.LongHeaderSize)
	if errors.Is(err, io.EOF) {
		return f, errors.New("it is too short for a WAL segment")
	}
	f.head, _ = xlog.ParsePageHeader(head)
	return f, err
}

func (f *segmentFile) start() []byte {
	start, _ := f.Peek(xlog.LongHeaderSize) // a lasting error comes again
	return start
}

func (f *segmentFile) Close() (err error) {
	for _, closer := range f.closers {
		err = errors.Join(err, closer.Close())
	}
	return err
}
