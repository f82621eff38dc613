package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/pgcinch/pgcinch/internal/backup/status"
	"github.com/pgcinch/pgcinch/internal/backup/verify"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// reportOf runs a command with --json, and checks its exit status and the kinds of its problems.
func reportOf[Report any](c cluster, command string, want ...status.Kind) (report Report) {
	c.t.Helper()
	ending := success
	if len(want) > 0 {
		ending = failure
	}
	out := []byte(c.shell().want(ending, "pgcinch "+command+" --json"))
	var found status.Findings
	pgtest.Must(c.t, json.Unmarshal(out, &found))
	pgtest.Must(c.t, json.Unmarshal(out, &report))
	var kinds []status.Kind
	for _, p := range found.Problems {
		kinds = append(kinds, p.Kind)
	}
	if !slices.Equal(slices.Compact(kinds), want) {
		c.t.Fatalf("%s finds %+v, want %q", command, found, want)
	}
	return report
}

func (c cluster) status(flags string, want ...status.Kind) status.Report {
	c.t.Helper()
	return reportOf[status.Report](c, "status "+flags, want...)
}

func (c cluster) verify(flags string, want ...status.Kind) verify.Report {
	c.t.Helper()
	return reportOf[verify.Report](c, "verify "+flags, want...)
}

func toTime(t time.Time) string { return " --to-time " + t.Format(time.RFC3339Nano) }

// flipByte damages a file in its middle, or mends that.
func flipByte(t *testing.T, path string) {
	t.Helper()
	content := pgtest.ReadFile(t, path)
	content[len(content)/2] ^= 0x55
	pgtest.Must(t, os.Remove(path))
	pgtest.WriteFile(t, path, content)
}

func TestWhatStatusCallsRecoverableRecoversAroundAHole(t *testing.T) {
	t.Parallel()
	primary := startSmall(t, 0)
	primary.advance()
	primary.status("", status.NoRecovery)
	first := primary.take("")
	primary.write(5)
	beforeLast := primary.ledger()
	primary.write(5)
	primary.archiveAll()
	primary.write(5)
	victim := primary.archiveAll()
	second := primary.take("")
	primary.write(5)
	primary.archiveAll()

	if r := primary.status("--max-backup-age 1h --max-wal-age 1h"); len(r.Spans) != 1 || r.Spans[0].First.String() != first.ID || r.Backups[1].StoredBytes != second.StoredBytes {
		t.Errorf("got %+v", r)
	}
	primary.status("--max-backup-age 1ms --max-wal-age 1ms --max-drill-age 9d", status.OldBackup, status.OldWAL, status.OldDrill)

	pgtest.Must(t, os.Remove(filepath.Join(primary.archive, storedAs(victim))))
	primary.ageArchive()
	r := primary.status("", status.Hole)
	if len(r.Spans) != 2 || len(r.Holes) != 1 || r.Holes[0].File != victim || r.Spans[0].ToLSN != r.Holes[0].Begin || !r.Spans[0].About.IsZero() {
		t.Fatalf("got %+v", r)
	}
	// To is the last commit before the hole, to the microsecond.
	primary.restore(toTime(r.Spans[0].To.Add(-time.Microsecond))).recovers(beforeLast)
	primary.refuses(toTime(r.Spans[0].To), victim)
	primary.restore("").recovers(primary.ledger())
	primary.verify("", verify.BadWAL)
	w := primary.shell()
	wantPhrases(t, w.want(failure, "pgcinch status", victim), first.ID, "Recoverable from", "Problem: "+victim)
	wantPhrases(t, w.ok("pgcinch status --prometheus --html page.html; cat page.html"),
		`pgcinch_status_problems{kind="hole",archive="`+primary.archive+`"} 1`, `<rect class="bad"`, second.ID)

	// The same gap is no hole once it is on record.
	name, _ := walfile.Parse(victim)
	w.ok(fmt.Sprintf("cd %s; mkdir pgcinch.expired; touch pgcinch.expired/%016X-%016X; pgcinch wal verify", primary.archive, name.Place, name.Place+1))
	if spans := primary.status("").Spans; len(spans) != 2 || len(primary.verify("").Spans) != 2 {
		t.Errorf("got %+v", spans)
	}
	w.ok("cd " + primary.archive + `/backups; mkdir drills; echo '{"started": "2026-03-01T02:00:00Z", "error": "<b>no room"}' >drills/20260301T020000Z.json`)
	primary.status("", status.FailedDrill)
	wantPhrases(t, w.ok("pgcinch status --prometheus --html page.html; cat page.html"), "&lt;b&gt;no room")
}

func TestVerifyNamesWhatDamageCosts(t *testing.T) {
	t.Parallel()
	primary := startSmall(t, 0)
	primary.write(3000)
	first := primary.take("")
	alone := primary.verify("")
	primary.write(5)
	between := primary.archiveAll()
	second := primary.take("")
	primary.write(5)
	primary.archiveAll()

	fresh := primary.verify("--skip-checked 1h")
	again := primary.verify("--skip-checked 1h")
	all := primary.verify("")
	if fresh.Chunks == 0 || fresh.Chunks > alone.Chunks/4 || all.Chunks != alone.Chunks+fresh.Chunks || again.Chunks != 0 || again.Complete || !all.Complete {
		t.Errorf("the runs read %d, %d, %d and %d chunks", alone.Chunks, fresh.Chunks, again.Chunks, all.Chunks)
	}
	if a, b := primary.verify("--share 2").Chunks, primary.verify("--share 2").Chunks; a == 0 || b == 0 || a+b != all.Chunks {
		t.Errorf("two shares have %d and %d of %d chunks", a, b, all.Chunks)
	}

	segment := filepath.Join(primary.archive, storedAs(between))
	flipByte(t, segment)
	if r := primary.verify("", verify.BadWAL); len(r.Problems) != 1 || !strings.Contains(r.Problems[0].Text, between) || len(r.Spans) != 2 {
		t.Errorf("got %+v", r)
	}
	primary.verify("--skip-checked 1h", verify.BadWAL)
	flipByte(t, segment)

	object := "backups/bundles/" + first.ID + ".000000"
	flipByte(t, filepath.Join(primary.archive, object))
	r := primary.verify("", verify.DamagedObject, status.UnusableBackup, status.NoRecovery)
	if len(r.Damage) != 1 || r.Damage[0].Object != object || len(r.Damage[0].Costs) != 2 || r.Damage[0].Costs[1].Backup.String() != second.ID || len(r.Spans) != 0 {
		t.Fatalf("got %+v", r)
	}
	lost := r.Damage[0].Costs[1].Files[0]
	primary.shell().want(failure, "pgcinch restore -D data", object)
	wantPhrases(t, primary.shell().want(failure, "pgcinch verify --skip-checked 1h"), "costs "+second.ID+" "+lost)
	flipByte(t, filepath.Join(primary.archive, object))
	primary.shell().want(failure, "pgcinch expire --window 1ms", "no usable backup")
	primary.verify("") // which takes the marks away

	// Without the second backup's own bundle, the first still recovers everything.
	pgtest.Must(t, os.Remove(filepath.Join(primary.archive, "backups/bundles/"+second.ID+".000000")))
	if backups := primary.status("", status.UnusableBackup).Backups; !backups[0].Usable || backups[1].Usable {
		t.Errorf("got %+v", backups)
	}
	primary.verify("", verify.DamagedObject, status.UnusableBackup)
	primary.restore("", first.ID).recovers(primary.ledger())
}

func TestStatusFollowsTimelinesWithAndWithoutTheKey(t *testing.T) {
	t.Parallel()
	old := startSmall(t, 0)
	old.take("")
	old.write(5)
	old.SQL("SELECT pg_create_restore_point('fork')")
	old.write(5)
	abandoned := old.ledger()
	old.write(5)
	old.archiveAll()
	old.Stop()
	live := old.restore("--takeover --to-name fork")
	live.recoverAndPromote()
	live.advance()

	r := live.status("")
	if len(r.Spans) != 2 || r.Live != 2 || r.Timelines[1].Parent != 1 || r.Backups[0].ReachesTimeline != 2 || len(live.verify("").Spans) != 2 {
		t.Fatalf("got %+v", r)
	}
	live.restore("--timeline 1" + toTime(r.Spans[0].To.Add(-time.Microsecond))).recovers(abandoned)

	live.restore("").recovers(live.ledger())

	trial := live.restore("--takeover")
	trial.recoverAndPromote()
	trial.wantArchived("00000003.history")
	trial.Crash() // before a query's hint bits can fill a segment
	live.advance()
	live.Stop()
	if r := live.status("", status.StrayTimeline); r.Live != 2 || r.Backups[0].Reaches != r.Timelines[1].Held[0].End {
		t.Errorf("got %+v", r)
	}
	w := live.shell()
	wantPhrases(t, w.want(failure, "pgcinch status --html page.html"), "└─ 2 (live)", "   └─ 3")
	if page := w.ok("cat page.html"); strings.Count(page, ", from 2</title>") != 1 || strings.Contains(page, "%!") {
		t.Errorf("the page is %s", page)
	}

	// With encrypted history files, nothing is claimed of timeline 2. The files' times are kept.
	identity, err := age.GenerateX25519Identity()
	pgtest.Must(t, err)
	w.write("key", []byte(identity.String()))
	w.ok("pgcinch wal convert --codec cinch -r " + identity.Recipient().String())
	r = live.status("", status.StrayTimeline)
	if len(r.Spans) != 1 || r.Spans[0].Timeline != 1 || r.Spans[0].About.IsZero() || !r.Spans[0].To.Equal(r.Backups[0].Ended) || !r.Timelines[1].Guessed || len(r.Warnings) != 1 {
		t.Errorf("got %+v", r)
	}
	if r := live.status("-i "+w.path("key"), status.StrayTimeline); len(r.Spans) < 2 || r.Timelines[1].Guessed {
		t.Errorf("got %+v", r)
	}
	w.want(failure, "pgcinch verify", "--identity")
}
