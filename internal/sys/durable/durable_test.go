package durable_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/testutil/faultfs"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// lacking returns a file system that answers the given calls as one without them does.
func lacking(ops ...faultfs.Op) *faultfs.FS {
	return &faultfs.FS{Fault: func(op faultfs.Op, _ string) error {
		if slices.Contains(ops, op) {
			return syscall.ENOTSUP
		}
		return nil
	}}
}

func publish(fsys durable.FS, path, content string, ifExists durable.IfExists) error {
	draft, err := durable.NewDisk(fsys).NewDraft(durable.Parent(path), ".draft-", 0o600)
	if err != nil {
		return err
	}
	defer draft.Discard()
	if _, err := draft.Write([]byte(content)); err != nil {
		return err
	}
	return draft.Publish(path, ifExists)
}

func TestPublishTwice(t *testing.T) {
	for name, c := range map[string]struct {
		fsys      *faultfs.FS
		ifExists  durable.IfExists
		secondErr error
		want      string
	}{
		"refuse by rename":  {lacking(faultfs.Link), durable.Refuse, fs.ErrExist, "first"},
		"refuse by link":    {lacking(faultfs.RenameNoReplace), durable.Refuse, fs.ErrExist, "first"},
		"refuse by looking": {lacking(faultfs.RenameNoReplace, faultfs.Link), durable.RefuseIfSeen, fs.ErrExist, "first"},
		"replace":           {lacking(), durable.Replace, nil, "second"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			path := filepath.Join(dir, "file")
			pgtest.Must(t, publish(c.fsys, path, "first", c.ifExists))
			if err := publish(c.fsys, path, "second", c.ifExists); !errors.Is(err, c.secondErr) {
				t.Errorf("second publication: got %v, want %v", err, c.secondErr)
			}
			if got := string(pgtest.ReadFile(t, path)); got != c.want {
				t.Errorf("the file holds %q, want %q", got, c.want)
			}
			if !c.fsys.SurvivesPowerCut(path) {
				t.Error("the file is not durable")
			}
			if files := pgtest.Files(t, dir); len(files) != 1 {
				t.Errorf("the folder holds %q", files)
			}
		})
	}
}

func TestRefuseNeverFallsBackToAPlainRename(t *testing.T) {
	dir := t.TempDir()
	err := publish(lacking(faultfs.RenameNoReplace, faultfs.Link), filepath.Join(dir, "file"), "x", durable.Refuse)
	if files := pgtest.Files(t, dir); !errors.Is(err, durable.ErrCannotPublish) || len(files) > 0 {
		t.Errorf("got %v and files %q", err, files)
	}
}

func TestOnlyOldDraftsWithThePrefixAreStale(t *testing.T) {
	dir := t.TempDir()
	for name, age := range map[string]time.Duration{".draft-old": 2 * time.Hour, ".draft-new": time.Minute, "old": 2 * time.Hour} {
		path := filepath.Join(dir, name)
		pgtest.WriteFile(t, path, nil)
		pgtest.Must(t, os.Chtimes(path, time.Time{}, time.Now().Add(-age)))
	}
	durable.NewDisk(durable.OS{}).RemoveStaleDrafts(dir, ".draft-")
	if got := pgtest.Files(t, dir); !slices.Equal(got, []string{".draft-new", "old"}) {
		t.Errorf("left %q", got)
	}
}

func TestParent(t *testing.T) {
	for path, want := range map[string]string{"a": ".", "/a": "/", "a/b": "a", "link/../b": "link/.."} {
		if got := durable.Parent(path); got != want {
			t.Errorf("Parent(%q) = %q, want %q", path, got, want)
		}
	}
}
