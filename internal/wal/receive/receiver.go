// Package receive streams a server's WAL into an archive, as pg_receivewal does
// into a folder.
//
// WAL goes to a spool first, and finished segments from there to the archive.
//
//   - A position is reported as flushed only when all WAL before it would survive
//     a power cut, in the spool or in the archive, and a fetch would serve it.
//   - A segment leaves the spool only when the archive holds it.
//   - While the archive is down, streaming goes on for as long as the spool has room.
//     Only a timeline's history must be stored first.
package receive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/pg/replication"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/sys/metrics"
	"github.com/pgcinch/pgcinch/internal/wal"
	"github.com/pgcinch/pgcinch/internal/wal/spool"
)

const firstPause, longestPause = 100 * time.Millisecond, 5 * time.Second

func newPauses() backoff.BackOff {
	return &backoff.ExponentialBackOff{InitialInterval: firstPause, Multiplier: 2, MaxInterval: longestPause}
}

// Config is what Run works with. Archive, Disk and Log are required.
type Config struct {
	Server  replication.Server
	Slot    replication.Slot
	Archive *wal.Archive
	Disk    *durable.Disk
	Log     *slog.Logger
	Spool   string // a folder; empty for the archive's default

	// Synchronous flushes and reports after each batch of WAL.
	Synchronous bool
	// StatusInterval is the time between other flushes and reports; 0 for only on request.
	StatusInterval time.Duration
	// Timeout is how long the server may be silent; 0 for the default.
	Timeout time.Duration
	// EndPos, unless 0, is where to stop.
	EndPos walfile.LSN
	// NoLoop makes any failure final.
	NoLoop bool
	// AcceptGap goes on with what the server has, when it has removed WAL that the archive lacks.
	AcceptGap bool
	// Metrics, unless empty, is the address at which to serve metrics and health.
	Metrics string
}

type receiver struct {
	Config
	spool    *spool.Spool
	shipper  *shipper
	renewing sync.WaitGroup
	stats    *stats

	cluster replication.Cluster // zero until the first connection
	// ancestry is that of the server's timeline. The archive holds its history files.
	ancestry walfile.Ancestry
	// next is the first segment that is not known to be whole and durable; zero until it is planned.
	next     walfile.Name
	streamed bool // at some time
}

// Run receives until ctx ends, EndPos is reached, or a failure comes that waiting
// would not mend. Before it returns, it archives all finished segments.
func Run(ctx context.Context, config Config) (err error) {
	config.Timeout = cmp.Or(config.Timeout, replication.DefaultTimeout)
	if err := cmp.Or(config.Server.Check(), config.Slot.Check()); err != nil {
		return err
	}
	if config.Spool == "" {
		if config.Spool, err = config.Archive.DefaultSpool(); err != nil {
			return err
		}
	}
	r := &receiver{Config: config, stats: newStats()}
	if r.spool, err = spool.Open(config.Spool, config.Disk); err != nil {
		return err
	}
	defer r.spool.Close()
	if config.Metrics != "" {
		server, err := metrics.Serve(config.Metrics, &r.stats.registry, r.stats.health)
		if err != nil {
			return err
		}
		defer server.Close()
		r.Log.Info("serving metrics", "address", server.Addr())
	}
	if config.Synchronous {
		relaxTimers()
	}
	r.shipper = startShipper(r.Archive, r.spool, r.Log, r.stats)
	ctx, cancel := context.WithCancel(ctx)
	defer r.renewing.Wait()
	defer cancel()
	return errors.Join(r.keepStreaming(ctx), r.shipper.finish())
}

// CreateSlot makes a slot that keeps WAL from now on, and receives nothing.
func CreateSlot(ctx context.Context, server replication.Server, slot replication.Slot) error {
	if err := slot.Check(); err != nil {
		return err
	}
	c, err := replication.Connect(ctx, server, replication.Options{})
	if err != nil {
		return err
	}
	defer c.Close()
	return c.CreateSlot(ctx, slot)
}

func (r *receiver) keepStreaming(ctx context.Context) error {
	for pauses := newPauses(); ; {
		began := time.Now()
		err := r.session(ctx)
		switch {
		case err == nil, ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.As(err, new(streamError))):
			return nil
		case r.NoLoop, ctx.Err() != nil, r.isFinal(err):
			return err
		case time.Since(began) > longestPause:
			pauses.Reset()
		}
		pause := pauses.NextBackOff()
		r.stats.streaming.set(fmt.Errorf("not streaming: %w", err))
		r.stats.reconnects.Add(1)
		r.Log.Warn("not streaming; will try again", "cause", err, "after", pause)
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil
		}
	}
}

// finalError is a failure that needs a person.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// isFinal takes a failure at the start for a mistake in the set-up, as pg_receivewal does.
func (r *receiver) isFinal(err error) bool {
	if errors.As(err, new(finalError)) || errors.Is(err, wal.ErrConflict) || errors.Is(err, archive.ErrRefused) {
		return true
	}
	if errors.Is(err, errSpoolFull) {
		return false
	}
	// A killed receiver's slot stays in use until the server notices.
	return !r.streamed && !replication.HasCode(err, replication.ObjectInUse) && !replication.HasCode(err, replication.CannotConnectNow)
}

// session streams over one connection, and returns nil when there is no more to do.
func (r *receiver) session(ctx context.Context) error {
	c, err := replication.Connect(ctx, r.Server, replication.Options{Timeout: r.Timeout})
	if err != nil {
		return err
	}
	defer c.Close()
	for announced := uint32(0); ; {
		server, err := c.Identify(ctx)
		if err != nil {
			return err
		}
		server.Timeline = max(server.Timeline, announced)
		if err := r.prepare(ctx, c, server); err != nil {
			return err
		}
		announced, err = r.streamTimeline(ctx, c)
		switch {
		case replication.HasCode(err, replication.UndefinedFile):
			if err := r.passRemoved(ctx, c, server, err); err != nil {
				return err
			}
		case replication.HasCode(err, replication.NotInPrerequisiteState) && r.Slot.Name != "":
			return finalError{fmt.Errorf("%w; if the slot has been invalidated, drop it and create it again", err)}
		case err != nil, announced == 0:
			return err
		}
	}
}

// prepare checks the server, and makes next a segment of its history.
func (r *receiver) prepare(ctx context.Context, c *replication.Conn, server replication.Identity) error {
	if err := r.admit(ctx, server.Cluster); err != nil {
		return err
	}
	if r.Slot.Create {
		if err := c.CreateSlot(ctx, r.Slot); err != nil {
			return err
		}
		r.Slot.Create = r.Slot.IfNotExists // which also provides for a failover
	}
	if server.Timeline < r.next.Timeline {
		return errBehind(server.Timeline, r.next.Timeline)
	}
	if err := r.storeHistories(ctx, c, server.Timeline); err != nil {
		return err
	}
	if r.ancestry.Index(r.next.Timeline) < 0 {
		r.shipper.pause()
		next, err := r.plan(ctx, c, server)
		if err != nil {
			return err
		}
		r.next = next
	}
	r.next = r.ancestry.Owner(r.next, r.cluster.SegmentSize)
	r.shipper.shipBefore(r.firstUnfinished())
	return nil
}

func (r *receiver) admit(ctx context.Context, found replication.Cluster) error {
	switch r.cluster {
	case found:
		return nil
	case replication.Cluster{}:
		if _, err := r.Archive.Bind(ctx, found.SystemID); err != nil {
			return err
		}
		if err := r.Archive.NoteSpool(ctx, r.spool.Dir); err != nil {
			return err
		}
		r.cluster = found
		r.renewing.Go(func() { r.keepNoted(ctx, found.SystemID) })
		return nil
	}
	return finalError{fmt.Errorf("the server now has %s, but had %s; give each cluster an archive of its own", found, r.cluster)}
}

// storeHistories archives the history of a timeline, and the earlier ones
// that only the server has: a recovery finds the latest timeline by counting up.
func (r *receiver) storeHistories(ctx context.Context, c *replication.Conn, timeline uint32) error {
	if len(r.ancestry) > 0 && r.ancestry[len(r.ancestry)-1].Timeline == timeline {
		return nil
	}
	text, err := c.History(ctx, timeline)
	if err != nil {
		return err
	}
	ancestry, err := walfile.ParseHistory(timeline, text)
	if err != nil {
		return fmt.Errorf("the server's %s: %w", walfile.HistoryOf(timeline).Text, err)
	}
	first := timeline
	for ; first > 2; first-- {
		if has, err := r.Archive.Has(ctx, walfile.HistoryOf(first-1)); err != nil {
			return err
		} else if has {
			break
		}
	}
	for id := max(first, 2); id <= timeline; id++ {
		text, err := c.History(ctx, id)
		if replication.HasCode(err, replication.UndefinedFile) {
			continue
		} else if err != nil {
			return err
		}
		if err := r.Archive.Put(ctx, walfile.HistoryOf(id), sectionOf(text)); err != nil {
			return err
		}
	}
	r.ancestry = ancestry
	return nil
}
