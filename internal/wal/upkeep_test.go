package wal

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

const history3 = "00000003.history"

// fillTwoPromotions stores timeline 1 up to the middle of segment 3, timeline 2
// up to the middle of 5, and timeline 3 to the end of 6: nine files.
func (f *fixture) fillTwoPromotions() {
	f.t.Helper()
	f.fill(1, 1, 2)
	f.fill(2, 3, 4)
	f.fill(3, 5, 6)
	pgtest.Must(f.t, errors.Join(
		f.push(nameOf(1, 3)+".partial", segmentOf(ourCluster, 3)),
		f.push(history, []byte("1\t0/380000\tno recovery target specified\n")),
		f.push(history3, []byte("1\t0/380000\tno recovery target specified\n\n2\t0/580000\tat restore point \"x\"\n"))))
}

func TestListVerifyAndPrune(t *testing.T) {
	onEachStore(t, func(t *testing.T, f *fixture) {
		_, listErr := f.List(t.Context())
		_, verifyErr := f.Verify(t.Context())
		_, pruneErr := f.Prune(t.Context(), Retention{OldestKept: new(segment1)})
		for _, err := range []error{listErr, verifyErr, pruneErr} {
			wantFailure(t, err, "not an archive")
		}

		f.fillTwoPromotions()
		outcome, err := f.Verify(t.Context())
		wantOutcome(t, outcome, err, 9)
		f.fill(3, 0xFFF, 0x1000)
		all, err := f.List(t.Context())
		pgtest.Must(t, err)
		want := []Range{{nameOf(3, 5), nameOf(3, 6), 2}, {nameOf(3, 0xFFF), "000000030000000100000000", 2}}
		if len(all.Timelines) != 3 || !slices.Equal(all.Timelines[2].Ranges, want) || all.Segments != 8 || all.SystemID != ourCluster ||
			all.OriginalBytes != 9<<20 || all.StoredBytes == 0 || all.SavedBytes != 9<<20-all.StoredBytes || time.Since(all.Oldest).Abs() > time.Hour {
			t.Errorf("listed %+v", all)
		}

		var named []string
		keep := Retention{OldestKept: new(nameOf(9, 6)), DryRun: true, Each: func(object string) { named = append(named, object) }}
		for _, keep.DryRun = range []bool{true, false} {
			named = nil
			if pruned, err := f.Prune(t.Context(), keep); err != nil || pruned.Files != 6 || len(named) != 6 {
				t.Errorf("pruned %+v, %q, %v", pruned, named, err)
			}
		}
		f.wantObjects(history+".cinch", history3+".cinch", nameOf(3, 6)+".cinch", nameOf(3, 0xFFF)+".cinch", nameOf(3, 0x1000)+".cinch")
		outcome, err = f.Verify(t.Context())
		wantOutcome(t, outcome, err, 5, nameOf(3, 7)+" is missing, and so are all up to "+nameOf(3, 0xFFE))
	})
}

func TestVerifyNamesEachFault(t *testing.T) {
	remove := func(names ...string) func(*fixture) {
		return func(f *fixture) {
			for _, name := range names {
				pgtest.Must(f.t, os.Remove(f.path(name+".cinch")))
			}
		}
	}
	for name, c := range map[string]struct {
		spoil    func(*fixture)
		files    int64
		problems []string
	}{
		"the start was pruned":    {remove(nameOf(1, 1), nameOf(1, 2), nameOf(2, 3)), 6, nil},
		"the old primary went on": {func(f *fixture) { f.fill(1, 3, 7); f.age(time.Minute, history) }, 14, []string{history + " leaves timeline 1 at 0/380000"}},
		"it was left for good": {func(f *fixture) {
			f.fill(1, 3, 7)
			f.age(time.Minute, nameOf(1, 1), nameOf(1, 2), nameOf(1, 3), nameOf(1, 4), nameOf(1, 5), nameOf(1, 6), nameOf(1, 7))
		}, 14, nil},
		"a gap on a branch that was left": {func(f *fixture) { f.fill(1, 5, 5); f.age(time.Minute, nameOf(1, 1), nameOf(1, 2), nameOf(1, 5)) }, 10, nil},
		"the first release's marker": {func(f *fixture) {
			pgtest.WriteFile(t, f.path(archive.LayoutMarker), []byte("pgcinch archive, layout 1\n"))
		}, 9, []string{archive.LayoutMarker + " names layout 1"}},
		"a backup's first segment":  {func(f *fixture) { f.label(1, 0, 1) }, 10, []string{nameOf(1, 0) + ".00000028.backup is of a base backup whose first segment"}},
		"a backup's last segment":   {func(f *fixture) { f.label(3, 6, 7) }, 10, []string{nameOf(3, 7) + " is missing"}},
		"only an abandoned backup":  {func(f *fixture) { f.label(1, 2, 4) }, 10, []string{nameOf(1, 3) + " is missing", history3 + " is the latest timeline, and no base backup"}},
		"the end of a timeline":     {remove(nameOf(1, 2)), 8, []string{nameOf(1, 2) + " is missing"}},
		"the start of a timeline":   {remove(nameOf(3, 5)), 8, []string{nameOf(3, 5) + " is missing"}},
		"a whole timeline":          {remove(nameOf(2, 3), nameOf(2, 4)), 7, []string{nameOf(2, 3) + " is missing, and so are all up to " + nameOf(2, 4)}},
		"a history file":            {remove(history), 8, []string{history + " is missing"}},
		"a history that is no such": {func(f *fixture) { f.plant(history, []byte("7 0/1\n")) }, 8, []string{history + ".cinch cannot be restored"}},
		"another cluster's":         {func(f *fixture) { f.plant(segment2, segmentOf(otherCluster, 2)) }, 8, []string{segment2 + ".cinch cannot be restored"}},
		"an unknown form":           {func(f *fixture) { pgtest.WriteFile(t, f.path(segment2+".br"), nil) }, 9, []string{segment2 + ".br is there in a form"}},
		"two damaged files": {func(f *fixture) {
			pgtest.Must(t, errors.Join(os.Truncate(f.path(segment1+".cinch"), 0), os.Truncate(f.path(nameOf(3, 6)+".cinch"), 99)))
		}, 7, []string{segment1 + ".cinch cannot", nameOf(3, 6) + ".cinch cannot"}},
		"twins that differ": {func(f *fixture) {
			pgtest.WriteFile(t, f.path(segment2), pgtest.FakeSegment{SystemID: ourCluster, LSN: 2 << 20, Size: 1 << 20, Seed: 1}.Bytes())
		}, 8, []string{segment2 + ".cinch holds other content", segment2 + " holds other content"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.fillTwoPromotions()
			c.spoil(f)
			outcome, err := f.Verify(t.Context())
			wantOutcome(t, outcome, err, c.files, c.problems...)
		})
	}
}

func TestPruneRefusesWhatNamesNoSegment(t *testing.T) {
	f := withSegment1(t)
	for _, name := range []string{"", "%r", history, segment2[1:]} {
		_, err := f.Prune(t.Context(), Retention{OldestKept: &name, Since: time.Now()})
		wantFailure(t, err, fmt.Sprintf("%q is not the name", name))
	}
	_, err := f.Prune(t.Context(), Retention{})
	wantFailure(t, err, "nothing says what to keep")
	f.wantObjects(segment1 + ".cinch")
}
