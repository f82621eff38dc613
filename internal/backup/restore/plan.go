// Package restore makes a data directory from a backup, ready to start and recover.
//
// It first plans: it picks the timeline and the backup, and reads the WAL to prove that the target
// can be reached. Only then does it write, and it writes pg_control last, so that what is unfinished cannot start.
package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/pgcinch/pgcinch/internal/backup"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/wal"
)

// Mode says what the restored server is for.
type Mode string

// The modes.
const (
	// Trial promotes with archiving off, so that it cannot add a timeline to the archive.
	Trial    Mode = "trial"
	Takeover Mode = "takeover"
	Standby  Mode = "standby"
)

// Target is where a recovery is to stop. At most one field is set; none means the end of WAL.
type Target struct {
	Time      time.Time   `json:"time,omitzero"`
	LSN       walfile.LSN `json:"lsn,omitzero"`
	Name      string      `json:"name,omitempty"`
	BeforeXid uint32      `json:"before_xid,omitzero"`
}

func (t Target) isSet() bool { return t != Target{} }

// mustBeFound reports whether only the WAL can tell which backup lies before the target.
func (t Target) mustBeFound() bool { return t.Name != "" || t.BeforeXid != 0 }

func (t Target) String() string {
	switch {
	case !t.Time.IsZero():
		return FormatTime(t.Time)
	case t.LSN != 0:
		return "LSN " + t.LSN.String()
	case t.Name != "":
		return fmt.Sprintf("the restore point %q", t.Name)
	case t.BeforeXid != 0:
		return fmt.Sprint("just before the end of transaction ", t.BeforeXid)
	}
	return "the end of WAL"
}

// FormatTime writes a time as the server reads it. It refuses a Z for the zone.
func FormatTime(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05.999999-07") }

// Config says what to restore, and where.
type Config struct {
	Dir    string
	Target Target
	// Backup and Timeline are chosen for the target unless they are set.
	Backup   manifest.ID
	Timeline uint32

	Mode Mode
	// Pause holds the server at the target, open for reading, instead of promoting it.
	Pause           bool
	PrimaryConnInfo string
	// Delta lets Dir hold this cluster already, and rewrites only what differs.
	Delta bool
	// Tablespaces has the new place of each that is to move, by its old one.
	Tablespaces map[string]string
	// Contained, if set, is a folder that gets every tablespace. The caller must deal with Needs.Tablespaces.
	Contained string

	// Spool and StopAtGap are as for a fetch.
	Spool     string
	StopAtGap bool
	// SkipWALCheck goes by the backups' summaries alone.
	SkipWALCheck bool

	// Fetch is the program that restore_command runs, and its arguments.
	Fetch []string
	// Environment, as NAME=value, is what that needs and a server would not give it.
	Environment []string
	// Progress, if set, is told how many bytes are done. Many goroutines call it.
	Progress func(done, total int64)
}

// Plan is what a restore will do.
type Plan struct {
	Dir      string         `json:"directory"`
	Backup   manifest.Facts `json:"backup"`
	Timeline uint32         `json:"timeline"`
	Target   Target         `json:"target"`
	Mode     Mode           `json:"mode"`
	// BackupOnly means that the recovery stops at the backup's end, because the WAL after that has been expired.
	BackupOnly bool `json:"backup_only"`
	// Checked tells that the WAL has been read, up to Stop. LastCommit is the last before that, if there is one after the backup's start.
	Checked     bool              `json:"wal_checked"`
	Stop        walfile.LSN       `json:"stop_lsn,omitzero"`
	LastCommit  time.Time         `json:"last_commit,omitzero"`
	Tablespaces map[string]string `json:"tablespaces"` // the new places, by OID
	// Warnings have been logged too.
	Warnings []string `json:"warnings"`
	// Written is how many bytes Run had to write.
	Written int64 `json:"written_bytes"`

	config   Config
	log      *slog.Logger
	wal      *wal.Archive
	backups  *backup.Archive
	backup   *backup.Backup
	files    []*manifest.File
	ancestry walfile.Ancestry
	onLatest bool // timeline
	replay   replay
	// inherited are the settings of the backup's configuration, once Run has read them.
	inherited map[string]string
	// reuses means that Dir holds files already, of this cluster or of an interrupted restore.
	reuses bool
	// keptWAL has the paths of the segments in Dir that are to stay, and of their marks.
	keptWAL map[string]bool
	// readyWAL are those of them that are finished, and wait to be archived.
	readyWAL []walfile.Name
	// replayedPlaces are the folders of the tablespaces that the recovery will create.
	replayedPlaces []string
}

// ErrNoBackup means that the archive has none at all.
var ErrNoBackup = errors.New("holds no backup")

// Prepare plans a restore, and makes sure that it can succeed. It changes nothing.
func Prepare(ctx context.Context, archived *wal.Archive, config Config) (*Plan, error) {
	core := archived.Core()
	p := &Plan{Target: config.Target, Mode: config.Mode, Warnings: []string{}, config: config, log: core.Log, wal: archived, backups: backup.New(core)}
	var err error
	if p.Dir, err = resolve(config.Dir); err != nil {
		return nil, err
	}
	if err := p.checkDir(); err != nil {
		return nil, err
	}
	// On a distant store, each of these takes several round trips.
	var lookups sync.WaitGroup
	var m *wal.Map
	var markersErr, mapErr error
	lookups.Go(func() { _, markersErr = core.ReadMarkers(ctx) })
	lookups.Go(func() { m, mapErr = archived.Map(ctx) })
	listed, unlisted, err := p.backups.List(ctx)
	lookups.Wait()
	// The markers first: a later layout may keep its backups elsewhere.
	if err = cmp.Or(markersErr, err); err != nil {
		return nil, err
	}
	if len(listed) == 0 {
		return nil, cmp.Or(errors.Join(unlisted...), fmt.Errorf("%s %w", core.Store.Path(""), ErrNoBackup))
	}
	if mapErr != nil {
		return nil, mapErr
	}
	for _, err := range unlisted {
		p.warn("a backup is left out: %v", err)
	}
	if err := p.choose(ctx, m, listed); err != nil {
		return nil, err
	}
	p.contain()
	if p.Backup.BadPages > 0 {
		p.warn("the backup has %d pages whose checksums were wrong when it was taken", p.Backup.BadPages)
	}
	if err := cmp.Or(p.checkCluster(), p.placeTablespaces(), p.checkReplayedTablespaces()); err != nil {
		return nil, err
	}
	return p, p.findUnarchivedWAL(ctx)
}

func (p *Plan) warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
	p.log.Warn(p.Warnings[len(p.Warnings)-1])
}
