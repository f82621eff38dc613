package backup

import (
	"context"
	"errors"
	"fmt"

	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/storage"
)

// SetPinned says whether a backup is to stay whatever its age.
func (a *Archive) SetPinned(ctx context.Context, id manifest.ID, pinned bool) error {
	exists := func(ctx context.Context) error {
		_, err := a.core.Store.Stat(ctx, summaryObject(id))
		if errors.Is(err, storage.ErrNotFound) {
			return fmt.Errorf("%w %s", ErrNoSuchBackup, id)
		}
		return err
	}
	if err := exists(ctx); err != nil { // so that a wrong folder gets no lease
		return err
	}
	return a.core.WithLease(ctx, storage.Lease{Name: readLease, Shared: true, Purpose: "pin"}, func(ctx context.Context) error {
		if err := exists(ctx); err != nil {
			return err
		}
		if pinned {
			return a.core.WriteMarker(ctx, markOf(id, pinSuffix), "")
		}
		return a.core.Store.Remove(ctx, markOf(id, pinSuffix))
	})
}
