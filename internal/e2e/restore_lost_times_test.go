package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/backup/status"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// loseTimes dates the archive's files as an object store does when they are copied or converted: now, and in the order of the patterns.
func (c cluster) loseTimes(patterns ...string) {
	for i, pattern := range patterns {
		when := time.Now().Add(time.Duration(i) * time.Second)
		for _, path := range c.stored(pattern) {
			pgtest.Must(c.t, os.Chtimes(path, when, when))
		}
	}
}

func TestAStrayTimelineShowsWithoutTheTimesOfItsFiles(t *testing.T) {
	t.Parallel()
	live := startSmall(t, 0)
	live.take("")
	trial := live.restore("--takeover")
	trial.recoverAndPromote()
	trial.advance()
	trial.Stop()
	time.Sleep(time.Second) // a timeline may tell its birth only to the second
	live.advance()
	want := live.ledger()
	live.Stop()
	live.loseTimes("00000001*", "00000002*")
	live.refuses("", "both went on", "--timeline")
	live.status("", status.StrayTimeline)
	live.restore("--timeline 1").recovers(want)
}

func TestATakeoverIsFollowedWithoutTheTimesOfItsFiles(t *testing.T) {
	t.Parallel()
	old := startSmall(t, 0)
	old.take("")
	old.SQL("SELECT pg_create_restore_point('fork')")
	old.write(10)
	old.SQL("SELECT pg_create_restore_point('twice')")
	old.advance()
	old.Stop()

	live := old.restore("--takeover --to-name fork")
	live.recoverAndPromote()
	first := live.advance()
	live.take("")
	live.write(10)
	want, then := live.ledger(), live.now()
	live.SQL("SELECT pg_create_restore_point('twice')")
	live.advance()
	live.Stop()
	live.loseTimes("*.history*", "00000001*", "00000002[0-9]*")
	live.refuses("--to-name twice", "both went on", "--timeline")
	live.restore("--to-name twice --timeline 2").recovers(want)

	// The record that tells when timeline 2 began expires, and the rest is copied.
	for _, path := range live.stored("00000002" + strings.Repeat("?", 16) + "*") {
		if filepath.Base(path)[:24] <= first {
			pgtest.Must(t, os.Remove(path))
		}
	}
	live.loseTimes("00000001*", "00000002*")
	live.restore("--to-time '"+then+"'", "on timeline 2").recovers(want)
}
