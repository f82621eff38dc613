package wal

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/retention"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/testutil/faultfs"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// label pushes the .backup file of a backup that begins in one segment and ends in another, and returns its name.
func (f *fixture) label(timeline uint32, first, last uint64) string {
	f.t.Helper()
	name := nameOf(timeline, first) + ".00000028.backup"
	pgtest.Must(f.t, f.push(name, fmt.Appendf(nil, "START WAL LOCATION: %s (file %s)\nSTOP WAL LOCATION: %s (file %s)\n",
		walfile.LSN(first<<20+0x28), nameOf(timeline, first), walfile.LSN(last<<20+0x100), nameOf(timeline, last))))
	return name
}

// ageAll makes all files 100 hours old, but for some.
func (f *fixture) ageAll(young ...string) {
	f.t.Helper()
	for e, err := range f.index.Entries(f.t.Context()) {
		if pgtest.Must(f.t, err); !slices.Contains(young, e.Name.Text) {
			pgtest.Must(f.t, os.Chtimes(filepath.Join(f.dir, e.Object), time.Time{}, time.Now().Add(-100*time.Hour)))
		}
	}
}

func yesterday() time.Time { return time.Now().Add(-24 * time.Hour) }

func (f *fixture) wantCut(keep Retention, want uint64, retired ...string) {
	f.t.Helper()
	pruned, err := f.Prune(f.t.Context(), keep)
	pgtest.Must(f.t, err)
	if pruned.OldestKept != nameOf(1, want)[8:] || !slices.Equal(pruned.BackupsRetired, retired) {
		f.t.Errorf("pruned %+v, want segment %d kept and %q retired", pruned, want, retired)
	}
	for _, name := range retired {
		wantFailure(f.t, errors.New(f.log.String()), "its WAL\" backup="+name)
	}
	for e, err := range f.index.Entries(f.t.Context()) {
		if pgtest.Must(f.t, err); e.Name.HoldsWAL() && e.Name.Place < want && !keep.DryRun {
			f.t.Errorf("%s is left", e.Object)
		}
	}
}

func TestPruneByAge(t *testing.T) {
	backup := func(number uint64) string { return nameOf(1, number) + ".00000028.backup" }
	for name, c := range map[string]struct {
		keep    Retention
		backups []uint64
		young   []string
		want    uint64
		retired []string
	}{
		"the last segment stays":                 {Retention{Trust: NoneWanted}, nil, nil, 6, nil},
		"no gap opens after a young one":         {Retention{Trust: NoneWanted}, []uint64{2}, []string{nameOf(1, 3), nameOf(1, 6)}, 3, []string{backup(2)}},
		"any backup may be the one that is left": {Retention{}, []uint64{2, 3}, []string{nameOf(1, 5)}, 2, nil},
		"a trusted backup replaces an older":     {Retention{Trust: AllExist}, []uint64{2, 3}, []string{nameOf(1, 5)}, 3, []string{backup(2)}},
		"a backup that ended later is no use":    {Retention{Trust: AllExist}, []uint64{2, 4}, []string{nameOf(1, 5), backup(4)}, 2, nil},
		"a name keeps more":                      {Retention{OldestKept: new("/wal/" + backup(2) + ".cinch")}, nil, []string{nameOf(1, 5)}, 2, nil},
		"a named backup overrules the files": {
			Retention{Backups: []retention.Backup{{Name: "standby", Timeline: 1, Start: 3<<20 + 40, End: retention.Unknown}}}, []uint64{2, 5}, nil, 3, []string{backup(2)},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.fill(1, 1, 6)
			for _, number := range c.backups {
				f.label(1, number, number)
			}
			f.ageAll(c.young...)
			c.keep.Since = yesterday()
			f.wantCut(c.keep, c.want, c.retired...)
			f.wantCut(c.keep, c.want) // a backup is retired once
			outcome, err := f.Verify(t.Context())
			if wantOutcome(t, outcome, err, int64(7-int(c.want)+len(c.backups))); len(outcome.Warnings) != len(c.retired) {
				t.Errorf("the warnings are %q", outcome.Warnings)
			}
		})
	}
}

func TestPruneFollowsTheTimelines(t *testing.T) {
	f := newFixture(t)
	f.fill(1, 1, 9)
	f.fill(2, 5, 7)
	pgtest.Must(t, f.push(history, []byte("1\t0/580000\n")))
	abandoned := f.label(1, 6, 6)
	f.ageAll(nameOf(2, 7))
	for _, keep := range []Retention{{Since: yesterday()}, {Since: yesterday(), Trust: AllExist}, {OldestKept: &abandoned}} {
		if _, err := f.Prune(t.Context(), keep); !errors.Is(err, ErrNoAnchor) {
			t.Errorf("%+v: got %v, want ErrNoAnchor", keep, err)
		}
	}
	oldest := f.label(1, 2, 2)
	f.label(1, 3, 3)
	f.label(1, 4, 5) // which ends before the fork, but in the same segment
	f.ageAll(nameOf(2, 7))
	f.wantCut(Retention{Since: yesterday(), Trust: AllExist, DryRun: true}, 4, oldest, nameOf(1, 3)+".00000028.backup")
	f.wantFile(segment1, segmentOf(ourCluster, 1))
}

func TestAnInterruptedPruneLeavesNoGap(t *testing.T) {
	f := newFixture(t)
	f.fill(1, 0xFFA, 0x1005)
	for left := int64(12); left > 2; left -= 2 {
		removed := 0
		f.fs.Fault = func(op faultfs.Op, path string) error {
			if op == faultfs.Remove && strings.HasSuffix(path, ".cinch") {
				if removed++; removed > 2 {
					return syscall.EIO
				}
			}
			return nil
		}
		_, err := f.Prune(t.Context(), Retention{OldestKept: new(nameOf(1, 0x1005))})
		wantFailure(t, err, syscall.EIO.Error())
		outcome, err := f.Verify(t.Context())
		wantOutcome(t, outcome, err, left-2)
	}
}

func TestPruneConvertAndUpgradeExcludeEachOther(t *testing.T) {
	f := withSegment1(t)
	pgtest.Must(t, f.withUpkeepLease(t.Context(), "prune", func(ctx context.Context) error {
		_, pruneErr := f.Prune(ctx, Retention{OldestKept: new(segment2)})
		_, convertErr := f.with(settings{Codec: archive.LZ4}).Convert(ctx, false)
		_, upgradeErr := f.Upgrade(ctx)
		for _, err := range []error{pruneErr, convertErr, upgradeErr} {
			if !errors.Is(err, storage.ErrLocked) {
				t.Errorf("got %v, want ErrLocked", err)
			}
		}
		return nil
	}))
	f.wantObjects(segment1 + ".cinch")
}

func TestWithoutThePrivateKeyPruneStillKnowsAnAbandonedBackup(t *testing.T) {
	f := newFixture(t).with(settings{Keys: newKeyPair(t).public})
	f.fill(1, 1, 7)
	f.fill(2, 5, 7)
	pgtest.Must(t, f.push(history, []byte("1\t0/580000\n")))
	early, abandoned := f.label(1, 2, 2), f.label(1, 6, 6)
	_, err := f.Prune(t.Context(), Retention{OldestKept: &abandoned})
	wantFailure(t, err, "no base backup is known", "without the private key")
	f.wantCut(Retention{OldestKept: &early}, 2)
}

func TestALabelThatTheFirstReleaseHasOutlivedHoldsNothingBack(t *testing.T) {
	f := newFixture(t)
	f.fill(1, 4, 7)
	dead := f.label(1, 1, 1)
	f.label(1, 6, 6)
	outcome, err := f.Verify(t.Context())
	if wantOutcome(t, outcome, err, 6); len(outcome.Warnings) != 1 {
		t.Errorf("the warnings are %q", outcome.Warnings)
	}
	f.ageAll()
	f.wantCut(Retention{Since: yesterday()}, 6, dead)
}
