package backup

import (
	"context"
	"errors"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/storage"
)

// readLease is shared by those who read or pin backups, and held alone by one who removes them.
const readLease = "read"

// whileIdle runs work while no backup is being taken or read. A dry run keeps out nobody.
func (a *Archive) whileIdle(ctx context.Context, dryRun bool, work func(context.Context) error) error {
	switch m, err := a.core.ReadMarkers(ctx); {
	case err != nil:
		return err
	case m.Layout == 0: // a wrong folder gets no lease
		return a.core.NotAnArchive()
	case dryRun:
		return work(ctx)
	}
	return a.core.WithLease(ctx, storage.Lease{Name: leaseName, Shared: true, Purpose: "expire"}, func(ctx context.Context) error {
		return a.core.WithLease(ctx, storage.Lease{Name: readLease, Purpose: "expire"}, work)
	})
}

// Hold keeps Expire and Delete, on any host, from running until release. It waits for one that is running.
// A reader who cannot write to the archive goes on without it, since a restore matters more.
func (a *Archive) Hold(ctx context.Context, purpose string) (release func(), _ error) {
	if m, err := a.core.ReadMarkers(ctx); err != nil || m.Layout < archive.NestedLayout {
		return func() {}, err
	}
	for waited := false; ; waited = true {
		_, end, err := a.core.Store.Lease(ctx, storage.Lease{Name: readLease, Shared: true, Purpose: purpose})
		switch {
		case err == nil:
			return func() { _ = end() }, nil // one that stays expires
		case ctx.Err() != nil || errors.Is(err, storage.ErrUnreachable):
			return nil, err
		case !errors.Is(err, storage.ErrLocked):
			a.core.Log.Warn("going on without a lease, so let no expire run meanwhile", "cause", err)
			return func() {}, nil
		case !waited:
			a.core.Log.Info("waiting for an expire to end", "cause", err)
		}
		time.Sleep(200 * time.Millisecond)
	}
}
