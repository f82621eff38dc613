package wal

import (
	"log/slog"
	"slices"
	"testing"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/storage/location"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestANewTimelineIsNotCoveredByAnOldRecord(t *testing.T) {
	t.Parallel()
	expired, ends := Expired{everyTimeline: {{0, 20}}}, map[uint32]uint64{2: 30, 3: 6}
	for text, want := range map[string]bool{
		nameOf(1, 5): true, nameOf(2, 19): true, nameOf(2, 20): false, nameOf(3, 5): true, nameOf(3, 7): false, nameOf(4, 5): false,
		nameOf(3, 7) + ".partial": true, "00000002.history": false,
	} {
		if name, _ := walfile.Parse(text); expired.covers(name, ends) != want {
			t.Errorf("%s: want %v", text, want)
		}
	}
}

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
	if err != nil || !slices.Equal(expired.on(1), Stretches{{0, 5}, {9, 1 << 32}}) || len(objects) != 2 {
		t.Errorf("got %v in %d objects, %v", expired, len(objects), err)
	}
	for place, want := range map[uint64]bool{0: true, 4: true, 5: false, 8: false, 9: true, 1<<32 - 1: true, 1 << 32: false} {
		if expired.on(1).Has(place) != want {
			t.Errorf("place %d: want %v", place, want)
		}
	}
}

func TestARecordHoldsOnlyForTheTimelinesThatThereWere(t *testing.T) {
	t.Parallel()
	store, err := location.Open(t.Context(), t.TempDir(), location.Options{Disk: durable.NewDisk(durable.OS{})})
	pgtest.Must(t, err)
	a := New(archive.New(store, archive.Config{Log: slog.Default()}), Config{})
	var recorded []expiry
	for _, e := range []expiry{{Stretch{0, 3}, 1}, {Stretch{5, 20}, 1}, {Stretch{0, 8}, 2}} {
		pgtest.Must(t, a.extendExpired(t.Context(), recorded, []Stretch{e.Stretch}, e.upTo))
		recorded, err = a.listExpired(t.Context())
		pgtest.Must(t, err)
	}
	if len(recorded) != 2 {
		t.Errorf("got %v", recorded)
	}
	for timeline, want := range map[uint32]Stretches{1: {{0, 20}}, 2: {{0, 8}}, 3: nil} {
		if got := expiredOf(recorded).on(timeline); !slices.Equal(got, want) {
			t.Errorf("timeline %d: got %v, want %v", timeline, got, want)
		}
	}
}
