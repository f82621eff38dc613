package receive

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/sys/spill"
	"github.com/pgcinch/pgcinch/internal/wal/spool"
)

// shipper moves segments from the spool to the archive, in order and in the background.
type shipper struct {
	archive *archive.Archive
	spool   *spool.Spool
	log     *slog.Logger
	stats   *stats

	// The segments whose names sort before the horizon are the shipper's; nil is none.
	horizon    atomic.Pointer[string]
	working    sync.Mutex      // held for each segment
	kept       map[string]bool // in the spool for good; guarded by working
	wake, stop chan struct{}
	done       chan error
}

func startShipper(a *archive.Archive, s *spool.Spool, log *slog.Logger, stats *stats) *shipper {
	sh := &shipper{
		archive: a, spool: s, log: log, stats: stats, kept: map[string]bool{},
		wake: make(chan struct{}, 1), stop: make(chan struct{}), done: make(chan error),
	}
	go sh.run()
	return sh
}

// shipBefore says that nothing more will be added to the segments before one.
func (s *shipper) shipBefore(name walfile.Name) {
	if old := s.horizon.Load(); old != nil && *old == name.Text {
		return
	}
	s.horizon.Store(new(name.Text))
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// hold takes the whole spool back, until the next shipBefore.
func (s *shipper) hold() {
	s.working.Lock()
	defer s.working.Unlock()
	s.horizon.Store(nil)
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
	for pause := firstPause; ; {
		select {
		case <-s.stop:
			s.done <- s.shipAll()
			return
		case <-s.wake:
		case <-again:
		}
		err := s.shipAll()
		if err == nil {
			again, pause = nil, firstPause
			continue
		}
		s.stats.archiving.set(fmt.Errorf("not archiving: %w", err))
		s.stats.archiveFailures.Add(1)
		s.log.Warn("segments wait in the spool; will try again", "cause", err, "after", pause)
		again, pause = time.After(pause), min(2*pause, longestPause)
	}
}

func (s *shipper) shipAll() error {
	names, err := s.spool.Segments()
	if err != nil {
		return err
	}
	for i, name := range names {
		s.stats.waiting.Set(float64(s.countOurs(names[i:])))
		if err := s.ship(name); err != nil {
			return err
		}
		s.stats.archiving.set(nil)
	}
	s.stats.waiting.Set(0)
	s.stats.archiving.set(nil)
	return nil
}

// countOurs takes names in order.
func (s *shipper) countOurs(names []walfile.Name) int {
	horizon := s.horizon.Load()
	if horizon == nil {
		return 0
	}
	count, _ := slices.BinarySearchFunc(names, *horizon, func(name walfile.Name, text string) int { return strings.Compare(name.Text, text) })
	return count
}

// ship stores a segment that was left unfinished under a name of its own, padded with zeros.
func (s *shipper) ship(name walfile.Name) error {
	s.working.Lock()
	defer s.working.Unlock()
	if s.countOurs([]walfile.Name{name}) == 0 || s.kept[name.Text] {
		return nil
	}
	var content spill.Buffer
	defer content.Close()
	held, err := spool.ReadPadded(&content, s.spool.Dir, name)
	switch {
	case err != nil:
		return fmt.Errorf("%w; push %s from another copy, and remove its folder from the spool", err, name.Text)
	case held.Complete():
		if err = s.archive.Put(name, content.Content()); err == nil {
			s.stats.archived.Add(1)
		}
	case held.Size >= xlog.LongHeaderSize:
		if err = s.archive.Put(name.AsReceived(), content.Content()); errors.Is(err, archive.ErrConflict) {
			s.log.Warn("an unfinished segment stays in the spool, because another receiver has archived its own", "file", name.Text)
			s.kept[name.Text] = true
			return nil
		}
	}
	if err != nil {
		return err
	}
	return s.spool.Remove(name)
}
