package dir

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
)

// lockNames keeps other commits from naming a file until unlock. Where the file system cannot
// lock a folder, as on NFS, it keeps out nobody; the rename still never replaces a file.
func (s *store) lockNames(ctx context.Context) (unlock func(), err error) {
	root, err := os.Open(s.root)
	if err != nil {
		return nil, explainRoot(s.root, err)
	}
	// A blocking flock could not be cancelled, and its holder may have been stopped.
	for pause := 50 * time.Microsecond; ctx.Err() == nil; pause = min(2*pause, 10*time.Millisecond) {
		if !errors.Is(flock(root, syscall.LOCK_EX), syscall.EWOULDBLOCK) {
			return func() { _ = unlockAndClose(root) }, nil
		}
		time.Sleep(pause)
	}
	_ = root.Close()
	return nil, context.Cause(ctx)
}

func flock(file *os.File, how int) error { return syscall.Flock(int(file.Fd()), how|syscall.LOCK_NB) }

// unlockAndClose unlocks first, since a child that is being started shares the descriptor.
func unlockAndClose(file *os.File) error {
	_ = flock(file, syscall.LOCK_UN)
	return file.Close()
}

// Lease is a flock, which the kernel frees as soon as its process dies. The file holds the
// last holder's purpose.
func (s *store) Lease(ctx context.Context, lease storage.Lease) (context.Context, func() error, error) {
	name := workFolder + "/lock-" + lease.Name
	if lease.Name == storage.Upkeep {
		name = workFolder + "/lock" // which the first release's convert locks too
	}
	if err := checkCall(ctx, name); err != nil {
		return nil, nil, err
	}
	if err := s.makeFolder(s.Path(workFolder)); err != nil {
		return nil, nil, explainRoot(s.root, err)
	}
	file, err := os.OpenFile(s.Path(name), os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, nil, err
	}
	durable.GiveToOwnerOf(s.root, file.Name())
	how := syscall.LOCK_EX
	if lease.Shared {
		how = syscall.LOCK_SH
	}
	if err := flock(file, how); err != nil {
		defer file.Close()
		return nil, nil, s.explainLock(file, err)
	}
	// The purpose can be done without, so a full disk does not stop the prune that would free it.
	_ = file.Truncate(0)
	_, _ = file.WriteString(lease.Purpose)
	held, cancel := context.WithCancel(ctx)
	return held, sync.OnceValue(func() error {
		cancel()
		if !lease.Shared {
			_ = file.Truncate(0)
		}
		return unlockAndClose(file)
	}), nil
}

func (s *store) explainLock(file *os.File, err error) error {
	if !errors.Is(err, syscall.EWOULDBLOCK) {
		return &fs.PathError{Op: "lock", Path: file.Name(), Err: err}
	}
	purpose, _ := io.ReadAll(io.LimitReader(file, 1024))
	return &storage.LockedError{Store: s.root, Purpose: string(purpose)}
}
