package retention

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
)

// write is a piece of WAL. It knows the one before, so that recoveries can be played without any history file.
type write struct {
	before   *write
	timeline uint32
	end      walfile.LSN
	at       time.Time
}

// world is a cluster that has been written to, backed up and recovered at random.
type world struct {
	writes  []*write
	history History
	backups []Backup
	lastOf  map[string]*write // the backups' last writes
}

func newWorld(random *rand.Rand) world {
	w := world{history: History{1: {{Timeline: 1, End: Unknown}}}, lastOf: map[string]*write{}}
	now, tip, timeline := time.Unix(1e9, 0), &write{timeline: 1, end: 1}, uint32(1)
	add := func() {
		now = now.Add(time.Hour)
		tip = &write{tip, timeline, tip.end + 1 + walfile.LSN(random.IntN(9)), now}
		w.writes = append(w.writes, tip)
	}
	for range 40 {
		switch add(); random.IntN(8) {
		case 0, 1:
			b := Backup{Name: fmt.Sprint(len(w.backups)), Timeline: timeline, Start: tip.end, Pinned: random.IntN(10) == 0}
			add()
			add()
			b.End, b.Ended = tip.end, now
			w.backups, w.lastOf[b.Name] = append(w.backups, b), tip
		case 2: // a recovery to any earlier moment, or a promotion
			tip, timeline = w.writes[random.IntN(len(w.writes))], timeline+1
			ancestry := slices.Clone(w.history[tip.timeline])
			ancestry[len(ancestry)-1].End = tip.end
			w.history[timeline] = append(ancestry, walfile.Span{Timeline: timeline, Begin: tip.end, End: Unknown})
		}
	}
	return w
}

func (w world) recovers(backups []Backup, cut walfile.LSN, target *write) bool {
	for step := target; step != nil; step = step.before {
		if slices.ContainsFunc(backups, func(b Backup) bool { return w.lastOf[b.Name] == step && b.Start >= cut }) {
			return true
		}
	}
	return false
}

func TestEveryMomentOfTheWindowThatCouldBeRecoveredStillCan(t *testing.T) {
	dropped, recovered := 0, 0
	for seed := range uint64(1500) {
		random := rand.New(rand.NewPCG(seed, 0))
		w := newWorld(random)
		first := random.IntN(len(w.writes))
		window, since := w.writes[first:], w.writes[first].at
		timelines := map[uint32]bool{}
		for _, written := range window {
			timelines[written.timeline] = true
		}
		// What cannot be read, as for want of a private key, must only ever keep more.
		known, backups := maps.Clone(w.history), slices.Clone(w.backups)
		if seed%3 == 0 {
			delete(known, window[len(window)-1].timeline)
			for i := 0; i < len(backups); i += 2 {
				backups[i].End = Unknown
			}
		}
		kept := known.Choose(backups, slices.Collect(maps.Keys(timelines)), since)
		dropped += len(backups) - len(kept)
		for _, target := range window {
			if !w.recovers(w.backups, 0, target) {
				continue
			}
			if recovered++; !w.recovers(kept, Cut(kept), target) {
				t.Fatalf("seed %d: %+v is lost; kept %+v of %+v", seed, *target, kept, backups)
			}
		}
		for _, b := range backups {
			if b.Pinned && !slices.Contains(kept, b) {
				t.Fatalf("seed %d: the pinned %+v goes", seed, b)
			}
		}
		if again := known.Choose(kept, slices.Collect(maps.Keys(timelines)), since); !slices.Equal(again, kept) {
			t.Fatalf("seed %d: a second run keeps %+v of %+v", seed, again, kept)
		}
		old := slices.DeleteFunc(kept, func(b Backup) bool { return b.Pinned || !b.Ended.Before(since) })
		if seed%3 != 0 && len(old) > len(timelines) {
			t.Fatalf("seed %d: %d old backups are kept for %d timelines", seed, len(old), len(timelines))
		}
	}
	if dropped < 1000 || recovered < 1000 {
		t.Errorf("only %d backups were dropped, and %d recoveries played", dropped, recovered)
	}
}

func TestABackupOnAnAbandonedBranchDoesNotReplaceAnEarlierOne(t *testing.T) {
	history := History{2: {{Timeline: 1, End: 150}, {Timeline: 2, Begin: 150, End: Unknown}}}
	b0 := Backup{Name: "B0", Timeline: 1, Start: 10, End: 20, Ended: time.Unix(1, 0)}
	b1 := Backup{Name: "B1", Timeline: 1, Start: 100, End: 110, Ended: time.Unix(2, 0)}
	b2 := Backup{Name: "B2", Timeline: 1, Start: 140, End: 160, Ended: time.Unix(3, 0)}
	if kept := history.Choose([]Backup{b0, b1, b2}, []uint32{2}, time.Unix(9, 0)); !slices.Equal(kept, []Backup{b1}) || Cut(kept) != 100 {
		t.Errorf("kept %+v", kept)
	}
}
