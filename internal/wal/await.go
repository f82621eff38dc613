package wal

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
)

// ErrNotArriving means that a segment has not come, and that no other has lately.
var ErrNotArriving = errors.New("has not reached the archive")

const longestPoll = 500 * time.Millisecond

// Await returns once the archive has a segment. It waits for as long as others keep
// coming, as they do while a backlog drains, and gives up after a quiet time of patience.
func (a *Archive) Await(ctx context.Context, name walfile.Name, patience time.Duration) error {
	deadline, seen := time.Now().Add(patience), time.Now()
	for pause := 5 * time.Millisecond; ; pause = min(pause+pause/4, longestPoll) {
		if has, err := a.Has(ctx, name); has || err != nil {
			return err
		}
		if time.Now().After(deadline) {
			var newest time.Time
			_, err := a.takeCensus(ctx, func(e storedEntry) {
				if e.Name.Kind == walfile.Segment && e.Name.Timeline <= name.Timeline && e.Name.Place < name.Place {
					newest = later(newest, e.stored)
				}
			})
			if err != nil {
				return err
			}
			if !newest.After(seen) {
				return fmt.Errorf("%s %w %s in %s", name.Text, ErrNotArriving, a.core.Store.Path(""), patience)
			}
			a.core.Log.Info("waiting while the server's earlier WAL is archived", "for", name.Text)
			deadline, seen = time.Now().Add(patience), newest
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// HasReceiver reports whether a receiver has ever used the archive.
func (a *Archive) HasReceiver(ctx context.Context) (has bool, err error) {
	err = untilSettled(func() error {
		places, err := a.notedSpools(ctx)
		has = len(places) > 0
		return err
	})
	return has, err
}
