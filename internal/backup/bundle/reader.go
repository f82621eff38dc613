package bundle

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/storage"
)

const (
	// maxRequests is how many ranges are being read at once.
	maxRequests = 32
	// Reading past what lies between two pieces is quicker than another request, up to a point.
	localGap, remoteGap = 16 << 10, 512 << 10
)

// Reader reads pieces. It is safe for concurrent use.
type Reader struct {
	store    storage.Store
	requests *semaphore.Weighted
	fetched  atomic.Int64
}

// NewReader returns a Reader of a store's bundles.
func NewReader(store storage.Store) *Reader {
	return &Reader{store: store, requests: semaphore.NewWeighted(maxRequests)}
}

// Fetched returns how many bytes have been asked of the store, with those between the pieces.
func (r *Reader) Fetched() int64 { return r.fetched.Load() }

// Damaged returns an ErrDamaged that names a piece.
func (r *Reader) Damaged(ref manifest.Ref, cause error) error {
	return &DamageError{ref.Bundle, fmt.Errorf("%s %w at byte %d: %w", r.store.Path(Object(ref.Bundle)), ErrDamaged, ref.Offset, cause)}
}

// DamageError is an ErrDamaged that tells its bundle.
type DamageError struct {
	Bundle manifest.Bundle
	error
}

func (d *DamageError) Unwrap() error { return d.error }

// Read returns the pieces at refs, as they are stored. Those that lie close together cost one request.
func (r *Reader) Read(ctx context.Context, refs ...manifest.Ref) (map[manifest.Ref][]byte, error) {
	refs = slices.Compact(slices.SortedFunc(slices.Values(refs), Compare))
	gap := int64(localGap)
	if r.store.Capabilities().Latency {
		gap = remoteGap
	}
	pieces := make([][]byte, len(refs))
	group, ctx := errgroup.WithContext(ctx)
	for first := 0; first < len(refs); {
		end := first + 1
		for ; end < len(refs) && refs[end].Bundle == refs[first].Bundle; end++ {
			if between := int64(refs[end].Offset) - refs[end-1].End(); between < 0 || between > gap {
				break
			}
		}
		if err := r.requests.Acquire(ctx, 1); err != nil {
			return nil, cmp.Or(group.Wait(), err)
		}
		near, into := refs[first:end], pieces[first:end]
		group.Go(func() error {
			defer r.requests.Release(1)
			return r.readRange(ctx, near, into)
		})
		first = end
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	found := make(map[manifest.Ref][]byte, len(refs))
	for i, ref := range refs {
		found[ref] = pieces[i]
	}
	return found, nil
}

// Compare orders pieces as they were written.
func Compare(a, b manifest.Ref) int {
	return cmp.Or(cmp.Compare(a.Run, b.Run), cmp.Compare(a.Number, b.Number), cmp.Compare(a.Offset, b.Offset), cmp.Compare(a.Length, b.Length))
}

func (r *Reader) readRange(ctx context.Context, refs []manifest.Ref, pieces [][]byte) error {
	at, last := int64(refs[0].Offset), refs[len(refs)-1]
	r.fetched.Add(last.End() - at)
	stored, err := r.store.GetRange(ctx, Object(last.Bundle), at, last.End()-at)
	if err != nil {
		return r.explain(ctx, last, err)
	}
	defer stored.Close()
	for i, ref := range refs {
		if _, err = io.CopyN(io.Discard, stored, int64(ref.Offset)-at); err == nil {
			pieces[i], at = make([]byte, ref.Length), ref.End()
			_, err = io.ReadFull(stored, pieces[i])
		}
		if err != nil {
			return r.explain(ctx, last, err)
		}
	}
	return nil
}

// explain tells a bundle that is gone or cut from a store that fails.
func (r *Reader) explain(ctx context.Context, ref manifest.Ref, cause error) error {
	if errors.Is(cause, storage.ErrUnreachable) {
		return cause
	}
	switch info, err := r.store.Stat(ctx, Object(ref.Bundle)); {
	case errors.Is(err, storage.ErrNotFound):
		return r.Damaged(ref, errors.New("the file is missing"))
	case err == nil && info.Size < ref.End():
		return r.Damaged(ref, errors.New("the file is cut short"))
	}
	return cause
}

// ReadList returns what a bundle of some size says that it holds.
func (r *Reader) ReadList(ctx context.Context, b manifest.Bundle, size int64, key *Key) ([]manifest.Progress, error) {
	tail := func(length int64) ([]byte, error) {
		ref := manifest.Ref{Bundle: b, Offset: uint32(size - length), Length: uint32(length)}
		if length > min(size, manifest.MaxPiece) {
			return nil, r.Damaged(manifest.Ref{Bundle: b}, errors.New("it has no footer"))
		}
		pieces, err := r.Read(ctx, ref)
		return pieces[ref], err
	}
	footer, err := tail(int64(footerSize))
	if err != nil {
		return nil, err
	}
	piece, err := tail(int64(binary.LittleEndian.Uint32(footer)) + int64(footerSize))
	if err != nil {
		return nil, err
	}
	encoded, err := key.Unpack(piece[:len(piece)-footerSize])
	var list []manifest.Progress
	if err == nil {
		list, err = manifest.DecodeProgress(encoded)
	}
	if err != nil {
		return nil, r.Damaged(manifest.Ref{Bundle: b, Offset: uint32(size) - uint32(len(piece))}, err)
	}
	return list, nil
}
