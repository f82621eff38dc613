package store

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
	"github.com/pgcinch/pgcinch/internal/testutil/s3test"
)

func TestLocations(t *testing.T) {
	const refused = " "
	for location, want := range map[string]string{
		"/wal": " /wal", "wal": " wal", "/odd%20://name": " /odd%20://name",
		"file:///wal": " /wal", "file://localhost/wal": " /wal", "file:///my%20wal": " /my wal",
		"": refused, "file://": refused, "file://wal/main": refused, "file:///wal#1": refused, "file:///%zz": refused, "ftp://wal": refused,
		"s3://wal": "wal ", "s3://wal/": "wal ", "S3://wal/a//b c%20/": "wal a/b c%20/",
		"s3://": refused, "s3://key:secret@wal/main": refused, "s3://wal/../main": refused, "s3://wal/main?region=x": refused,
	} {
		if bucket, path, err := parseLocation(location); bucket+" "+path != want || (err != nil) != (want == refused) {
			t.Errorf("%q: got %q, %q, %v; want %q", location, bucket, path, err, want)
		}
	}
}

func open(t *testing.T, location string, options S3Options) Store {
	t.Helper()
	s, err := Open(location, durable.NewDisk(durable.OS{}), options)
	pgtest.Must(t, err)
	return s
}

func noise(size int) string {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // never fails
	return string(b)
}

func read(s Store, name string) (string, error) {
	object, err := s.Get(name)
	if err != nil {
		return "", err
	}
	defer object.Close()
	content, err := io.ReadAll(object)
	return string(content), err
}

func wantContent(t *testing.T, s Store, name, want string) {
	t.Helper()
	if got, err := read(s, name); got != want || err != nil {
		t.Errorf("%s holds %d bytes, %.20q (%v); want %d, %.20q", name, len(got), got, err, len(want), want)
	}
}

func wantErr(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func names(s Store) (all []string, err error) {
	for object, err := range s.List() {
		if err != nil {
			return nil, err
		}
		all = append(all, object.Name)
	}
	slices.Sort(all)
	return all, nil
}

func TestFolderConforms(t *testing.T) {
	conform(t, func(t *testing.T) Store { return open(t, t.TempDir(), S3Options{}) })
}

func TestS3Conforms(t *testing.T) {
	s3test.Start(t)
	conform(t, func(t *testing.T) Store {
		location := "s3://" + s3test.Bucket + "/odd +%&=é/" + filepath.Base(t.Name())
		for _, neighbour := range []string{"-2", "/below"} { // must stay unseen
			pgtest.Must(t, Put(open(t, location+neighbour, S3Options{}), "name", "a neighbour's"))
		}
		return open(t, location, S3Options{RetryFor: DefaultS3RetryFor})
	})
}

// conform checks the promises of the Store interface, each on an empty store.
func conform(t *testing.T, newStore func(*testing.T) Store) {
	for name, test := range map[string]func(*testing.T, Store){
		"sizes": conformSizes, "commit": conformCommit, "race": conformRace, "lookup": conformLookup,
		"list": conformList, "remove": conformRemove, "lock": conformLock,
	} {
		t.Run(name, func(t *testing.T) { test(t, newStore(t)) })
	}
}

func conformSizes(t *testing.T, s Store) {
	want := map[string]int64{}
	for _, size := range []int{0, 1, 256 << 10, 21 << 20} {
		name, content := strconv.Itoa(size)+".gz", noise(size)
		pgtest.Must(t, errors.Join(Put(s, name, content), s.Sync(name)))
		wantContent(t, s, name, content)
		want[name] = int64(size)
	}
	got := map[string]int64{}
	for object, err := range s.List() {
		pgtest.Must(t, err)
		info, err := object.Stat()
		if got[object.Name] = info.Size; err != nil || time.Since(info.Stored).Abs() > time.Hour {
			t.Errorf("%s was stored at %v, %v", object.Name, info.Stored, err)
		}
	}
	if !maps.Equal(got, want) {
		t.Errorf("the sizes are %v, want %v", got, want)
	}
}

func conformCommit(t *testing.T, s Store) {
	late, err := s.Create("name")
	pgtest.Must(t, err)
	defer late.Discard()
	_, err = io.WriteString(late, "late")
	pgtest.Must(t, err)
	back, err := late.ReadBack()
	pgtest.Must(t, err)
	defer back.Close()
	if got, err := io.ReadAll(back); !bytes.Equal(got, []byte("late")) || err != nil {
		t.Errorf("read back %q, %v", got, err)
	}
	_, err = s.Get("name")
	wantErr(t, err, ErrAbsent)

	pgtest.Must(t, Put(s, "name", "early"))
	wantErr(t, late.Commit(), ErrExists)
	wantContent(t, s, "name", "early")
	pgtest.Must(t, CheckNeverReplaces(s))
	if got, err := names(s); !slices.Equal(got, []string{"name"}) {
		t.Errorf("the store holds %q, %v", got, err)
	}
}

func conformRace(t *testing.T, s Store) {
	for round := range 10 {
		name := strconv.Itoa(round)
		var writers errgroup.Group
		var winners, winner atomic.Int64
		for i := range int64(4) {
			writers.Go(func() error {
				err := Put(s, name, fmt.Sprint(i))
				if errors.Is(err, ErrExists) {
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
		wantContent(t, s, name, fmt.Sprint(winner.Load()))
	}
}

func conformLookup(t *testing.T, s Store) {
	for _, name := range []string{"a", "a.gz", "b.gz"} {
		pgtest.Must(t, Put(s, name, name))
	}
	for stem, want := range map[string][]string{"a": {"a", "a.gz"}, "b": {"b.gz"}, "c": nil} {
		if got, err := s.Lookup(stem, []string{"", ".gz", ".zst"}); !slices.Equal(got, want) || err != nil {
			t.Errorf("%s: got %q, %v", stem, got, err)
		}
	}
}

func conformList(t *testing.T, s Store) {
	pgtest.Must(t, Put(s, "0000", ""))
	count, add := 1100, func(name string) error { return os.Link(s.Path("0000"), s.Path(name)) } // more than one batch
	if remote, ok := s.(*s3); ok {
		remote.pageSize = 7
		count, add = 30, func(name string) error { return Put(s, name, "") }
	}
	want := []string{"0000"}
	for i := 1; i < count; i++ {
		want = append(want, fmt.Sprintf("%04d", i))
		pgtest.Must(t, add(want[i]))
	}
	if got, err := names(s); !slices.Equal(got, want) {
		t.Errorf("listed %d names, %v; want %d", len(got), err, len(want))
	}
}

func conformRemove(t *testing.T, s Store) {
	pgtest.Must(t, errors.Join(Put(s, "name", "old"), s.Remove("name"), s.Remove("name")))
	_, err := s.Get("name")
	wantErr(t, err, ErrAbsent)
	pgtest.Must(t, Put(s, "name", "new"))
	wantContent(t, s, "name", "new")
}

func conformLock(t *testing.T, s Store) {
	for _, purpose := range []string{"one", "another"} {
		unlock, err := s.Lock(purpose)
		pgtest.Must(t, err)
		_, err = s.Lock("a third")
		wantErr(t, err, ErrLocked)
		pgtest.Must(t, unlock())
	}
}

func TestCreateClearsAwayTheDraftsOfKilledProcesses(t *testing.T) {
	s := open(t, t.TempDir(), S3Options{})
	killed, err := s.Create("killed")
	pgtest.Must(t, err)
	defer killed.Discard()
	pgtest.Must(t, os.Chtimes(s.Path(pgtest.Files(t, s.Path(""))[0]), time.Time{}, time.Now().Add(-2*time.Hour)))

	pgtest.Must(t, Put(s, "next", ""))
	if got := pgtest.Files(t, s.Path("")); !slices.Equal(got, []string{"next"}) {
		t.Errorf("the store holds %q", got)
	}
}
