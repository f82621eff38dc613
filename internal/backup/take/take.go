// Package take fills a backup from a running server, and publishes it once its WAL is in the archive.
package take

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/backup"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/backup/source"
	"github.com/pgcinch/pgcinch/internal/pg/datadir"
	"github.com/pgcinch/pgcinch/internal/wal"
)

// DefaultWALTimeout is above the minute after which a server tries a failed archive_command again.
const DefaultWALTimeout = 90 * time.Second

// Config says what to back up, and how.
type Config struct {
	Source    source.Options
	Full, Pin bool
	// MaxRate bounds the bytes that are read each second; 0 for no bound.
	MaxRate int64
	// WALTimeout is how long the archive may get no WAL while the backup waits for some.
	WALTimeout time.Duration
	// Progress, if set, is told how many bytes have been read. Many goroutines call it.
	Progress func(done, total int64)
}

// Result describes a backup that has been published.
type Result struct {
	manifest.Facts
	Pinned bool `json:"pinned"`
	// Warnings have been logged too.
	Warnings []string `json:"warnings"`
}

// run is one backup.
type run struct {
	Config
	core    *archive.Archive
	wal     *wal.Archive
	backups *backup.Archive
	source  *source.Source

	writer   *backup.Writer
	start    source.Start
	limiter  *rate.Limiter // nil for none
	read     atomic.Int64
	warnings []string
}

// Run takes a backup into an archive.
func Run(ctx context.Context, archived *wal.Archive, config Config) (result *Result, err error) {
	core := archived.Core()
	r := &run{Config: config, core: core, wal: archived, backups: backup.New(core), warnings: []string{}}
	r.Source.Log, r.Source.Label, r.WALTimeout = core.Log, "pgcinch backup", cmp.Or(r.WALTimeout, DefaultWALTimeout)
	if r.MaxRate > 0 {
		r.limiter = rate.NewLimiter(rate.Limit(r.MaxRate), rateStep)
	}
	if r.source, err = source.Open(ctx, r.Source); err != nil {
		return nil, err
	}
	defer r.source.Close()
	if err := r.checkArchive(ctx); err != nil {
		return nil, err
	}
	err = r.backups.Exclusively(ctx, func(ctx context.Context) (err error) {
		result, err = r.take(ctx)
		return err
	})
	if result != nil && err != nil { // the backup exists, and its lease will expire
		core.Log.Warn("the backup's lease was not released", "cause", err)
		err = nil
	}
	return result, err
}

func (r *run) take(ctx context.Context) (_ *Result, err error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	if r.writer, err = r.backups.Begin(ctx, backup.Options{Full: r.Full, Cache: r.wal.Cache(), Control: r.readControl}); err != nil {
		return nil, err
	}
	defer r.writer.Abandon()
	if !r.Source.Fast {
		r.core.Log.Info("waiting for the server's checkpoint, which it spreads over minutes", "cause", ErrSlowCheckpoint)
	}
	started := time.Now()
	if r.start, err = r.source.Start(ctx); err != nil {
		return nil, err
	}
	stopWatching, err := r.watchArchiving(ctx, fail)
	if err != nil {
		return nil, err
	}
	defer stopWatching()
	summary, err := r.store(ctx, started)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	if err := r.backups.Publish(ctx, summary, r.Pin); err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return &Result{summary.Facts, r.Pin, r.warnings}, nil
}

// ErrSlowCheckpoint is the cause of a notice.
var ErrSlowCheckpoint = errors.New("that spares its users")

// store does all from the server's start of the backup until it can be published.
func (r *run) store(ctx context.Context, started time.Time) (*manifest.Summary, error) {
	if err := r.addFiles(ctx); err != nil {
		return nil, err
	}
	end, err := r.source.Stop(ctx)
	if err != nil {
		return nil, err
	}
	r.reportBadPages(end.BadPages)
	cluster := r.source.Cluster
	facts := manifest.Facts{
		SystemID: cluster.SystemID, Major: cluster.Major, SegmentSize: cluster.SegmentSize, FromStandby: cluster.Standby,
		StartTimeline: r.start.Timeline, EndTimeline: end.Timeline, Start: r.start.LSN, End: end.LSN,
		Started: started.UTC().Truncate(time.Microsecond), Ended: end.Time.UTC(), BadPages: int64(len(end.BadPages)),
	}
	if err := r.addOutsideConfig(ctx); err != nil {
		return nil, err
	}
	root := &manifest.Root{Label: end.Label, Control: string(end.Control), DataDir: r.source.DataDir(), GroupAccess: cluster.DirMode&0o050 != 0}
	for _, t := range r.start.Tablespaces {
		root.Tablespaces = append(root.Tablespaces, manifest.Tablespace(t))
	}
	ancestry, history, err := r.ancestry(ctx)
	if err != nil {
		return nil, err
	}
	if facts.FromStandby {
		if facts.OwnWAL, err = r.addUnarchivedWAL(ctx, facts, ancestry); err != nil {
			return nil, err
		}
	}
	var summary *manifest.Summary
	steps, ctx := errgroup.WithContext(ctx)
	steps.Go(func() error {
		if err := r.awaitWAL(ctx, facts, ancestry, end.Label); err != nil {
			return err
		}
		return r.storeHistory(ctx, facts, ancestry, history)
	})
	steps.Go(func() (err error) {
		summary, err = r.writer.Finish(facts, root)
		return err
	})
	err = steps.Wait()
	return summary, err
}

func (r *run) warn(format string, args ...any) {
	r.warnings = append(r.warnings, fmt.Sprintf(format, args...))
	r.core.Log.Warn(r.warnings[len(r.warnings)-1])
}

// readControl gets pg_control before the backup. A stream has it last, so without the
// data directory that takes a whole pass of its own.
func (r *run) readControl(ctx context.Context) (control []byte, err error) {
	if r.Source.DataDir != "" {
		return datadir.Dir(r.Source.DataDir).ReadControl()
	}
	r.core.Log.Info("reading the cluster twice, because this host's cache lacks the key to the last backup's index")
	early, err := source.Open(ctx, r.Source)
	if err != nil {
		return nil, err
	}
	defer early.Close()
	if _, err := early.Start(ctx); err != nil {
		return nil, err
	}
	for file, err := range early.Files(ctx) {
		if err = cmp.Or(err, r.throttle(ctx, file.Size)); err != nil {
			return nil, err
		}
	}
	end, err := early.Stop(ctx)
	return end.Control, err
}
