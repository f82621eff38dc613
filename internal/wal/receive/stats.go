package receive

import (
	"errors"
	"sync/atomic"

	"github.com/pgcinch/pgcinch/internal/sys/metrics"
)

var errNotStreaming = errors.New("not streaming")

// stats is what a receiver shows to monitoring.
type stats struct {
	registry             metrics.Registry
	streaming, archiving condition

	received, reconnects, archived, archiveFailures *metrics.Counter
	timeline, serverEnd, flushed, waiting           *metrics.Gauge
	syncTime                                        *metrics.Histogram
}

func newStats() *stats {
	const prefix = "pgcinch_receive_"
	s := &stats{}
	r := &s.registry
	s.streaming.set(errNotStreaming)
	r.GaugeFunc(prefix+"streaming", "1 while the server is sending WAL, or ready to.", func() float64 {
		if s.streaming.get() != nil {
			return 0
		}
		return 1
	})
	s.timeline = r.Gauge(prefix+"timeline", "The timeline that is being received.")
	s.serverEnd = r.Gauge(prefix+"server_lsn_bytes", "The end of the server's WAL, as it last said.")
	s.flushed = r.Gauge(prefix+"flushed_lsn_bytes", "The end of the WAL that would survive a power cut.")
	s.received = r.Counter(prefix+"wal_bytes_total", "WAL received.")
	s.reconnects = r.Counter(prefix+"reconnects_total", "Connections that were lost or could not be made.")
	s.syncTime = r.Histogram(prefix+"sync_seconds", "The time that each flush of the spool took.", []float64{.0001, .0003, .001, .003, .01, .03, .1, .3, 1})
	s.waiting = r.Gauge(prefix+"waiting_segments", "Finished segments that are still in the spool.")
	s.archived = r.Counter(prefix+"archived_segments_total", "Segments moved to the archive.")
	s.archiveFailures = r.Counter(prefix+"archive_failures_total", "Failed tries to move one.")
	return s
}

func (s *stats) health() error { return errors.Join(s.streaming.get(), s.archiving.get()) }

// condition is nil, or what is wrong.
type condition struct{ err atomic.Pointer[error] }

func (c *condition) set(err error) { c.err.Store(&err) }

func (c *condition) get() error {
	if err := c.err.Load(); err != nil {
		return *err
	}
	return nil
}
