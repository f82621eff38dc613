package backup

import (
	"context"
	"errors"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/wal"
)

// PruneWAL is the archive's Prune, but it keeps the WAL of every backup. No other is taken meanwhile.
// It fails if a summary cannot be read, for then nobody knows which WAL that backup needs.
func PruneWAL(ctx context.Context, archived *wal.Archive, keep wal.Retention) (pruned *wal.Pruned, err error) {
	core := archived.Core()
	prune := func(ctx context.Context) error {
		listed, unlisted, err := New(core).List(ctx)
		if err = errors.Join(append(unlisted, err)...); err != nil {
			return err
		}
		for _, l := range listed {
			keep.Own = append(keep.Own, l.Retained())
		}
		pruned, err = archived.Prune(ctx, keep)
		return err
	}
	m, err := core.ReadMarkers(ctx)
	switch {
	case err != nil:
	case keep.DryRun || m.Layout < archive.NestedLayout:
		err = prune(ctx)
	default:
		err = core.WithLease(ctx, storage.Lease{Name: leaseName, Shared: true, Purpose: "prune"}, prune)
	}
	return pruned, err
}
