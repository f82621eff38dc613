// Package link is a pair of proxies that compress PostgreSQL's wire protocol. A
// Client stands beside the applications and a Server beside the database. Each
// connection of an application has one between the two, and one to the database.
//
// docs/formats/link-protocol.md specifies what the two ends say to each other.
package link

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/pgcinch/pgcinch/internal/link/wirecodec"
	"github.com/pgcinch/pgcinch/internal/sys/metrics"
)

// Options are what both ends are configured with.
type Options struct {
	// Settings are this end's wishes. Each connection agrees on them with the other end.
	wirecodec.Settings
	// Keys encrypt and authenticate the link. Without any it is plaintext.
	Keys           *Keys
	MaxConnections int
	// Drain is how long open connections may go on once the end is told to stop.
	Drain   time.Duration
	Log     *slog.Logger
	Metrics *metrics.Registry
}

// end is what a Client and a Server have in common.
type end struct {
	Options
	active       atomic.Int64 // admitted connections
	lastID       atomic.Int64
	passwordless reminder

	draining     atomic.Bool
	overdue      context.Context // ends with the time to drain
	terminateAll context.CancelFunc
	abandons     bool // overdue connections are only closed, and their statements go on

	admitted, refused, failed *metrics.Counter
	plain, wire               totals
}

// totals are the bytes that an end's connections of one kind have read and written.
type totals struct{ in, out *metrics.Counter }

func (t totals) sum() uint64 { return t.in.Value() + t.out.Value() }

func newEnd(o Options) *end {
	e, r := &end{Options: o}, o.Metrics
	e.overdue, e.terminateAll = context.WithCancel(context.Background())
	outcome := func(value string) *metrics.Counter {
		return r.Counter("pgcinch_link_connections_total", "Connections that were admitted, were refused at the limit or while draining, or failed at any stage.",
			metrics.Label{Name: "outcome", Value: value})
	}
	bytes := func(name, help string) totals {
		return totals{
			in:  r.Counter(name, help, metrics.Label{Name: "direction", Value: "in"}),
			out: r.Counter(name, help, metrics.Label{Name: "direction", Value: "out"}),
		}
	}
	e.admitted, e.refused, e.failed = outcome("admitted"), outcome("refused"), outcome("failed")
	e.plain = bytes("pgcinch_link_plain_bytes_total", "Bytes of PostgreSQL's protocol that this end read and wrote.")
	e.wire = bytes("pgcinch_link_wire_bytes_total", "Bytes that this end read and wrote on the link, TLS included.")
	r.GaugeFunc("pgcinch_link_open_connections", "Connections that are being relayed.", func() float64 { return float64(e.active.Load()) })
	return e
}

// Totals returns how many connections the end has relayed, their bytes, and the bytes that those took on the link.
func (e *end) Totals() (connections, plain, wire uint64) {
	return e.admitted.Value(), e.plain.sum(), e.wire.sum()
}

// admit counts s against the limit of connections until it ends.
func (e *end) admit(s *session) error {
	if active, draining := e.active.Add(1), e.draining.Load(); draining || active > int64(e.MaxConnections) {
		e.active.Add(-1)
		e.refused.Add(1)
		if draining {
			return errDraining
		}
		return &refusal{Code: tooManyConnections, Message: fmt.Sprintf("the limit of %d connections is reached; raise --max-connections", e.MaxConnections)}
	}
	e.admitted.Add(1)
	s.admitted = true
	return nil
}

func (e *end) warnPasswordless() {
	if e.passwordless.due() {
		e.Log.Warn("the database let a relayed client in with no password, so anyone who reaches either end can log in; " +
			"ask for scram-sha-256 in pg_hba.conf for the link server's address")
	}
}

// A reminder keeps a warning from being repeated for each connection.
type reminder struct{ last atomic.Int64 }

func (r *reminder) due() bool {
	const interval = 600 // seconds
	last, now := r.last.Load(), time.Now().Unix()
	return now-last >= interval && r.last.CompareAndSwap(last, now)
}
