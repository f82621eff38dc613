package mirror

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/sys/metrics"
)

const (
	// DefaultInterval is the pause between two rounds.
	DefaultInterval = 2 * time.Second
	// wholeRoundEvery bounds the delay of what a quick round does not look for, such as a late file of an old timeline.
	wholeRoundEvery = 10 * time.Minute
	longestBackoff  = time.Minute
)

// Follow makes rounds until ctx ends. It outlasts all failures but a refusal. If address is set, it serves metrics there.
func (m *Mirror) Follow(ctx context.Context, interval time.Duration, address string) error {
	log, s := m.to.Core().Log, newStats()
	if address != "" {
		server, err := metrics.Serve(address, &s.registry, func() error { return *s.failure.Load() })
		if err != nil {
			return err
		}
		defer server.Close()
		log.Info("serving metrics", "address", server.Addr())
	}
	var lastWhole time.Time
	for pause := interval; ; {
		began, round := time.Now(), m.quickRound
		if began.Sub(lastWhole) > wholeRoundEvery {
			lastWhole, round = began, m.Round
		}
		r, err := round(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, archive.ErrRefused), errors.Is(err, ErrNeedsIdentity):
			return err
		case err == nil && len(r.Problems) > 0:
			err = errors.New(strings.Join(r.Problems, "; "))
		}
		if s.record(began, r, err); r.WALFiles > 0 || len(r.Backups) > 0 {
			log.Info("copied", "wal_files", r.WALFiles, "backups", r.Backups)
		}
		if err == nil {
			pause = interval
		} else {
			pause = max(interval, min(2*pause, longestBackoff))
			log.Warn("the copy is not up to date", "cause", err, "next_try_in", pause)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil
		}
	}
}

type stats struct {
	registry metrics.Registry
	failure  atomic.Pointer[error]

	walFiles, backups, unchecked, failures *metrics.Counter
	upToDate                               *metrics.Gauge
}

func newStats() *stats {
	const prefix = "pgcinch_copy_"
	s := &stats{}
	s.failure.Store(new(errors.New("the first round has not ended")))
	s.walFiles = s.registry.Counter(prefix+"wal_files_total", "WAL files copied.")
	s.backups = s.registry.Counter(prefix+"backups_total", "Backups copied.")
	s.unchecked = s.registry.Counter(prefix+"unchecked_total", "Those of both that no private key opened.")
	s.failures = s.registry.Counter(prefix+"failures_total", "Rounds that failed, or left something out.")
	s.upToDate = s.registry.Gauge(prefix+"last_success_timestamp_seconds", "When the last round that left nothing out began.")
	return s
}

func (s *stats) record(began time.Time, r *Result, err error) {
	s.walFiles.Add(int(r.WALFiles))
	s.backups.Add(len(r.Backups))
	s.unchecked.Add(int(r.Unchecked))
	if s.failure.Store(&err); err != nil {
		s.failures.Add(1)
	} else {
		s.upToDate.Set(float64(began.Unix()))
	}
}
