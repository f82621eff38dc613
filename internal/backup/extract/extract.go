// Package extract gets tables back as they were at a target, without restoring the rest of their cluster.
//
// It guesses from the backup's catalogs which files the tables will need, leaves the others sparse, and replays the WAL in a
// throwaway server. The guess decides nothing: the recovered catalogs tell which files the tables do have,
// and if one of those was left sparse, it all starts again with that file too.
package extract

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/pgcinch/pgcinch/internal/backup/restore"
	"github.com/pgcinch/pgcinch/internal/backup/scratch"
	"github.com/pgcinch/pgcinch/internal/pg/sqlname"
	"github.com/pgcinch/pgcinch/internal/wal"
)

// Table is one that is asked for.
type Table struct {
	Schema, Name string
	// NewName, if set, is its name in the result. NewSchema may be set with it.
	NewSchema, NewName string
}

// Config says what to recover, and what to make of it.
type Config struct {
	scratch.Config
	Database string
	// Tables are all renamed, or none.
	Tables []Table
	// CSV gives the rows of the one table, instead of SQL.
	CSV bool
	// AllowIncomplete accepts tables whose rows no backup holds.
	AllowIncomplete bool
}

// Report is what an extraction has done.
type Report struct {
	// Tables counts partitions and children too.
	Tables int
	// Restored is the size of the files that were restored, over all Recoveries. Whole is that of the backup's.
	Restored, Whole int64
	Recoveries      int
	// Fetched is how many stored bytes of the backup were read.
	Fetched int64
}

var (
	// ErrNotFound means that a table or its database is not there at the target.
	ErrNotFound = errors.New("does not exist")
	// ErrIncomplete means that a table has rows that no backup holds.
	ErrIncomplete = errors.New("its rows are in no backup")
	// ErrNameTaken means that a new name is that of something else at the target.
	ErrNameTaken = errors.New("is taken in the recovered database")

	errTooLittle = errors.New("too little was restored")
)

// maxPartial is how many recoveries may lack a file before all are restored. A renamed database takes two, and a renamed table in it a third.
const maxPartial = 4

type extraction struct {
	Config
	log      *slog.Logger
	server   *scratch.Server
	backup   cluster
	selected *selection
}

// Run writes the result to out, and nothing before the recovery is known to be complete. The caller holds the backups.
func Run(ctx context.Context, archived *wal.Archive, config Config, out io.Writer) (report Report, err error) {
	e := &extraction{Config: config, log: archived.Core().Log}
	e.Partial = true
	e.server, err = scratch.Prepare(ctx, archived, e.Config.Config)
	defer func() {
		if err := e.server.Close(); err != nil {
			e.log.Warn("the scratch folder cannot be removed", "error", err)
		}
		if err != nil && ctx.Err() != nil {
			err = errors.New("the extraction was interrupted")
		}
	}()
	if err != nil {
		return report, err
	}
	if !e.CSV { // better known now than after a long recovery
		if err := e.server.Command(ctx, "pg_dump", "--version").Run(); err != nil {
			return report, fmt.Errorf("%w %d with its pg_dump (%w)", scratch.ErrNoPrograms, e.server.Plan.Backup.Major, err)
		}
	}
	plan := e.server.Plan
	// The same xid or name may stand for another moment on another timeline, so say which one this is.
	e.log.Info("recovering", "backup", plan.Backup.ID, "timeline", plan.Timeline, "to", plan.Stop, "last_commit", e.lastCommit())
	e.backup, report.Whole = cluster{plan.ByPath(), plan.Backup.Major}, plan.Backup.Bytes
	e.selected = newSelection(e.backup.Paths())
	database, err := e.backup.databaseNamed(ctx, e.Database)
	if err == nil && database != 0 {
		err = e.guess(ctx, database)
	}
	for err == nil {
		report.Recoveries++
		report.Tables, err = e.attempt(ctx, out)
		if report.Restored += plan.Written; !errors.Is(err, errTooLittle) || ctx.Err() != nil {
			break
		}
		e.selected.all = e.selected.all || report.Recoveries == maxPartial
		e.log.Info("recovering again", "reason", err, "all_files", e.selected.all)
		err = nil
	}
	report.Fetched = plan.Fetched()
	return report, err
}

func (e *extraction) lastCommit() string {
	if e.server.Plan.LastCommit.IsZero() {
		return "before the backup"
	}
	return restore.FormatTime(e.server.Plan.LastCommit)
}

// guess selects what the backup's catalogs suggest, in some of its databases.
func (e *extraction) guess(ctx context.Context, databases ...uint32) error {
	for _, database := range databases {
		found, err := e.backup.survey(ctx, database, e.Tables)
		if err != nil {
			return err
		}
		e.selected.add(found.catalogs)
		e.selected.add(found.tables)
	}
	return nil
}

// attempt fails with errTooLittle only before it has written anything, and then has selected more.
func (e *extraction) attempt(ctx context.Context, out io.Writer) (tables int, err error) {
	if err := e.server.RestoreOnly(ctx, e.selected.wants); err != nil {
		return 0, err
	}
	e.selected.copies = e.server.Needs.Copies
	if e.server.Needs.Extension && !e.selected.all {
		return 0, e.selected.takeAll("the WAL has records of an extension, which may read any file")
	}
	if err := e.recoverCatalogs(ctx); err != nil {
		return 0, err
	}
	if err := e.server.OpenOnly(ctx, e.Database); err != nil {
		return 0, err
	}
	db, err := connect(ctx, e.server, e.Database)
	if err != nil {
		return 0, err
	}
	defer db.conn.Close(ctx)
	members, err := e.findTables(ctx, db)
	if err != nil {
		return 0, err
	}
	if err := e.proveTables(ctx, db, members); err != nil {
		return 0, err
	}
	if members, err = e.reshape(ctx, db, members); err != nil {
		return 0, err
	}
	if err := e.warnOfValues(ctx, db, members); err != nil {
		return 0, err
	}
	if e.CSV {
		return len(members), db.writeCSV(ctx, members, out)
	}
	return len(members), e.writeSQL(ctx, db, members, out)
}

// recoverCatalogs replays the WAL, and proves that the database's catalogs are whole. No server may read them before that.
func (e *extraction) recoverCatalogs(ctx context.Context) error {
	if err := e.server.Recover(ctx); err != nil && e.selected.all {
		return err
	} else if err != nil {
		return e.selected.takeAll(err.Error())
	}
	skipped, err := e.server.SkippedFiles()
	if err != nil {
		return err
	}
	e.selected.noteSkipped(skipped)
	if err := e.server.Stop(); err != nil {
		return err
	}
	recovered, err := folderCluster(os.DirFS(e.server.Plan.Dir), e.server.Plan.Backup.Major)
	if err != nil {
		return err
	}
	database, err := recovered.databaseNamed(ctx, e.Database)
	if err != nil {
		return err
	} else if database == 0 {
		return e.notFound("the database", sqlname.Name{e.Database})
	}
	found, err := recovered.survey(ctx, database, nil)
	if err != nil {
		return err
	}
	if lack := e.selected.prove(found.catalogs); lack != nil {
		return cmp.Or(e.guess(ctx, e.selected.lineage(database)...), lack)
	}
	return nil
}

func (e *extraction) notFound(kind string, name sqlname.Name) error {
	return fmt.Errorf("%s %s %w at the target, %s", kind, name, ErrNotFound, e.server.Plan.Target)
}
