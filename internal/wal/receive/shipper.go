package receive

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/sys/spill"
	"github.com/pgcinch/pgcinch/internal/wal"
	"github.com/pgcinch/pgcinch/internal/wal/spool"
)

// shipper moves segments from the spool to the archive, in order and in the background.
type shipper struct {
	archive *wal.Archive
	spool   *spool.Spool
	log     *slog.Logger
	stats   *stats

	// The segments whose names sort before the horizon are finished; nil means that none is.
	horizon   atomic.Pointer[string]
	working   sync.Mutex                // held for each segment
	busySince atomic.Pointer[time.Time] // with one segment; nil between them
	kept      sync.Map                  // the names that stay in the spool for good

	wake, stop chan struct{}
	tried      chan struct{} // signals that a segment has gone, or that a try has failed
	shipped    chan struct{} // signals that a segment has gone
	done       chan error
}

func startShipper(a *wal.Archive, s *spool.Spool, log *slog.Logger, stats *stats) *shipper {
	sh := &shipper{
		archive: a, spool: s, log: log, stats: stats,
		wake: make(chan struct{}, 1), tried: make(chan struct{}, 1), shipped: make(chan struct{}, 1),
		stop: make(chan struct{}), done: make(chan error),
	}
	go sh.run()
	return sh
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// shipBefore says that nothing more will be added to the segments before one.
func (s *shipper) shipBefore(name walfile.Name) {
	if old := s.horizon.Load(); old == nil || *old != name.Text {
		s.horizon.Store(new(name.Text))
		signal(s.wake)
	}
}

// pause keeps the shipper out of the spool until the next shipBefore.
func (s *shipper) pause() {
	s.working.Lock()
	defer s.working.Unlock()
	s.horizon.Store(nil)
}

// isDown reports whether the last try failed, or the present one has taken too long.
func (s *shipper) isDown(patience time.Duration) bool {
	since := s.busySince.Load()
	return s.stats.archiving.get() != nil || since != nil && time.Since(*since) > patience
}

// finish makes a last try at what is left.
func (s *shipper) finish() error {
	close(s.stop)
	if err := <-s.done; err != nil {
		return fmt.Errorf("finished segments stay in the spool %s for the next run: %w", s.spool.Dir, err)
	}
	return nil
}

func (s *shipper) run() {
	var again <-chan time.Time
	for pauses := newPauses(); ; {
		select {
		case <-s.stop:
			s.done <- s.shipMakingRoom()
			return
		case <-s.wake:
		case <-again:
		}
		err := s.shipMakingRoom()
		if err == nil {
			again = nil
			pauses.Reset()
			continue
		}
		s.stats.archiving.set(fmt.Errorf("not archiving: %w", err))
		s.stats.archiveFailures.Add(1)
		signal(s.tried)
		pause := pauses.NextBackOff()
		s.log.Warn("segments wait in the spool; will try again", "cause", err, "after", pause)
		again = time.After(pause)
	}
}

func isDiskFull(err error) bool { return errors.Is(err, syscall.ENOSPC) }

// shipMakingRoom gets out of a full disk that the spool shares with the archive, where no
// segment can leave the one because it does not fit into the other. For the time
// of the try, it moves the oldest segments to another disk.
func (s *shipper) shipMakingRoom() error {
	err := s.shipAll()
	if !isDiskFull(err) {
		return err
	}
	names, moveErr := s.finished()
	for _, name := range names {
		if !isDiskFull(err) {
			break
		}
		var moved bool
		if moved, moveErr = s.moveOut(name); moveErr != nil {
			break
		} else if moved {
			err = s.shipAll()
		}
	}
	return errors.Join(err, moveErr, s.spool.MoveBack())
}

func (s *shipper) moveOut(name walfile.Name) (moved bool, err error) {
	s.working.Lock()
	defer s.working.Unlock()
	if !s.isFinished(name) {
		return false, nil
	}
	return s.spool.MoveOut(name)
}

func (s *shipper) shipAll() error {
	names, err := s.finished()
	if err != nil {
		return err
	}
	for i, name := range names {
		s.stats.waiting.Set(float64(len(names) - i))
		if err := s.ship(name); err != nil {
			return err
		}
		s.stats.archiving.set(nil)
		signal(s.tried)
		signal(s.shipped)
	}
	s.stats.waiting.Set(0)
	s.stats.archiving.set(nil)
	return nil
}

// finished lists the segments that wait to be shipped, oldest first.
func (s *shipper) finished() ([]walfile.Name, error) {
	names, err := s.spool.Segments()
	return slices.DeleteFunc(names, func(name walfile.Name) bool { return !s.isFinished(name) }), err
}

func (s *shipper) isFinished(name walfile.Name) bool {
	horizon := s.horizon.Load()
	_, kept := s.kept.Load(name.Text)
	return horizon != nil && name.Text < *horizon && !kept
}

// ship stores a segment that was left unfinished under a name of its own, padded with zeros.
func (s *shipper) ship(name walfile.Name) error {
	s.working.Lock()
	defer s.working.Unlock()
	if !s.isFinished(name) {
		return nil
	}
	s.busySince.Store(new(time.Now()))
	defer s.busySince.Store(nil)
	var content spill.Buffer
	defer content.Close()
	held, err := spool.ReadPadded(&content, s.spool.Dir, name)
	switch {
	case err != nil:
		return fmt.Errorf("%w; push %s from another copy, and remove its folder from the spool", err, name.Text)
	case held.Complete():
		if err = s.archive.Put(context.Background(), name, content.Content()); err == nil {
			s.stats.archived.Add(1)
		}
	case held.Size >= xlog.LongHeaderSize:
		if err = s.archive.Put(context.Background(), name.AsReceived(), content.Content()); errors.Is(err, wal.ErrConflict) {
			s.log.Warn("an unfinished segment stays in the spool, because another receiver has archived its own", "file", name.Text)
			s.kept.Store(name.Text, true)
			return nil
		}
	}
	if err != nil {
		return err
	}
	return s.spool.Remove(name)
}
