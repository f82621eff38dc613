package wal

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

const dumpTime = "2006-01-02 15:04:05.000000 UTC"

var (
	dumpLine = regexp.MustCompile(`(?m)^rmgr: .*?/ *(\d+), tx: +(\d+), lsn: (\S+), prev \S+, desc: (.*)`)
	dumpStop = regexp.MustCompile(`^(?:(COMMIT|ABORT)(?:_PREPARED (\d+):)? (.*? UTC)|RESTORE_POINT (.*))`)
)

// waldump returns the records of one timeline, in the words of describeRecord.
func waldump(t *testing.T, s *pgtest.Server, dir string, timeline uint32, from, to walfile.LSN) (records []string) {
	cmd := s.Command("pg_waldump", "-p", dir, "-t", fmt.Sprint(timeline), "-s", from.String(), "-e", to.String())
	cmd.Env = append(cmd.Env, "TZ=UTC")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out[max(0, len(out)-500):])
	}
	for _, line := range dumpLine.FindAllStringSubmatch(string(out), -1) {
		lsn, _ := walfile.ParseLSN(line[3])
		text := fmt.Sprint(lsn, " ", line[1])
		switch stop := dumpStop.FindStringSubmatch(line[4]); {
		case stop == nil:
		case stop[1] == "":
			text += " " + stop[4]
		case stop[2] == "":
			text += fmt.Sprintf(" %t false %s %s", stop[1] == "COMMIT", line[2], stop[3])
		default:
			text += fmt.Sprintf(" %t true %s %s", stop[1] == "COMMIT", stop[2], stop[3])
		}
		records = append(records, text)
	}
	return records
}

func describeRecord(r *xlog.Record) string {
	text := fmt.Sprint(walfile.LSN(r.LSN), " ", r.Size)
	if end, ok := r.TransactionEnd(); ok {
		return text + fmt.Sprintf(" %t %t %d %s", end.Committed, end.Prepared, end.Xid, end.Time.Format(dumpTime))
	} else if point, ok := r.RestorePoint(); ok {
		return text + " " + point.Name
	}
	return text
}

func TestRecordsEqualThoseOfWaldumpAcrossPromotions(t *testing.T) {
	t.Parallel()
	pgtest.ForEachMajor(t, func(t *testing.T, major int) {
		t.Parallel()
		dir := pgtest.TempDir(t)
		s := pgtest.Start(t, pgtest.Options{Major: major, SegmentMiB: 1, Config: []string{
			"max_prepared_transactions = 2", "wal_level = logical", "wal_keep_size = 1GB", "archive_mode = on", "archive_command = 'cp %p " + dir + "'",
		}})
		position := func(query string) walfile.LSN {
			lsn, err := walfile.ParseLSN(s.SQL(query))
			pgtest.Must(t, err)
			return lsn
		}
		const long = "SELECT pg_logical_emit_message(false, 'p', repeat('long', 600000))" // covers a whole segment
		from := position("SELECT pg_current_wal_insert_lsn()") + 1
		work := func(name string) {
			// Each optional part of a commit or an abort comes before the prepared xid.
			prepare := "BEGIN; CREATE TABLE gone (i int); SAVEPOINT s; CREATE TABLE kept (i int); DROP TABLE gone; PREPARE TRANSACTION 'p'"
			s.SQL(prepare, "ROLLBACK PREPARED 'p'", prepare, "COMMIT PREPARED 'p'", "SELECT pg_switch_wal()", "INSERT INTO kept SELECT generate_series(1, 500)",
				"BEGIN; DELETE FROM kept; ROLLBACK", "SELECT pg_create_restore_point('"+name+"')", "DROP TABLE kept")
		}
		s.SQL(long)
		work("first")

		// A crash that loses the end of a long record makes the server overwrite its continuation.
		s.SQL("ALTER SYSTEM SET archive_command = ''")
		s.Restart()
		lost := walfile.SegmentAt(1, position(long), 1<<20)
		s.SQL("CREATE TABLE flushed ()", "ALTER SYSTEM RESET archive_command")
		s.Crash()
		for _, name := range []walfile.Name{lost, lost.Next(1 << 20)} {
			pgtest.Must(t, os.RemoveAll(filepath.Join(s.DataDir, "pg_wal", name.Text)))
		}
		s.Start()

		// Each parent goes on after the fork.
		for _, name := range []string{"second", "third"} {
			s.Stop()
			child := s.Copy()
			s.Start()
			s.SQL("CREATE TABLE abandoned ()", "SELECT pg_switch_wal()", "DROP TABLE abandoned")
			s.Stop()
			s = child
			pgtest.WriteFile(t, filepath.Join(s.DataDir, "standby.signal"), nil)
			s.Start()
			s.SQL("SELECT pg_promote()")
			work(name)
		}
		end := position("SELECT pg_switch_wal()")
		s.Stop()

		ancestry, err := walfile.ParseHistory(3, string(pgtest.ReadFile(t, dir+"/00000003.history")))
		pgtest.Must(t, err)
		var want []string
		for _, span := range ancestry {
			want = append(want, waldump(t, s, dir, span.Timeline, max(from, span.Begin), min(end, span.End))...)
		}
		f := newFixture(t)
		for _, file := range pgtest.Files(t, dir) {
			pgtest.Must(t, f.Push(t.Context(), filepath.Join(dir, file)))
		}
		var got []string
		seen := map[string]bool{}
		for r, err := range f.Records(t.Context(), Span{Ancestry: ancestry, SegmentSize: 1 << 20, From: from, To: end}) {
			pgtest.Must(t, err)
			got, seen[r.Type().Name(r.Magic)] = append(got, describeRecord(r)), r.Magic.Major() == major
			seen["fork"] = seen["fork"] || walfile.LSN(r.End) == ancestry[1].End
		}
		if !slices.Equal(got, want) {
			i := 0
			for i < min(len(got), len(want)) && got[i] == want[i] {
				i++
			}
			t.Errorf("record %d of %d is %q, want %q of %d", i, len(got), got[i:min(i+1, len(got))], want[i:min(i+1, len(want))], len(want))
		}
		for name := range strings.FieldsSeq("fork XLOG/OVERWRITE_CONTRECORD XLOG/RESTORE_POINT Transaction/ABORT Transaction/COMMIT_PREPARED Transaction/ABORT_PREPARED") {
			if !seen[name] {
				t.Errorf("no %s was read", name)
			}
		}
	})
}
