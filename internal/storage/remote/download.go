package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"

	"github.com/pgcinch/pgcinch/internal/storage"
)

const (
	// maxCheckedFirst is the size up to which an object is read whole and checked before any of it
	// is handed out, so that damage in transit costs only another try. It fits a segment of 16 MiB.
	maxCheckedFirst = 20 << 20
	// maxDamagedReads is how often an object must arrive damaged to count as damaged in the store.
	maxDamagedReads = 5
)

var errChecksum = errors.New("the content does not match the checksum that was stored with it")

func (s *store) Get(ctx context.Context, name string) (io.ReadCloser, error) {
	var past failures
	for {
		d, err := s.download(ctx, name, 0, ToEnd)
		if err != nil {
			return nil, err
		}
		if d.crc == nil || d.end > maxCheckedFirst {
			return d, nil
		}
		content := bytes.NewBuffer(make([]byte, 0, d.end+bytes.MinRead))
		_, err = content.ReadFrom(d)
		_ = d.Close()
		switch {
		case err == nil:
			return io.NopCloser(content), nil
		case !errors.Is(err, errChecksum):
			return nil, err
		case past.count+1 == maxDamagedReads:
			return nil, fmt.Errorf("%w, in %d downloads; it is damaged in the store", err, maxDamagedReads)
		}
		if err := s.pause(ctx, name, &past, errChecksum); err != nil {
			return nil, err
		}
	}
}

func (s *store) GetRange(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	switch {
	case offset < 0 || offset+length < offset:
		return nil, fmt.Errorf("%s: %w", s.Path(name), ErrTooShort)
	case length == 0: // which HTTP cannot ask for
		info, err := s.Stat(ctx, name)
		if err == nil && offset > info.Size {
			err = fmt.Errorf("%s: %w", s.Path(name), ErrTooShort)
		}
		if err != nil {
			return nil, err
		}
		return io.NopCloser(&bytes.Reader{}), nil
	}
	d, err := s.download(ctx, name, offset, offset+length)
	if err != nil {
		return nil, err
	}
	return d, nil
}

// download reads a range of an object, and after a broken reply asks for the rest.
type download struct {
	ctx         context.Context
	store       *store
	name        string
	offset, end int64
	first       Reply
	body        io.ReadCloser // nil after a failure
	crc         hash.Hash     // nil unless the whole object is read, and has a checksum

	past     failures
	failedAt int64 // the offset at which past began
	err      error // sticky
}

func (s *store) download(ctx context.Context, name string, offset, end int64) (*download, error) {
	if err := storage.CheckName(name); err != nil {
		return nil, err
	}
	d := &download{ctx: ctx, store: s, name: name, offset: offset, end: end, failedAt: offset}
	if err := s.retry(ctx, name, d.request); err != nil {
		return nil, err
	}
	if end == ToEnd {
		d.end = d.first.Size
	}
	if offset == 0 && d.end == d.first.Size && d.first.CRC32C != "" {
		d.crc = newCRC32C()
	}
	return d, nil
}

func (d *download) request() error {
	reply, err := d.store.server.Get(d.ctx, d.name, d.offset, d.end)
	resumed := d.first.Body != nil
	switch {
	case resumed && errors.Is(err, storage.ErrNotFound):
		return Final(errors.New("it was removed while it was read"))
	case err != nil:
		return err
	case resumed && (reply.Version != d.first.Version || reply.Size != d.first.Size):
		err = Final(errors.New("it was replaced while it was read"))
	case d.end > reply.Size:
		err = Final(ErrTooShort)
	case reply.Offset != d.offset:
		err = errors.New("the reply is not the range that was asked for")
	}
	if err != nil {
		_ = reply.Body.Close()
		return err
	}
	if d.body = reply.Body; !resumed {
		d.first = reply
	}
	return nil
}

func (d *download) Read(p []byte) (n int, err error) {
	for n == 0 && len(p) > 0 && d.err == nil {
		if d.offset == d.end {
			d.err = d.finish()
		} else if n, err = d.readOnce(p); err != nil {
			d.err = d.pause(err)
		}
	}
	return n, d.err
}

func (d *download) readOnce(p []byte) (int, error) {
	if d.body == nil {
		if err := d.request(); err != nil {
			return 0, err
		}
	}
	n, err := d.body.Read(p[:min(int64(len(p)), d.end-d.offset)])
	d.offset += int64(n)
	if d.crc != nil {
		d.crc.Write(p[:n])
	}
	switch {
	case d.offset == d.end && d.crc != nil && digest(d.crc) != d.first.CRC32C:
		// The last bytes are held back, so that a reader who knows the size gets the error too.
		return 0, nil
	case d.offset == d.end:
		return n, nil
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		err = errors.New("the reply was cut short")
	}
	return n, err
}

// pause starts the time for retries afresh only after real progress. Otherwise a server
// that sends one byte for each request would hold a download for ever.
func (d *download) pause(err error) error {
	d.closeBody()
	if d.offset-d.failedAt >= minProgress {
		d.past, d.failedAt = failures{}, d.offset
	}
	return d.store.pause(d.ctx, d.name, &d.past, err)
}

func (d *download) finish() error {
	if d.crc != nil && digest(d.crc) != d.first.CRC32C {
		return fmt.Errorf("%s: %w", d.store.Path(d.name), errChecksum)
	}
	return io.EOF
}

func (d *download) closeBody() {
	if d.body != nil {
		_ = d.body.Close() // a reply has nothing to flush
		d.body = nil
	}
}

func (d *download) Close() error {
	d.closeBody()
	d.err = fs.ErrClosed
	return nil
}
