package wal

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/pgcinch/pgcinch/internal/archive/cache"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
)

// The server waits for a push, and can recycle nothing meanwhile. So one push
// takes on at most maxBacklog further segments, and starts none after backlogTime.
const (
	maxBacklog  = 63
	backlogTime = 5 * time.Second
)

// addWithBacklog stores src, and beside it the segments that wait after it.
// Only the outcome for src counts: the server will offer the others itself.
func (p pusher) addWithBacklog(ctx context.Context, src *source) error {
	waiting := p.waitingAfter(src)
	if len(waiting) == 0 {
		return p.add(ctx, src)
	}
	receipts, err := p.Cache().Open(src.walDir)
	if err != nil {
		p.core.Log.Warn("the backlog is stored one segment at a time", "cause", err)
		return p.add(ctx, src)
	}
	receipts.Sweep()

	p.Archive = p.sharingCores(1 + len(waiting))
	var pushes errgroup.Group
	var failed atomic.Bool
	pushes.SetLimit(p.core.Parallel)
	pushes.Go(func() error {
		err := p.add(ctx, src)
		failed.CompareAndSwap(false, err != nil)
		return err
	})
	for start := time.Now(); len(waiting) > 0 && !failed.Load() && time.Since(start) < backlogTime; waiting = waiting[1:] {
		path := waiting[0]
		pushes.Go(func() error {
			if err := p.pushAhead(ctx, path, receipts); err != nil && !failed.Swap(true) {
				p.core.Log.Warn("a waiting segment is left for its own push", "file", path, "cause", err)
			}
			return nil
		})
	}
	return pushes.Wait()
}

// waitingAfter returns the paths of the following segments that the server has
// marked ready. It lists nothing, so a long backlog costs no more than a short one.
func (p pusher) waitingAfter(src *source) (paths []string) {
	if src.name.Kind != walfile.Segment || p.core.Parallel == 1 {
		return nil
	}
	for name := src.name; len(paths) < maxBacklog; paths = append(paths, src.walDir+"/"+name.Text) {
		name = name.Next(src.Size())
		if !isReady(src.walDir, name) {
			break
		}
	}
	return paths
}

func isReady(walDir string, name walfile.Name) bool {
	_, err := os.Lstat(walDir + "/archive_status/" + name.Text + ".ready")
	return err == nil
}

// pushAhead stores a segment and leaves a receipt. It does not mark the segment
// done: archive_command may have more to do with it, and the server keeps count.
func (p pusher) pushAhead(ctx context.Context, path string, receipts cache.Cache) error {
	src, file, err := openSource(path)
	if err != nil {
		return err
	}
	defer file.Close()
	receipt, err := receiptFor(src, file)
	if err != nil || receipts.Has(receipt) || isOfferedBack(src, file) || isStillStreamed(src) {
		return err
	}
	if src.head.SystemID != p.markers.Owner {
		return errors.New("it comes from another cluster")
	}
	if err := p.store(ctx, src); err != nil {
		return err
	}
	return receipts.Touch(receipt)
}

// receiptFor names one state of one file: any write to it changes the name.
func receiptFor(src *source, file *os.File) (string, error) {
	var stat unix.Stat_t
	err := unix.Fstat(int(file.Fd()), &stat)
	return fmt.Sprintf("stored-%s-%x-%x-%x-%x", src.name.Text, stat.Dev, stat.Ino, stat.Mtim.Nano(), stat.Ctim.Nano()), err
}

// redeemReceipt reports whether an earlier push has just stored this very file.
func (a *Archive) redeemReceipt(ctx context.Context, src *source, file *os.File) bool {
	receipts, err := a.Cache().Find()
	if err != nil {
		return false
	}
	receipt, err := receiptFor(src, file)
	if err != nil || !receipts.Has(receipt) {
		return false
	}
	receipts.Remove(receipt)
	if a.core.Store.Capabilities().Latency {
		return true
	}
	// In a folder it is cheap to check that the file still exists.
	held, _ := a.Has(ctx, src.name)
	return held
}
