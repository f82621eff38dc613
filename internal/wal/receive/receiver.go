// Package receive streams a server's WAL into an archive, as pg_receivewal does
// into a folder.
//
// WAL goes to a spool first, and finished segments from there to the archive.
//
//   - A position is reported as flushed only when all WAL before it would survive
//     a power cut, in the spool or in the archive, and a fetch would serve it.
//   - A segment leaves the spool only when the archive holds it.
//   - Streaming never waits for the archive, except to store a timeline's history.
package receive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/sys/metrics"
	"github.com/pgcinch/pgcinch/internal/wal/spool"
)

// DefaultTimeout is that of PostgreSQL's own receiver.
const DefaultTimeout = time.Minute

const firstPause, longestPause = 100 * time.Millisecond, 5 * time.Second

// Config is what Run works with. Archive, Disk and Log are required.
type Config struct {
	Server  Server
	Slot    Slot
	Archive *archive.Archive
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
	spool   *spool.Spool
	shipper *shipper
	stats   *stats

	cluster cluster // zero until the first connection
	// ancestry is that of the server's timeline. The archive holds its history files.
	ancestry walfile.Ancestry
	// next is the first segment that is not known to be whole and durable; zero until it is planned.
	next     walfile.Name
	streamed bool // at some time
}

// Run receives until ctx ends, EndPos is reached, or a failure comes that waiting
// would not mend. Before it returns, it archives all finished segments.
func Run(ctx context.Context, config Config) (err error) {
	config.Timeout = cmp.Or(config.Timeout, DefaultTimeout)
	if _, err := config.Server.parse(); err != nil {
		return err
	}
	if err := config.Slot.check(); err != nil {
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
	return errors.Join(r.keepStreaming(ctx), r.shipper.finish())
}

func (r *receiver) keepStreaming(ctx context.Context) error {
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		began := time.Now()
		err := r.session(ctx)
		switch {
		case err == nil, ctx.Err() != nil && errors.Is(err, context.Canceled):
			return nil
		case r.NoLoop, ctx.Err() != nil, r.isFinal(err):
			return err
		case time.Since(began) > longestPause:
			pause = firstPause
		}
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
	if errors.As(err, new(finalError)) || errors.Is(err, archive.ErrConflict) || errors.Is(err, archive.ErrRefused) {
		return true
	}
	// A killed receiver's slot stays in use until the server notices.
	return !r.streamed && !hasCode(err, objectInUse) && !hasCode(err, cannotConnectNow)
}

// session streams over one connection, and returns nil when there is no more to do.
func (r *receiver) session(ctx context.Context) error {
	c, err := connect(ctx, r.Server, r.Timeout)
	if err != nil {
		return err
	}
	defer c.close()
	for announced := uint32(0); ; {
		server, err := c.identify(ctx)
		if err != nil {
			return err
		}
		server.timeline = max(server.timeline, announced)
		if err := r.prepare(ctx, c, server); err != nil {
			return err
		}
		announced, err = r.stream(ctx, c)
		switch {
		case hasCode(err, undefinedFile):
			if err := r.passRemoved(ctx, c, server, err); err != nil {
				return err
			}
		case hasCode(err, notInPrerequisiteState) && r.Slot.Name != "":
			return finalError{fmt.Errorf("%w; if the slot has been invalidated, drop it and create it again", err)}
		case err != nil, announced == 0:
			return err
		}
	}
}

// prepare checks the server, and makes next a segment of its history.
func (r *receiver) prepare(ctx context.Context, c *conn, server identity) error {
	if err := r.admit(server.cluster); err != nil {
		return err
	}
	if r.Slot.Create {
		if err := c.createSlot(ctx, r.Slot); err != nil {
			return err
		}
		r.Slot.Create = r.Slot.IfNotExists // which also provides for a failover
	}
	if server.timeline < r.next.Timeline {
		return errBehind(server.timeline, r.next.Timeline)
	}
	if err := r.storeHistories(ctx, c, server.timeline); err != nil {
		return err
	}
	if r.ancestry.Index(r.next.Timeline) < 0 {
		r.shipper.hold()
		next, err := r.plan(ctx, c, server)
		if err != nil {
			return err
		}
		r.next = next
	}
	r.next = r.ancestry.Owner(r.next, r.cluster.segmentSize)
	return nil
}

func (r *receiver) admit(found cluster) error {
	switch r.cluster {
	case found:
		return nil
	case cluster{}:
		if err := r.Archive.Bind(found.systemID); err != nil {
			return err
		}
		if err := r.Archive.NoteSpool(r.spool.Dir); err != nil {
			return err
		}
		r.cluster = found
		return nil
	}
	return finalError{fmt.Errorf("the server now has %s, but had %s; give each cluster an archive of its own", found, r.cluster)}
}

// storeHistories archives the history of a timeline, and the earlier ones
// that only the server has: a recovery finds the latest timeline by counting up.
func (r *receiver) storeHistories(ctx context.Context, c *conn, timeline uint32) error {
	if len(r.ancestry) > 0 && r.ancestry[len(r.ancestry)-1].Timeline == timeline {
		return nil
	}
	text, err := c.history(ctx, timeline)
	if err != nil {
		return err
	}
	ancestry, err := walfile.ParseHistory(timeline, text)
	if err != nil {
		return fmt.Errorf("the server's %s: %w", walfile.HistoryOf(timeline).Text, err)
	}
	first := timeline
	for ; first > 2; first-- {
		if has, err := r.Archive.Has(walfile.HistoryOf(first - 1)); err != nil {
			return err
		} else if has {
			break
		}
	}
	for id := max(first, 2); id <= timeline; id++ {
		text, err := c.history(ctx, id)
		if hasCode(err, undefinedFile) {
			continue
		} else if err != nil {
			return err
		}
		if err := r.Archive.Put(walfile.HistoryOf(id), sectionOf(text)); err != nil {
			return err
		}
	}
	r.ancestry = ancestry
	return nil
}
