// Package scratch recovers a backup in a throwaway server, which touches nothing outside its folder.
//
//   - It has a configuration of our own, and no background worker.
//   - It replays only WAL that has been read first, and makes new tablespaces inside its data directory.
//   - It ends, and its folder goes, even if this process is killed.
package scratch

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/pgcinch/pgcinch/internal/backup"
	"github.com/pgcinch/pgcinch/internal/backup/restore"
	"github.com/pgcinch/pgcinch/internal/wal"
)

// Config says what to recover, and where.
type Config struct {
	// Restore gives the target, the backup, the timeline, Spool, Fetch, Environment and Progress.
	Restore restore.Config
	// Parent is the folder in which the server gets one of its own.
	Parent string
	// Bin is the folder of PostgreSQL's programs. Unless it is set, the usual places are searched.
	Bin string
	// Settings are added to the configuration. They cannot undo what confines the server.
	Settings map[string]string
	// Partial means that RestoreOnly will be called, which checks the room itself.
	Partial bool
}

// Server is a throwaway server. Its user calls Prepare, Restore, Recover and Open in that order, and Close in any case.
type Server struct {
	Plan *restore.Plan
	// Bin is the folder of its programs.
	Bin string
	// Needs is set by Restore.
	Needs restore.Needs
	// Databases are all but template0. Open lists them.
	Databases []string

	config     Config
	archive    *wal.Archive
	log        *slog.Logger
	folder     *folder
	postmaster *process
	superuser  string
	sparse     bool // some files were left out
	// release lets expire run again.
	release func()
}

// Prepare plans the recovery, and makes sure that there are programs and room for it.
// Even if it fails it returns a Server, whose Plan is set if it got that far.
func Prepare(ctx context.Context, archived *wal.Archive, config Config) (s *Server, err error) {
	s = &Server{config: config, archive: archived, log: archived.Core().Log, release: func() {}}
	if s.folder, err = newFolder(config.Parent); err != nil {
		return s, err
	}
	release, err := backup.New(archived.Core()).Hold(ctx, "recovery in a scratch server")
	if err != nil {
		return s, err
	}
	s.release = sync.OnceFunc(release)
	r := config.Restore
	plan, err := restore.Prepare(ctx, archived, restore.Config{
		Dir: s.folder.path(dataFolder), Contained: s.folder.path(tablespacesFolder), Mode: restore.Trial,
		Target: r.Target, Backup: r.Backup, Timeline: r.Timeline, Spool: r.Spool, Fetch: r.Fetch, Progress: r.Progress,
	})
	if err != nil {
		return s, err
	}
	if s.Plan = plan; !plan.Checked {
		return s, errors.New("the WAL cannot be read, so nothing proves that its replay stays in the scratch folder; try it with a restore on another machine")
	}
	if !config.Partial {
		if err := s.checkRoom(plan.Backup.Bytes); err != nil {
			return s, err
		}
	}
	s.Bin, err = findPrograms(ctx, config.Bin, plan.Backup.Major)
	return s, err
}

// Restore writes the files.
func (s *Server) Restore(ctx context.Context) error {
	if err := s.Plan.Run(ctx); err != nil {
		return err
	}
	return s.prepareRecovery(ctx)
}

func (s *Server) prepareRecovery(ctx context.Context) (err error) {
	if s.Needs, err = s.Plan.Needs(); err != nil {
		return err
	}
	if err := s.readOwnWAL(ctx, &s.Needs); err != nil {
		return err
	}
	if err := s.confineTablespaces(ctx, s.Needs); err != nil {
		return err
	}
	return s.configure(s.Needs)
}

// Recover replays the WAL, and returns once the server has promoted. Nobody can log in yet.
func (s *Server) Recover(ctx context.Context) error {
	defer s.release()
	return s.start(ctx, "the recovery failed")
}

// Close ends the server, and removes its folder.
func (s *Server) Close() error {
	defer s.release()
	if s.postmaster != nil {
		s.postmaster.abort()
	}
	if s.folder == nil {
		return nil
	}
	return s.folder.remove()
}

const pollInterval = 20 * time.Millisecond
