// Package storagetest checks that a store keeps the promises of package storage.
package storagetest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// Run checks each promise on an empty store from newStore.
func Run(t *testing.T, newStore func(*testing.T) storage.Store) {
	tests := map[string]func(*testing.T){}
	for name, test := range map[string]func(*testing.T, storage.Store){
		"sizes": sizes, "ranges": ranges, "commit": commit, "race": race, "odd names": oddNames, "bad names": badNames,
		"list": list, "remove": remove, "remove beside commit": removeBesideCommit, "move": move, "cancel": cancelled,
		"exclusive lease": exclusiveLease, "shared lease": sharedLease, "race for a lease": raceForLease,
	} {
		tests[name] = func(t *testing.T) { test(t, newStore(t)) }
	}
	Together(t, tests)
}

func sizes(t *testing.T, s storage.Store) {
	ctx := t.Context()
	for _, size := range []int{0, 1, 256 << 10, 21 << 20} {
		name, content := strconv.Itoa(size)+".gz", Noise(size)
		pgtest.Must(t, errors.Join(storage.Put(ctx, s, name, content), s.Sync(ctx, name)))
		WantContent(t, s, name, content)
		info, err := s.Stat(ctx, name)
		if info.Size != int64(size) || time.Since(info.Stored).Abs() > time.Hour || err != nil {
			t.Errorf("%s: got %v, %v", name, info, err)
		}
		for object, err := range s.List(ctx, name, "") {
			pgtest.Must(t, err)
			if listed, err := object.Stat(); listed.Size != info.Size || !listed.Stored.Equal(info.Stored) || err != nil {
				t.Errorf("%s is listed as %v, %v; want %v", name, listed, err, info)
			}
		}
	}
	for _, name := range []string{"1", "1.g", "1.gz.age", "folder/1.gz"} {
		_, err := s.Stat(ctx, name)
		WantErr(t, err, storage.ErrNotFound)
		_, err = s.Get(ctx, name)
		WantErr(t, err, storage.ErrNotFound)
	}
}

func ranges(t *testing.T, s storage.Store) {
	const size = 100_000
	content := Noise(size)
	pgtest.Must(t, storage.Put(t.Context(), s, "a", content))
	for _, r := range [][2]int64{{0, 1}, {0, size}, {1, size - 1}, {size - 1, 1}, {40_000, 50_000}, {7, 0}, {size, 0}} {
		if got, err := ReadAll(s.GetRange(t.Context(), "a", r[0], r[1])); got != content[r[0]:][:r[1]] || err != nil {
			t.Errorf("%v: got %d bytes, %v", r, len(got), err)
		}
	}
	for _, r := range [][2]int64{{0, size + 1}, {size - 1, 2}, {size, 1}, {2 * size, 5}, {size + 1, 0}, {-1, 1}, {5, -1}} {
		_, err := ReadAll(s.GetRange(t.Context(), "a", r[0], r[1]))
		if WantFault(t, err, s.Path("a")); errors.Is(err, storage.ErrUnreachable) {
			t.Errorf("%v was tried again: %v", r, err)
		}
	}
	_, err := s.GetRange(t.Context(), "b", 0, 1)
	WantErr(t, err, storage.ErrNotFound)
}

func commit(t *testing.T, s storage.Store) {
	ctx := t.Context()
	late, err := s.Create(ctx, "name")
	pgtest.Must(t, err)
	defer late.Discard()
	_, err = io.WriteString(late, "late")
	pgtest.Must(t, err)
	if got, err := ReadAll(late.ReadBack()); got != "late" || err != nil {
		t.Errorf("read back %q, %v", got, err)
	}
	WantNames(t, s, "", "")

	pgtest.Must(t, storage.Put(ctx, s, "name", "early"))
	WantErr(t, late.Commit(ctx), storage.ErrExists)
	WantContent(t, s, "name", "early")
	pgtest.Must(t, storage.CheckNeverReplaces(ctx, s))
	WantNames(t, s, "", "", "name")
}

func race(t *testing.T, s storage.Store) {
	for round := range 10 {
		name := fmt.Sprintf("%d/name", round)
		var writers errgroup.Group
		var winners, winner atomic.Int64
		for i := range int64(4) {
			writers.Go(func() error {
				err := storage.Put(t.Context(), s, name, fmt.Sprint(i))
				if errors.Is(err, storage.ErrExists) {
					return nil
				}
				winners.Add(1)
				winner.Store(i)
				return err
			})
		}
		if err := writers.Wait(); err != nil || winners.Load() != 1 {
			t.Fatalf("%d writers won, %v", winners.Load(), err)
		}
		WantContent(t, s, name, fmt.Sprint(winner.Load()))
	}
}

func oddNames(t *testing.T, s storage.Store) {
	const folder = "odd +%20&=é#?/"
	names := []string{folder + `"<a>'`, folder + "a b+c%2F", folder + "~[x]*;:@$,"}
	Put(t, s, names...)
	WantNames(t, s, "", "", folder)
	WantNames(t, s, folder, names[0], names[1:]...)
	for _, name := range names {
		WantContent(t, s, name, name)
	}
	pgtest.Must(t, s.Remove(t.Context(), names...))
	WantNames(t, s, "", "")
}

func badNames(t *testing.T, s storage.Store) {
	for _, name := range []string{"", "../a", "a/../b", "/a", "a/", "a//b", "."} {
		_, err := s.Get(t.Context(), name)
		WantFault(t, err, "not a valid name")
		WantFault(t, storage.Put(t.Context(), s, name, ""), "not a valid name")
		WantFault(t, s.Remove(t.Context(), name), "not a valid name")
	}
	_, err := Names(t, s, "../", "")
	WantFault(t, err, "not a valid name")
}

func list(t *testing.T, s storage.Store) {
	Put(t, s, "a", "a.gz", "b-1", "b/1", "b/2", "b/c/3", "b0", "d/e/f")
	WantNames(t, s, "", "", "a", "a.gz", "b-1", "b/", "b0", "d/")
	WantNames(t, s, "a", "", "a", "a.gz")
	WantNames(t, s, "b", "", "b-1", "b/", "b0")
	WantNames(t, s, "b/", "", "b/1", "b/2", "b/c/")
	WantNames(t, s, "b/c", "", "b/c/")
	WantNames(t, s, "d/e/", "", "d/e/f")
	WantNames(t, s, "c", "")
	WantNames(t, s, "missing/folder/", "")

	WantNames(t, s, "", "a", "a.gz", "b-1", "b/", "b0", "d/")
	WantNames(t, s, "", "b-1", "b/", "b0", "d/")
	WantNames(t, s, "", "b/", "b0", "d/")
	WantNames(t, s, "", "b/1", "b0", "d/")
	WantNames(t, s, "b/", "a", "b/1", "b/2", "b/c/")
	WantNames(t, s, "b/", "b/1", "b/2", "b/c/")
	WantNames(t, s, "b/", "c")
	for range s.List(t.Context(), "", "") {
		break // which must not panic
	}
}

func remove(t *testing.T, s storage.Store) {
	Put(t, s, "a/b/1", "a/b/2", "a/3", "c")
	pgtest.Must(t, s.Remove(t.Context(), "a/b/0", "a/b/1", "a/b/2", "missing/1"))
	WantNames(t, s, "a/", "", "a/3")
	pgtest.Must(t, errors.Join(s.Remove(t.Context(), "a/3"), s.Remove(t.Context(), "a/3"), s.Remove(t.Context())))
	WantNames(t, s, "", "", "c")
	pgtest.Must(t, storage.Put(t.Context(), s, "a/3", "new"))
	WantContent(t, s, "a/3", "new")
}

// removeBesideCommit has each writer empty the folder that the others are writing to.
func removeBesideCommit(t *testing.T, s storage.Store) {
	if !s.Capabilities().Folders {
		return // and MinIO on one drive, whose own folders race, now and then denies access
	}
	const rounds = 40
	var writers errgroup.Group
	for i := range 3 {
		writers.Go(func() error {
			name := fmt.Sprintf("a/b/%d", i)
			for range rounds {
				if err := errors.Join(storage.Put(t.Context(), s, name, ""), s.Remove(t.Context(), name)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	pgtest.Must(t, writers.Wait())
}

func move(t *testing.T, s storage.Store) {
	ctx := t.Context()
	if !s.Capabilities().Folders {
		WantErr(t, s.Move(ctx, "a", "b"), errors.ErrUnsupported)
		return
	}
	stored := time.Date(2020, 2, 2, 2, 2, 2, 0, time.UTC)
	upload, err := s.Create(ctx, "old/a")
	pgtest.Must(t, err)
	defer upload.Discard()
	upload.SetTime(stored)
	pgtest.Must(t, upload.Commit(ctx))
	Put(t, s, "taken")

	WantErr(t, s.Move(ctx, "old/a", "taken"), storage.ErrExists)
	WantContent(t, s, "taken", "taken")
	pgtest.Must(t, s.Move(ctx, "old/a", "new/er/a"))
	WantNames(t, s, "", "", "new/", "taken")
	if info, err := s.Stat(ctx, "new/er/a"); !info.Stored.Equal(stored) || err != nil {
		t.Errorf("got %v, %v; want the time %v", info, err, stored)
	}
	WantErr(t, s.Move(ctx, "old/a", "b"), storage.ErrNotFound)
	WantErr(t, s.Sync(ctx, "old/a"), storage.ErrNotFound)
}

func cancelled(t *testing.T, s storage.Store) {
	Put(t, s, "a")
	ctx, cancel := context.WithCancel(t.Context())
	upload, err := s.Create(ctx, "b")
	pgtest.Must(t, err)
	defer upload.Discard()
	cancel()
	WantErr(t, upload.Commit(ctx), context.Canceled)
	WantErr(t, s.Remove(ctx, "a"), context.Canceled)
	_, err = s.Get(ctx, "a")
	WantErr(t, err, context.Canceled)
	WantNames(t, s, "", "", "a")
}

func hold(t *testing.T, s storage.Store, lease storage.Lease) (release func()) {
	t.Helper()
	held, end, err := s.Lease(t.Context(), lease)
	pgtest.Must(t, err)
	return func() {
		t.Helper()
		pgtest.Must(t, errors.Join(context.Cause(held), end()))
		WantErr(t, held.Err(), context.Canceled)
	}
}

func wantLocked(t *testing.T, s storage.Store, lease storage.Lease, purpose string) {
	t.Helper()
	_, _, err := s.Lease(t.Context(), lease)
	if locked, ok := errors.AsType[*storage.LockedError](err); !ok || !strings.Contains(locked.Purpose, purpose) {
		t.Errorf("got %v, want to be locked out for %q", err, purpose)
	}
}

func exclusiveLease(t *testing.T, s storage.Store) {
	lease := storage.Lease{Name: storage.Upkeep, Purpose: "pruning"}
	release := hold(t, s, lease)
	hold(t, s, storage.Lease{Name: "other"})()
	wantLocked(t, s, lease, "pruning")
	WantNames(t, s, "", "")
	release()
	hold(t, s, lease)()
}

func sharedLease(t *testing.T, s storage.Store) {
	shared := storage.Lease{Name: "backups", Shared: true, Purpose: "a backup"}
	first, second := hold(t, s, shared), hold(t, s, shared)
	first()
	wantLocked(t, s, storage.Lease{Name: "backups"}, "a backup")
	second()
	defer hold(t, s, storage.Lease{Name: "backups", Purpose: "expiry"})()
	wantLocked(t, s, shared, "expiry")
}

func raceForLease(t *testing.T, s storage.Store) {
	var racers errgroup.Group
	var holders, turns atomic.Int64
	for range 4 {
		racers.Go(func() error {
			_, release, err := s.Lease(t.Context(), storage.Lease{Name: "race", Purpose: "the same"})
			if errors.Is(err, storage.ErrLocked) {
				return nil
			} else if err != nil {
				return err
			}
			if turns.Add(1); holders.Add(1) > 1 {
				t.Error("two hold the lease at once")
			}
			time.Sleep(200 * time.Millisecond)
			holders.Add(-1)
			return release()
		})
	}
	if err := racers.Wait(); err != nil || turns.Load() == 0 {
		t.Errorf("%d got the lease, %v", turns.Load(), err)
	}
}
