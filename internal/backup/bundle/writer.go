package bundle

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/storage"
)

// A bundle is closed when it is large or old. Both limits grow with the run, so that
// a short one that is killed has stored something, and a long one makes few objects.
const (
	smallestFull, largestFull = 2 << 20, 16 << 20
	shortestLife              = time.Second
	growthShare               = 16
	// maxUploads bounds the memory that finished bundles take while they are sent.
	maxUploads = 6
)

// Writer stores the bundles of one run. It is safe for concurrent use.
type Writer struct {
	store   storage.Store
	run     manifest.ID
	listKey *Key
	began   time.Time

	ctx     context.Context // ends when an upload fails
	fail    context.CancelCauseFunc
	uploads errgroup.Group

	mu     sync.Mutex
	open   *openBundle
	next   uint32
	stored int64
}

type openBundle struct {
	manifest.Bundle
	upload storage.Upload
	size   int64
	crc    uint32
	list   []byte
	timer  *time.Timer
}

// NewWriter returns a Writer that encrypts each bundle's list with listKey. The caller defers Abandon.
func NewWriter(ctx context.Context, store storage.Store, run manifest.ID, listKey *Key) *Writer {
	w := &Writer{store: store, run: run, listKey: listKey, began: time.Now()}
	w.ctx, w.fail = context.WithCancelCause(ctx)
	w.uploads.SetLimit(maxUploads)
	return w
}

// Add puts pieces into one bundle, and returns where. An empty piece gets no Ref. They are
// stored only once Flush has returned. Unless describe is nil, it says what the bundle's list has of them.
func (w *Writer) Add(describe func([]manifest.Ref) manifest.Progress, pieces ...[]byte) ([]manifest.Ref, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	refs, err := w.add(pieces)
	if err != nil {
		w.fail(err) // what the bundle holds is now unknown
		return nil, err
	}
	if describe != nil {
		w.open.list = describe(refs).Append(w.open.list)
	}
	if w.open.size+int64(len(w.open.list)) >= min(max(w.stored/growthShare, smallestFull), largestFull) {
		w.closeBundle()
	}
	return refs, nil
}

func (w *Writer) add(pieces [][]byte) ([]manifest.Ref, error) {
	if err := context.Cause(w.ctx); err != nil {
		return nil, err
	}
	if w.open == nil {
		if err := w.openBundle(); err != nil {
			return nil, err
		}
	}
	refs := make([]manifest.Ref, len(pieces))
	for i, piece := range pieces {
		if len(piece) == 0 {
			continue
		}
		refs[i] = manifest.Ref{Bundle: w.open.Bundle, Offset: uint32(w.open.size), Length: uint32(len(piece))}
		if err := w.open.write(piece); err != nil {
			return nil, err
		}
	}
	return refs, nil
}

func (w *Writer) openBundle() (err error) {
	b := &openBundle{Bundle: manifest.Bundle{Run: w.run, Number: w.next}}
	if b.upload, err = w.store.Create(w.ctx, Object(b.Bundle)); err != nil {
		return err
	}
	b.timer = time.AfterFunc(max(time.Since(w.began)/growthShare, shortestLife), func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.open == b {
			w.closeBundle()
		}
	})
	w.open, w.next = b, w.next+1
	return nil
}

func (b *openBundle) write(p []byte) error {
	_, err := b.upload.Write(p)
	b.size, b.crc = b.size+int64(len(p)), crc32.Update(b.crc, crc32.IEEETable, p)
	return err
}

// closeBundle waits while too many are being sent, which holds the whole backup back.
func (w *Writer) closeBundle() {
	b := w.open
	w.open = nil
	b.timer.Stop()
	list, err := w.listKey.Pack(b.list)
	if err == nil {
		err = b.write(append(binary.LittleEndian.AppendUint32(list, uint32(len(list))), footerMagic...))
	}
	w.stored += b.size
	w.uploads.Go(func() error {
		defer b.upload.Discard()
		if err = cmp.Or(err, context.Cause(w.ctx)); err == nil {
			err = w.commit(b)
		}
		if err != nil {
			w.fail(err)
		}
		return nil
	})
}

func (w *Writer) commit(b *openBundle) error {
	if err := b.matches(b.upload.ReadBack()); err != nil {
		return fmt.Errorf("%s: %w", w.store.Path(Object(b.Bundle)), err)
	}
	err := b.upload.Commit(w.ctx)
	// It is our own if the reply to a first try was lost.
	if errors.Is(err, storage.ErrExists) && b.matches(w.store.Get(w.ctx, Object(b.Bundle))) == nil {
		return w.store.Sync(w.ctx, Object(b.Bundle))
	}
	return err
}

func (b *openBundle) matches(stored io.ReadCloser, err error) error {
	if err != nil {
		return err
	}
	defer stored.Close()
	crc := crc32.NewIEEE()
	size, err := io.Copy(crc, stored)
	if err == nil && (size != b.size || crc.Sum32() != b.crc) {
		return errors.New("it reads back other than it was written; check the disk")
	}
	return err
}

// Cut lets the next piece begin a new bundle.
func (w *Writer) Cut() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.open != nil {
		w.closeBundle()
	}
}

// Flush returns once all that was added is durable, with the number of bytes that the run has stored.
func (w *Writer) Flush() (stored int64, err error) {
	w.Cut()
	_ = w.uploads.Wait() // the context has the error
	return w.stored, context.Cause(w.ctx)
}

// Abandon ends the Writer. Whatever it can still store is stored, for the next run to build on.
func (w *Writer) Abandon() {
	_, _ = w.Flush() // the run has failed for another reason, or has flushed already
	w.fail(errors.New("the backup has ended"))
}
