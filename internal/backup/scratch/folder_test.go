package scratch

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/backup/restore"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestOnlyAbandonedFoldersAreSwept(t *testing.T) {
	t.Parallel()
	parent := pgtest.TempDir(t)
	live, err := newFolder(parent)
	pgtest.Must(t, err)
	abandoned, foreign := filepath.Join(parent, folderPrefix+"1"), filepath.Join(parent, "other")
	for _, dir := range []string{live.dir, abandoned, foreign} {
		pgtest.Must(t, os.MkdirAll(filepath.Join(dir, dataFolder), 0o700))
		pgtest.Must(t, os.WriteFile(filepath.Join(dir, lockFile), nil, 0o600))
	}
	sweep(parent)
	for dir, stays := range map[string]bool{live.dir: true, abandoned: false, foreign: true} {
		if _, err := os.Stat(dir); (err == nil) != stays {
			t.Errorf("%s: %v", dir, err)
		}
	}
	pgtest.Must(t, live.remove())
}

func TestUnfitFoldersAreRefused(t *testing.T) {
	t.Parallel()
	parent := pgtest.TempDir(t)
	for _, name := range []string{"a,b", strings.Repeat("x", maxParent)} {
		pgtest.Must(t, os.Mkdir(filepath.Join(parent, name), 0o700))
		if _, err := newFolder(filepath.Join(parent, name)); !errors.Is(err, ErrFolder) {
			t.Errorf("%s: %v", name, err)
		}
	}
	s := &Server{folder: &folder{dir: parent}, log: slog.Default(), Plan: &restore.Plan{Backup: manifest.Facts{Bytes: 1 << 60}}}
	if err := s.checkRoom(s.Plan.Backup.Bytes); !errors.Is(err, ErrNoRoom) {
		t.Errorf("an exbibyte: %v", err)
	}
}
