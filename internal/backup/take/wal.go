package take

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/backup"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/backup/source"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/sys/spill"
	"github.com/pgcinch/pgcinch/internal/wal"
)

// This file sees to it that a backup has its WAL. The server's own wait proves nothing: any archive_command satisfies it.

var (
	// ErrNotArchiving means that the server's WAL does not come to the archive of the backup.
	ErrNotArchiving = errors.New("a backup cannot be restored without the server's WAL")
	// ErrOldLayout means that an archive may still have readers that know nothing of backups, and would prune their WAL.
	ErrOldLayout = errors.New("has the first release's layout, which holds no backups")
)

// checkArchive refuses at once what is sure to fail later.
func (r *run) checkArchive(ctx context.Context) error {
	c := r.source.Cluster
	isEmpty := func(s source.Setting) bool { return s.Known && s.Value == "" }
	cause := ""
	switch {
	case c.Standby: // its primary may be the one that archives
	case c.ArchiveMode.Known && c.ArchiveMode.Value == "off":
		cause = "archive_mode is off"
	case isEmpty(c.ArchiveCommand) && c.ArchiveLibrary.Value == "":
		cause = "archive_command is empty"
	case slices.Contains([]string{"true", "/bin/true", "/usr/bin/true", ":", "exit 0", "cd ."}, strings.TrimSpace(c.ArchiveCommand.Value)):
		cause = "archive_command stores nothing"
	}
	if cause != "" {
		if received, err := r.wal.HasReceiver(ctx); err != nil {
			return err
		} else if !received {
			return fmt.Errorf("%s, and no receiver uses the archive: %w", cause, ErrNotArchiving)
		}
	}
	m, err := r.wal.Bind(ctx, c.SystemID)
	if err == nil && m.Layout < archive.NestedLayout {
		err = fmt.Errorf("the archive %s %w", r.core.Store.Path(""), ErrOldLayout)
	}
	return err
}

// watchArchiving fails the backup early if the segment before its start does not arrive.
// A primary has just finished that one, so there is no need to copy the cluster to find out.
func (r *run) watchArchiving(ctx context.Context, fail context.CancelCauseFunc) (stop func(), _ error) {
	ancestry, _, err := r.ancestry(ctx)
	if err != nil {
		return nil, err
	}
	size := r.source.Cluster.SegmentSize
	first, before := ancestry.SegmentAt(r.start.LSN, size), ancestry.SegmentAt(r.start.LSN.SegmentStart(size)-1, size)
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		// A cluster that has never finished a segment has none before.
		if r.start.LSN < 2*walfile.LSN(size) {
			return
		}
		err := r.wal.Await(ctx, before, r.WALTimeout/3)
		// Archiving may have begun with this very segment.
		if has, _ := r.wal.Has(ctx, first); errors.Is(err, wal.ErrNotArriving) && !has && ctx.Err() == nil {
			fail(blameArchiving(err))
		}
	})
	return func() { cancel(); watching.Wait() }, nil
}

func (r *run) ancestry(ctx context.Context) (_ walfile.Ancestry, text string, err error) {
	if text, err = r.source.History(ctx); err != nil {
		return nil, "", err
	}
	ancestry, err := walfile.ParseHistory(r.source.Cluster.Timeline, text)
	return ancestry, text, err
}

// storeHistory archives the timeline's history file, which a server that began to archive after its
// promotion never does. If the archive has another, two servers have taken one timeline's number.
// It waits for WAL of that timeline: a trial's history would turn later recoveries away from the real one.
func (r *run) storeHistory(ctx context.Context, facts manifest.Facts, ancestry walfile.Ancestry, text string) error {
	history := walfile.HistoryOf(r.source.Cluster.Timeline)
	if history.Timeline == 1 {
		return nil
	}
	proof := ancestry.SegmentAt(cmp.Or(facts.OwnWAL, facts.End)-1, facts.SegmentSize)
	if has, err := r.wal.Has(ctx, history); err != nil {
		return err
	} else if has || proof.Timeline != history.Timeline {
		proof = history
	}
	if err := r.wal.Await(ctx, proof, r.WALTimeout); err != nil {
		return blameArchiving(err)
	}
	return r.wal.Put(ctx, history, io.NewSectionReader(strings.NewReader(text), 0, int64(len(text))))
}

func blameArchiving(err error) error {
	if errors.Is(err, wal.ErrNotArriving) {
		return fmt.Errorf("%w: %w", err, ErrNotArchiving)
	}
	return err
}

// addUnarchivedWAL stores a standby's last segment with the backup, unless the archive has it, and
// returns where it begins. Only the primary can finish that segment, and it may stay idle for days.
func (r *run) addUnarchivedWAL(ctx context.Context, facts manifest.Facts, ancestry walfile.Ancestry) (walfile.LSN, error) {
	name := ancestry.SegmentAt(facts.End-1, facts.SegmentSize)
	if has, err := r.wal.Has(ctx, name); has || err != nil {
		return 0, err
	}
	var segment spill.Buffer
	defer segment.Close()
	start := name.Start(facts.SegmentSize)
	if err := r.source.CopyWAL(ctx, name.Timeline, start, facts.End, &segment); err != nil {
		return 0, err
	}
	if err := segment.PadTo(facts.SegmentSize); err != nil {
		return 0, err
	}
	return start, r.writer.Add(backup.InputOf("pg_wal/"+name.Text, manifest.Regular, segment.Content()))
}

// awaitWAL returns once the archive has every segment without which the backup cannot start.
func (r *run) awaitWAL(ctx context.Context, facts manifest.Facts, ancestry walfile.Ancestry, label string) error {
	end, size := cmp.Or(facts.OwnWAL, facts.End), facts.SegmentSize
	waits, waiting := errgroup.WithContext(ctx)
	waits.SetLimit(r.core.Parallel)
	for lsn := facts.Start.SegmentStart(size); lsn < end && waiting.Err() == nil; lsn += walfile.LSN(size) {
		waits.Go(func() error { return r.wal.Await(waiting, ancestry.SegmentAt(lsn, size), r.WALTimeout) })
	}
	if err := waits.Wait(); err != nil {
		return blameArchiving(err)
	}
	return r.checkCheckpoint(ctx, facts, ancestry, label)
}

// checkCheckpoint makes sure that the segments are this server's, and not those of a copy of it that writes under the same names.
func (r *run) checkCheckpoint(ctx context.Context, facts manifest.Facts, ancestry walfile.Ancestry, label string) error {
	parsed, err := walfile.ParseBackupLabel(label)
	if err != nil || facts.OwnWAL != 0 && parsed.Checkpoint+xlog.PageSize >= facts.OwnWAL {
		return err
	}
	span := wal.Span{Ancestry: ancestry, SegmentSize: facts.SegmentSize, From: parsed.Checkpoint, To: parsed.Checkpoint + 1, Spool: wal.NoSpool}
	for record, err := range r.wal.Records(ctx, span) {
		if seal.IsKeyError(err) || errors.Is(err, wal.ErrUnknownWAL) {
			return nil // with no way to look inside, the names must do
		} else if err != nil {
			return err
		}
		if redo, _ := record.CheckpointRedo(); walfile.LSN(redo) == facts.Start {
			return nil
		}
	}
	return fmt.Errorf("the archive's WAL at %s lacks this backup's checkpoint; find out whether two servers write to this archive", parsed.Checkpoint)
}
