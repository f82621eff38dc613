// Package drill proves that a backup restores: it recovers one in a throwaway server, and checks the result.
package drill

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/pgcinch/pgcinch/internal/backup"
	"github.com/pgcinch/pgcinch/internal/backup/restore"
	"github.com/pgcinch/pgcinch/internal/backup/scratch"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/wal"
)

// Config says what to recover, and how to check it.
type Config struct {
	scratch.Config
	SkipAmcheck bool
	// Queries run in Database, each in a session of its own.
	Queries  []string
	Database string
	// Jobs is how many relations pg_amcheck works on at once.
	Jobs int
}

// Report is what a drill has found.
type Report struct {
	backup.Drill
	Target     restore.Target `json:"target"`
	BackupOnly bool           `json:"backup_only"` // as in restore.Plan
	Timeline   uint32         `json:"timeline,omitzero"`
	Stop       walfile.LSN    `json:"stop_lsn,omitzero"`
	LastCommit time.Time      `json:"last_commit,omitzero"`
	Bytes      int64          `json:"restored_bytes"`
	WALBytes   int64          `json:"wal_bytes"`
	Programs   string         `json:"pg_bin,omitempty"`
	// Passed names the checks that found nothing wrong.
	Passed   []string `json:"passed"`
	Warnings []string `json:"warnings"`
	Recorded bool     `json:"recorded"`
}

// ErrInterrupted means that the drill was stopped, and so has no result.
var ErrInterrupted = errors.New("the drill was interrupted")

// Run returns a report even if the drill fails.
func Run(ctx context.Context, archived *wal.Archive, config Config) (*Report, error) {
	log := archived.Core().Log
	r := &Report{Drill: backup.Drill{Started: time.Now().UTC().Truncate(time.Second)}, Target: config.Restore.Target, Passed: []string{}, Warnings: []string{}}
	err := r.run(ctx, archived, config)
	if err != nil && ctx.Err() != nil {
		err = ErrInterrupted
	}
	if r.OK = err == nil; err != nil {
		r.Error = err.Error()
	}
	if isResult(err, config) {
		// The further lines of an error may quote data, and the record is not encrypted.
		result := r.Drill
		result.Error, _, _ = strings.Cut(result.Error, "\n")
		recordErr := backup.New(archived.Core()).RecordDrill(ctx, result)
		if r.Recorded = recordErr == nil; recordErr != nil {
			log.Warn("the result cannot be recorded in the archive", "error", recordErr)
		}
	}
	return r, err
}

// isResult is false for a mistaken request, which must not raise the alarm that a failed drill does.
func isResult(err error, config Config) bool {
	switch {
	case errors.Is(err, ErrInterrupted), errors.Is(err, restore.ErrNoBackup), errors.Is(err, restore.ErrUnknownBackup):
		return false
	case errors.Is(err, restore.ErrUnreachable), errors.Is(err, wal.ErrExpired):
		return config.Restore.Target == restore.Target{}
	}
	return true
}

func (r *Report) run(ctx context.Context, archived *wal.Archive, config Config) error {
	log, start := archived.Core().Log, time.Now()
	lap := func() float64 {
		took := time.Since(start)
		start = start.Add(took)
		return took.Round(time.Millisecond).Seconds()
	}
	server, err := scratch.Prepare(ctx, archived, config.Config)
	defer func() {
		if err := server.Close(); err != nil {
			log.Warn("the scratch folder cannot be removed", "error", err)
		}
	}()
	if p := server.Plan; p != nil {
		r.Backup, r.Timeline, r.Stop, r.LastCommit, r.Warnings = p.Backup.ID, p.Timeline, p.Stop, p.LastCommit, p.Warnings
		r.BackupOnly = p.BackupOnly
		r.Bytes, r.WALBytes, r.Programs = p.Backup.Bytes, int64(max(p.Stop, p.Backup.Start)-p.Backup.Start), server.Bin
	}
	if err == nil {
		err = server.Restore(ctx)
	}
	if r.RestoreSeconds = lap(); err != nil {
		return err
	}
	err = server.Recover(ctx)
	if r.RecoverySeconds = lap(); err != nil {
		return err
	}
	err = r.check(ctx, server, config)
	r.CheckSeconds = lap()
	return err
}
