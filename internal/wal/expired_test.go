package wal

import (
	"log/slog"
	"slices"
	"testing"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/storage/location"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestTheRecordOfExpiredWALIsMerged(t *testing.T) {
	t.Parallel()
	store, err := location.Open(t.Context(), t.TempDir(), location.Options{Disk: durable.NewDisk(durable.OS{})})
	pgtest.Must(t, err)
	a := New(archive.New(store, archive.Config{Log: slog.Default()}), Config{})
	for _, s := range []Stretch{{0, 3}, {9, 1 << 32}, {3, 5}, {7, 7}, {10, 12}} {
		pgtest.Must(t, a.recordExpired(t.Context(), s))
	}
	expired, err := a.Expired(t.Context())
	objects, _ := a.listExpired(t.Context())
	if err != nil || !slices.Equal(expired, Stretches{{0, 5}, {9, 1 << 32}}) || len(objects) != 2 {
		t.Errorf("got %v in %d objects, %v", expired, len(objects), err)
	}
	for place, want := range map[uint64]bool{0: true, 4: true, 5: false, 8: false, 9: true, 1<<32 - 1: true, 1 << 32: false} {
		if expired.Has(place) != want {
			t.Errorf("place %d: want %v", place, want)
		}
	}
}
