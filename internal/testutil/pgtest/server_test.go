package pgtest

import (
	"strconv"
	"strings"
	"testing"
)

func TestServerTakesItsOptionsAndSurvivesACrash(t *testing.T) {
	ForEachMajor(t, func(t *testing.T, major int) {
		s := Start(t, Options{Major: major, SegmentMiB: 2, Config: []string{"wal_level = logical"}})
		s.SQL("CREATE TABLE kept AS SELECT 42")
		s.Crash()
		s.Start()

		got := s.SQL("SELECT current_setting('server_version_num')::int / 10000", "SHOW wal_segment_size", "SHOW wal_level", "TABLE kept")
		if want := strconv.Itoa(major) + "\n2MB\nlogical\n42"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		if !strings.Contains(s.Log(), "automatic recovery in progress") {
			t.Error("the server did not replay WAL after Crash")
		}
	})
}
