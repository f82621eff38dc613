package extract

import (
	"errors"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/pgcinch/pgcinch/internal/backup/restore"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestProofFollowsCopiesOfDatabases(t *testing.T) {
	const segment, otherFork, unrelated = "pg_tblspc/9/PG_18_1/5/200.1", "base/5/200_vm", "base/8/200"
	s := newSelection([]string{segment, otherFork, unrelated})
	s.copies = []restore.DatabaseCopy{{From: 6, To: 7}, {From: 6, To: 6}, {From: 5, To: 6}}
	if err := s.prove([]storage{{7, 201}, {9, 200}}); err != nil {
		t.Errorf("files that only the WAL can have made: %v", err)
	}
	copied := []storage{{7, 200}}
	if err := s.prove(copied); !errors.Is(err, errTooLittle) || !s.wants(segment) || !s.wants(otherFork) || s.wants(unrelated) {
		t.Errorf("a copy of a sparse file gives %v, and selects %v", err, s.chosen)
	}
	if s.noteSkipped(map[string]bool{unrelated: true}); s.prove(copied) != nil {
		t.Error("the proof fails although the file has been selected")
	}
	if s.noteSkipped(map[string]bool{otherFork: true}); !errors.Is(s.prove(copied), errTooLittle) || !s.wants(unrelated) {
		t.Error("a change that replay has skipped does not lead to a full restore")
	}
}

func TestDerivedNamesAreFreeAndFit(t *testing.T) {
	for _, newName := range []string{"t_old", "t", strings.Repeat("x", 63), "x" + strings.Repeat("é", 31)} {
		taken := map[string]bool{"t_pkey": true, "t_old_pkey": true, "by_day": true}
		for _, old := range []string{"t_pkey", "t_pkey", "by_day", "t_" + strings.Repeat("é", 30)} {
			name := derivedName(old, Table{Name: "t", NewName: newName}, func(name string) bool { return taken[name] })
			if taken[name] || len(name) > MaxName || !utf8.ValidString(name) {
				t.Errorf("under %s, %s becomes %q", newName, old, name)
			}
			taken[name] = true
		}
	}
}

func TestTextStaysText(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t, pgtest.Options{})
	for _, text := range []string{"$", "$$", "a$q1$ $$ $q2", `'\`, "x$q1$$"} {
		if got := server.SQL("SELECT " + quote(text)); got != text {
			t.Errorf("%s is read as %q", quote(text), got)
		}
	}
	server.SQL(`CREATE TABLE t ()`, "COMMENT ON TABLE t IS 'a\n-- Name: b'")
	dump := server.Run("pg_dump", "--format=custom", "--schema-only")
	entries, err := readTOC(dump)
	pgtest.Must(t, err)
	if table, comment := entries[len(entries)-2], entries[len(entries)-1]; table.class != pgClass || comment.needs[0] != table.id || !strings.Contains(comment.sql, "-- Name: b';") {
		t.Errorf("the entries are %+v and %+v", table, comment)
	}
	for n := range len(dump) {
		if _, err := readTOC(dump[:n]); err == nil {
			t.Fatalf("%d bytes of %d pass for a whole dump", n, len(dump))
		}
	}
}
