//go:build soak

package e2e

import "testing"

func TestSoakEventsOfRandomHistories(t *testing.T) {
	forEachMajor(t, func(t *testing.T, major int) {
		testEventsOfRandomHistory(t, major, uint64(major), 400)
	})
}

func TestSoakEventsThroughAFailover(t *testing.T) {
	forEachMajor(t, func(t *testing.T, major int) {
		old := startSmall(t, major)
		old.SQL("CREATE TABLE a ()", "CREATE DATABASE gone TEMPLATE postgres")
		old.take("")
		since := "--since '" + old.now() + "'"
		old.SQL("ALTER TABLE a RENAME TO b", "TRUNCATE b")
		live := old.failOver()
		live.SQL("DROP TABLE b", "DROP DATABASE gone")
		live.archiveAll()
		found := live.events(since)
		wantListed(t, found, `truncate "postgres.public.b" 0`, `promotion "" 0`, `drop "postgres.public.b" 0`, `drop "gone" 0`)
		if got := live.paste(found[3].Restore).SQL(`\connect gone`, "SELECT count(*) FROM a"); got != "0" {
			t.Errorf("the dropped database has %q", got)
		}
	})
}
