package archive

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/store"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
)

// The server waits for a push, and can recycle nothing meanwhile. So one push
// takes on at most maxBacklog further segments, and starts none after backlogTime.
const (
	maxBacklog  = 63
	backlogTime = 5 * time.Second
)

// addWithBacklog stores src, and beside it the segments that wait after it.
// Only the outcome for src counts: the server will offer the others itself.
func (a *Archive) addWithBacklog(src *source, path string) error {
	waiting := a.waitingAfter(src, durable.Parent(path))
	if len(waiting) == 0 {
		return a.add(src)
	}
	receipts, err := a.openCache(durable.Parent(path))
	if err != nil {
		a.config.Log.Warn("the backlog is stored one segment at a time", "cause", err)
		return a.add(src)
	}
	receipts.sweep()

	a = a.sharingCores(1 + len(waiting))
	var pushes errgroup.Group
	var failed atomic.Bool
	pushes.SetLimit(a.config.Parallel)
	pushes.Go(func() error {
		err := a.add(src)
		failed.CompareAndSwap(false, err != nil)
		return err
	})
	for start := time.Now(); len(waiting) > 0 && !failed.Load() && time.Since(start) < backlogTime; waiting = waiting[1:] {
		path := waiting[0]
		pushes.Go(func() error {
			if err := a.pushAhead(path, src.head.SystemID, receipts); err != nil && !failed.Swap(true) {
				a.config.Log.Warn("a waiting segment is left for its own push", "file", path, "cause", err)
			}
			return nil
		})
	}
	return pushes.Wait()
}

// waitingAfter returns the paths of the following segments that the server has
// marked ready. It lists nothing, so a long backlog costs no more than a short one.
func (a *Archive) waitingAfter(src *source, walDir string) (paths []string) {
	if src.name.Kind != walfile.Segment || a.config.Parallel == 1 {
		return nil
	}
	for name := src.name; len(paths) < maxBacklog; paths = append(paths, walDir+"/"+name.Text) {
		name = name.Next(src.content.Size())
		if !isReady(walDir, name) {
			break
		}
	}
	return paths
}

func isReady(walDir string, name walfile.Name) bool {
	return exists(walDir + "/archive_status/" + name.Text + ".ready")
}

// pushAhead stores a segment and leaves a receipt. It does not mark the segment
// done: archive_command may have more to do with it, and the server keeps count.
func (a *Archive) pushAhead(path string, systemID uint64, receipts cache) error {
	src, file, err := openSource(path)
	if err != nil {
		return err
	}
	defer file.Close()
	receipt, err := receiptFor(src, file)
	if err != nil || receipts.has(receipt) || isOfferedBack(src, file) {
		return err
	}
	if src.head.SystemID != systemID {
		return errors.New("it comes from another cluster")
	}
	if err = a.confirmStored(src); errors.Is(err, store.ErrAbsent) {
		err = a.add(src)
	}
	if err != nil {
		return err
	}
	return receipts.touch(receipt)
}

// receiptFor names one state of one file: any write to it changes the name.
func receiptFor(src *source, file *os.File) (string, error) {
	var stat unix.Stat_t
	err := unix.Fstat(int(file.Fd()), &stat)
	return fmt.Sprintf("stored-%s-%x-%x-%x-%x", src.name.Text, stat.Dev, stat.Ino, stat.Mtim.Nano(), stat.Ctim.Nano()), err
}

// redeemReceipt reports whether an earlier push has just stored this very file.
func (a *Archive) redeemReceipt(src *source, file *os.File) bool {
	receipts, err := a.findCache()
	if err != nil {
		return false
	}
	receipt, err := receiptFor(src, file)
	if err != nil || !receipts.has(receipt) {
		return false
	}
	receipts.remove(receipt)
	// A folder can be asked for nothing whether the file is still there.
	return a.store.Remote() || a.holds(a.entryFor(src.name))
}
