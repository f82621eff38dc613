package receive

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pgcinch/pgcinch/internal/pg/replication"
)

var errSpoolFull = errors.New("the spool's disk is full")

const (
	// maxWaiting finished segments are enough to keep the shipper busy.
	maxWaiting = 2
	// reserve, in segments, is room for the next one in the spool and for the oldest in an archive on the same disk.
	reserve = 2
	// commitPatience is how long one segment may take to archive before a synchronous receiver takes the archive for down.
	commitPatience = 5 * time.Second
)

// backlog is what decides whether the stream may start another segment.
type backlog struct {
	waiting     int64 // finished segments in the spool
	room        int64 // whole segments that would still fit on the spool's disk
	archiveDown bool
	// canWait means that the server keeps WAL for us, and that no commit waits for it.
	canWait bool
}

// mustWait is true while the stream should leave the shipper time to catch up.
func (b backlog) mustWait() (bool, error) {
	switch {
	case b.waiting == 0:
		return false, nil
	case b.archiveDown && b.room < reserve:
		// To stay connected would also keep the server from shutting down.
		return false, errSpoolFull
	case b.archiveDown:
		return false, nil
	}
	return b.room <= reserve+b.waiting || b.canWait && b.waiting >= maxWaiting, nil
}

// waitForShipper reads nothing from the server while the backlog is too long.
// The server's keepalives then queue behind its WAL, so it reports without being asked.
func (f *feed) waitForShipper(ctx context.Context) error {
	patience := f.Timeout
	if f.Synchronous {
		patience = commitPatience
	}
	for ctx.Err() == nil {
		waiting, err := f.shipper.finished()
		if err != nil {
			return err
		}
		room, err := f.spool.Room()
		if err != nil {
			return err
		}
		wait, err := backlog{
			waiting: int64(len(waiting)), room: room / f.cluster.SegmentSize,
			archiveDown: f.shipper.isDown(patience), canWait: f.Slot.Name != "" && !f.Synchronous,
		}.mustWait()
		if err != nil {
			return fmt.Errorf("%w, and the %d segments in %s are not being archived; mend the archive, or make room", err, len(waiting), f.spool.Dir)
		} else if !wait {
			break
		}
		select {
		case <-f.shipper.tried:
		case <-ctx.Done():
		case <-time.After(replication.TickInterval):
		}
		if err := f.report(false); err != nil {
			return err
		}
		f.heard = time.Now() // the silence is ours
	}
	return nil
}
