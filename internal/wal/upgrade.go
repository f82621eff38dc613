package wal

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"sync/atomic"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/wal/index"
)

// Upgraded is what Upgrade did.
type Upgraded struct {
	// From is 0 for another tool's archive.
	From archive.Layout `json:"from_layout"`
	To   archive.Layout `json:"layout"`
	// Moved is how many segments went into subfolders.
	Moved int64 `json:"moved"`
}

// Upgrade lets an archive use the newest layout. Pushes and fetches can go on meanwhile,
// and a run that was killed can be repeated.
func (a *Archive) Upgrade(ctx context.Context) (*Upgraded, error) {
	m, err := a.requireArchive(ctx)
	if err != nil {
		return nil, err
	}
	done := &Upgraded{From: m.Layout, To: archive.NewestLayout}
	return done, a.withUpkeepLease(ctx, "upgrade", func(ctx context.Context) (err error) {
		if err := a.core.RaiseLayout(ctx); err != nil {
			return err
		}
		// Other stores list by prefix, and find a file as quickly wherever it is.
		if a.core.Store.Capabilities().Folders {
			done.Moved, err = a.nest(ctx)
		}
		return err
	})
}

// nest moves the segments at the top into their subfolders.
func (a *Archive) nest(ctx context.Context) (int64, error) {
	target := func(e index.Entry) index.Entry { return e.As(e.Form, archive.NewestLayout) }
	misplaced := func(e index.Entry) bool { return !e.IsNested() && target(e).IsNested() }
	var total int64
	var moved atomic.Int64
	if _, err := a.takeCensus(ctx, func(e storedEntry) {
		if misplaced(e.Entry) {
			total++
		}
	}); err != nil {
		return 0, err
	}
	err := a.inParallel(ctx, total, misplaced, func(e index.Entry) error {
		err := a.core.Store.Move(ctx, e.Object, target(e).Object)
		if errors.Is(err, storage.ErrExists) { // a killed run may have left both names
			err = a.dropIfSame(ctx, e, target(e))
		}
		if err == nil {
			moved.Add(1)
		}
		return err
	})
	return moved.Load(), err
}

// dropIfSame removes an entry if another holds the same stored bytes, which takes no key to tell.
func (a *Archive) dropIfSame(ctx context.Context, e, other index.Entry) error {
	var digests [2][]byte
	for i, e := range []index.Entry{e, other} {
		stored, err := a.open(ctx, e)
		if err != nil {
			return err
		}
		digest := sha256.New()
		_, err = io.Copy(digest, stored)
		if err = errors.Join(err, stored.Close()); err != nil {
			return err
		}
		digests[i] = digest.Sum(nil)
	}
	if !bytes.Equal(digests[0], digests[1]) {
		a.core.Log.Warn("a file is stored twice, and both stay; verify the archive to compare them", "file", e.Object, "and", other.Object)
		return nil
	}
	if err := a.core.Store.Sync(ctx, other.Object); err != nil {
		return err
	}
	return a.core.Store.Remove(ctx, e.Object)
}
