package remote

import (
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"io/fs"
	"sync"
	"time"

	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/sys/spill"
)

// maxObjectSize is what Azure takes in one request, and a little less than S3 does.
const maxObjectSize = 5000 << 20

// Content is what Put stores.
type Content struct {
	data io.ReaderAt
	Size int64
	// MD5 and CRC32C are in base64, as the services want them.
	MD5, CRC32C string
	// Stored is the time that a FileServer gives the file, unless it is zero.
	Stored time.Time
}

func newContent(data io.ReaderAt, size int64) (Content, error) {
	content, md5Sum, crc := Content{data: data, Size: size}, md5.New(), newCRC32C()
	_, err := io.Copy(io.MultiWriter(md5Sum, crc), content.Reader())
	content.MD5, content.CRC32C = digest(md5Sum), digest(crc)
	return content, err
}

// Reader returns a new reader of the content.
func (c Content) Reader() *io.SectionReader { return io.NewSectionReader(c.data, 0, c.Size) }

func newCRC32C() hash.Hash      { return crc32.New(crc32.MakeTable(crc32.Castagnoli)) }
func digest(h hash.Hash) string { return base64.StdEncoding.EncodeToString(h.Sum(nil)) }

func (s *store) Create(_ context.Context, name string) (storage.Upload, error) {
	if err := storage.CheckName(name); err != nil {
		return nil, err
	}
	return &upload{store: s, name: name}, nil
}

// upload is held here until Commit, and then sent in one request.
type upload struct {
	store  *store
	name   string
	stored time.Time
	size   int64

	// mu keeps Discard from a request that is still reading, as one may after an early reply.
	mu        sync.RWMutex
	buffer    spill.Buffer
	discarded bool
}

func (u *upload) Write(p []byte) (int, error) {
	if u.size+int64(len(p)) > maxObjectSize {
		return 0, fmt.Errorf("%s: a remote store takes files of at most %d MiB", u.store.Path(u.name), maxObjectSize>>20)
	}
	n, err := u.buffer.Write(p)
	u.size += int64(n)
	return n, err
}

func (u *upload) ReadAt(p []byte, offset int64) (int, error) {
	u.mu.RLock()
	defer u.mu.RUnlock()
	if u.discarded {
		return 0, fs.ErrClosed
	}
	return u.buffer.ReadAt(p, offset)
}

func (u *upload) ReadBack() (io.ReadCloser, error) {
	return io.NopCloser(io.NewSectionReader(u, 0, u.size)), nil
}

func (u *upload) SetTime(stored time.Time) { u.stored = stored }

func (u *upload) Discard() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.buffer.Close()
	u.discarded = true
}

func (u *upload) Commit(ctx context.Context, _ ...string) error {
	content, err := newContent(u, u.size)
	if err != nil {
		return err
	}
	content.Stored = u.stored
	if u.store.SingleWriter {
		return u.store.lookThenPut(ctx, u.name, content)
	}
	return u.store.retry(ctx, u.name, func() error { return u.store.server.Put(ctx, u.name, content, IfAbsent) })
}

// lookThenPut never replaces an object unless another process writes the name at the same time.
func (s *store) lookThenPut(ctx context.Context, name string, content Content) error {
	done := make(chan struct{})
	for {
		other, busy := s.writing.LoadOrStore(name, done)
		if !busy {
			break
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	defer close(done)
	defer s.writing.Delete(name)
	return s.retry(ctx, name, func() error {
		switch _, err := s.stat(ctx, name); {
		case err == nil:
			return storage.ErrExists
		case !errors.Is(err, storage.ErrNotFound):
			return err
		}
		return s.server.Put(ctx, name, content, Unchecked)
	})
}
