package dir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/storage"
	st "github.com/pgcinch/pgcinch/internal/storage/storagetest"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/testutil/faultfs"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func open(t testing.TB, fsys durable.FS) storage.Store {
	t.Helper()
	s, err := Open(pgtest.TempDir(t), durable.NewDisk(fsys))
	pgtest.Must(t, err)
	return s
}

func commit(t *testing.T, s storage.Store, name string, aliases ...string) error {
	upload, err := s.Create(t.Context(), name)
	if err != nil {
		return err
	}
	defer upload.Discard()
	return upload.Commit(t.Context(), aliases...)
}

func TestConforms(t *testing.T) {
	st.Run(t, func(t *testing.T) storage.Store { return open(t, durable.OS{}) })
}

func TestEveryFolderAboveAFileIsFlushed(t *testing.T) {
	var flushed []string
	fsys := &faultfs.FS{Fault: func(op faultfs.Op, path string) error {
		if op == faultfs.SyncPath {
			flushed = append(flushed, path)
		}
		return nil
	}}
	s := open(t, fsys)
	want := func(names ...string) {
		t.Helper()
		for _, name := range names {
			if !slices.Contains(flushed, s.Path(name)) {
				t.Errorf("%q is not among the flushed %q", name, flushed)
			}
		}
		flushed = nil
	}
	for _, name := range []string{"a/b/1", "a/b/2"} { // the second finds the folders there
		st.Put(t, s, name)
		if want("a/b", "a", ""); !fsys.SurvivesPowerCut(s.Path(name)) {
			t.Errorf("a power cut could lose %s", name)
		}
	}
	pgtest.Must(t, s.Sync(t.Context(), "a/b/1"))
	want("a/b/1", "a/b", "a", "")
	pgtest.Must(t, s.Move(t.Context(), "a/b/1", "c/1"))
	want("c", "a/b", "")
}

func TestAFaultAtAnyStepLosesNothing(t *testing.T) {
	for step, reached := 1, true; reached; step++ {
		calls := 0
		s := open(t, &faultfs.FS{Fault: func(faultfs.Op, string) error {
			if calls++; calls == step {
				return syscall.EIO
			}
			return nil
		}})
		putErr := storage.Put(t.Context(), s, "a/b/1", "content")
		if putErr == nil {
			_ = s.Move(t.Context(), "a/b/1", "c/1") // either outcome must keep the file
		}
		reached = calls >= step
		whole := 0
		for _, name := range []string{"a/b/1", "c/1"} {
			if got, err := st.ReadAll(s.Get(t.Context(), name)); got == "content" {
				whole++
			} else if !errors.Is(err, storage.ErrNotFound) {
				t.Errorf("step %d: %s holds %q, %v", step, name, got, err)
			}
		}
		if putErr == nil && whole == 0 {
			t.Errorf("step %d: the file is lost", step)
		}
	}
}

func TestFilesAndFoldersArePrivateToTheOwnerOfTheStore(t *testing.T) {
	s := open(t, durable.OS{})
	st.Put(t, s, "a/b/1")
	var root, got syscall.Stat_t
	pgtest.Must(t, syscall.Stat(s.Path(""), &root))
	for _, name := range []string{"a", "a/b", "a/b/1", workFolder} {
		if pgtest.Must(t, syscall.Stat(s.Path(name), &got)); got.Uid != root.Uid || got.Mode&0o077 != 0 {
			t.Errorf("%s has the owner %d and the mode %o", name, got.Uid, got.Mode)
		}
	}
}

func TestOnlyOneOfSeveralAliasesIsCommitted(t *testing.T) {
	// The pause lies between the look and the rename.
	s := open(t, &faultfs.FS{Fault: func(op faultfs.Op, _ string) error {
		if op == faultfs.RenameNoReplace {
			time.Sleep(5 * time.Millisecond)
		}
		return nil
	}})
	for round := range 5 {
		names := []string{fmt.Sprint(round, ".zst"), fmt.Sprint(round, ".lz4"), fmt.Sprint("nested/", round)}
		var writers sync.WaitGroup
		var winners atomic.Int64
		for _, name := range names {
			writers.Go(func() {
				if err := commit(t, s, name, names...); err == nil {
					winners.Add(1)
				} else {
					st.WantErr(t, err, storage.ErrExists)
				}
			})
		}
		if writers.Wait(); winners.Load() != 1 {
			t.Fatalf("%d writers won", winners.Load())
		}
	}
}

func TestWhatCannotBeReadIsNotAbsent(t *testing.T) {
	s, elsewhere := open(t, durable.OS{}), t.TempDir()
	pgtest.Must(t, errors.Join(os.Symlink(elsewhere, s.Path("linked")), os.Symlink("/nonexistent", s.Path("broken")),
		syscall.Mkfifo(s.Path("fifo"), 0o600), os.Mkdir(s.Path("folder"), 0o700)))
	st.WantNames(t, s, "", "", "broken", "fifo", "folder/", "linked/")
	for name, phrase := range map[string]string{"broken": "is a link", "broken/1": "is a link", "fifo": "regular", "folder": "regular", "fifo/1": "not a directory"} {
		_, err := s.Get(t.Context(), name)
		st.WantFault(t, err, phrase)
		_, err = s.Stat(t.Context(), name)
		st.WantFault(t, err, phrase)
	}
	_, err := st.Names(t, s, "broken/", "")
	st.WantFault(t, err, "is a link")
	st.WantFault(t, commit(t, s, "broken/1"), "is a link")

	st.Put(t, s, "linked/1", "linked/2")
	pgtest.Must(t, s.Remove(t.Context(), "linked/1"))
	st.WantNames(t, s, "linked/", "", "linked/2")

	pgtest.Must(t, os.RemoveAll(s.Path("")))
	_, err = s.Get(t.Context(), "a/1")
	st.WantFault(t, err, "mounted")
	_, err = st.Names(t, s, "a/", "")
	st.WantFault(t, err, "mounted")
	st.WantFault(t, commit(t, s, "a/1"), "mounted")
	_, err = os.Stat(s.Path(""))
	st.WantErr(t, err, fs.ErrNotExist)
}

func TestUpkeepExcludesTheFirstReleasesLock(t *testing.T) {
	s := open(t, durable.OS{})
	path := s.Path(".pgcinch-tmp/lock")
	_, release, err := s.Lease(t.Context(), storage.Lease{Name: storage.Upkeep})
	pgtest.Must(t, err)
	_, err = durable.Lock(path)
	st.WantErr(t, err, durable.ErrLocked)
	pgtest.Must(t, release())

	unlock, err := durable.Lock(path)
	pgtest.Must(t, err)
	_, _, err = s.Lease(t.Context(), storage.Lease{Name: storage.Upkeep})
	st.WantErr(t, err, storage.ErrLocked)
	pgtest.Must(t, unlock())
}

func TestCreateClearsAwayTheDraftsOfKilledProcesses(t *testing.T) {
	s := open(t, durable.OS{})
	killed, err := s.Create(t.Context(), "killed")
	pgtest.Must(t, err)
	defer killed.Discard()
	pgtest.Must(t, os.Chtimes(s.Path(pgtest.Files(t, s.Path(""))[0]), time.Time{}, time.Now().Add(-2*time.Hour)))

	st.Put(t, s, "next")
	if got := pgtest.Files(t, s.Path("")); !slices.Equal(got, []string{"next"}) {
		t.Errorf("the store holds %q", got)
	}
}

// withNames returns a store of empty objects with 24-digit names.
func withNames(t testing.TB, count int) (s storage.Store, names []string) {
	s = open(t, durable.OS{})
	for i := range count {
		names = append(names, fmt.Sprintf("%024d", i))
		path := filepath.Join(s.Capabilities().LocalDir, names[i])
		if first := i / 50_000 * 50_000; i == first { // a file can have only so many links
			pgtest.Must(t, os.WriteFile(path, nil, 0o600))
		} else {
			pgtest.Must(t, os.Link(s.Path(names[first]), path))
		}
	}
	return s, names
}

func TestListAllocatesOnlyForWhatItYields(t *testing.T) {
	s, names := withNames(t, 3000)
	st.WantNames(t, s, "", "", names...)
	allocations := testing.AllocsPerRun(1, func() {
		st.WantNames(t, s, names[7], "", names[7])
		st.WantNames(t, s, "", names[2998], names[2999])
	})
	if allocations > 100 {
		t.Errorf("two listings of one name among %d made %v allocations", len(names), allocations)
	}
}

func BenchmarkListOneOfAMillion(b *testing.B) {
	s, names := withNames(b, 1_000_000)
	for b.Loop() {
		st.WantNames(b, s, names[7], "", names[7])
	}
}
