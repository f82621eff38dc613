package receive

import (
	"cmp"
	"context"
	"time"
)

// idleRenewal is far below a day, the shortest life that a bucket's lifecycle rule can give.
const idleRenewal = time.Hour

// keepNoted keeps the archive's note of the spool as young as its segments, so that
// a lifecycle rule which expires the oldest objects cannot hide the spool from a recovery.
func (r *receiver) keepNoted(ctx context.Context, systemID uint64) {
	for {
		var err error
		select {
		case <-ctx.Done():
			return
		case <-r.shipper.shipped:
		case <-time.After(idleRenewal):
			_, err = r.Archive.Bind(ctx, systemID) // as a push would, to write expired markers anew
		}
		if err = cmp.Or(err, r.Archive.RenewSpoolNote(ctx, r.spool.Dir)); err != nil && ctx.Err() == nil {
			r.Log.Warn("the archive's note of the spool was not renewed", "cause", err)
		}
	}
}
