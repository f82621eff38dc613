package datafile

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// versionsFromServer returns successive versions of the files of a table, its TOAST
// table and an index of each built-in kind, and of a sequence and a few catalogs.
func versionsFromServer(t *testing.T, major, rows int, initdbArgs ...string) map[string][][]byte {
	s := pgtest.Start(t, pgtest.Options{Major: major, InitdbArgs: initdbArgs})
	change := func(every int) string {
		return fmt.Sprintf(`DO $$ BEGIN FOR i IN 1..%[1]d / %[2]d LOOP
			UPDATE t SET visits = visits + 1, note = 'seen ' || note WHERE id = i * 7919 %% %[1]d;
			UPDATE t SET kind = i %% 9, tags = tags || i, code = md5(code) WHERE id = i * 104729 %% %[1]d AND i %% 3 = 0;
			COMMIT; END LOOP; END $$`, rows, every)
	}
	insert := func(from, to int) string {
		return fmt.Sprintf(`INSERT INTO t (id, kind, visits, code, note, tags, spot, body)
			SELECT g, g %% 5, 0, md5(g::text), CASE WHEN g %% 4 > 0 THEN 'the note on row ' || g || repeat('!', g %% 40) END, ARRAY[g %% 3, g %% 50], point(g %% 70, g / 70),
				CASE WHEN g %% 300 = 0 THEN (SELECT string_agg(md5((g + i)::text), ' ') FROM generate_series(1, 120) i) END
			FROM generate_series(%d, %d) g`, from, to)
	}
	versions := map[string][][]byte{}
	for _, statements := range [][]string{
		{
			"CREATE TABLE t (id int PRIMARY KEY, n bigserial, kind int, visits int, code text, note text, tags int[], spot point, body text) WITH (fillfactor = 90)",
			"CREATE INDEX t_kind ON t (kind)", "CREATE INDEX t_hash ON t USING hash (kind)",
			"CREATE INDEX t_gin ON t USING gin (tags) WITH (fastupdate = off)", "CREATE INDEX t_gist ON t USING gist (spot)",
			"CREATE INDEX t_spgist ON t USING spgist (spot)", "CREATE INDEX t_brin ON t USING brin (n)", insert(1, rows),
			"CREATE INDEX t_code ON t (code)",
		},
		{"VACUUM t"},
		// The last updates move rows to other pages, and nothing prunes the old ones.
		{change(40), "BEGIN; UPDATE t SET visits = 7 WHERE id = 5; UPDATE t SET note = repeat('long', 400) WHERE id % 500 = 6; COMMIT"},
		{change(15), insert(rows+1, rows+rows/20), "ALTER TABLE t ADD extra int"},
		{"DELETE FROM t WHERE id % 31 = 0 OR id BETWEEN 100 AND 400", "SELECT count(*) FROM t WHERE id BETWEEN 90 AND 130", "VACUUM t", change(50),
			"UPDATE t SET extra = id WHERE id % 20 = 0"},
		{fmt.Sprint("DELETE FROM t WHERE id > ", rows/2), "VACUUM FREEZE t"},
	} {
		s.SQL(append(statements, "CHECKPOINT")...)
		for line := range strings.Lines(s.SQL(`SELECT CASE WHEN relkind = 't' THEN 'toast' ELSE relname END, pg_relation_filepath(oid) FROM pg_class
			WHERE relname ~ '^t($|_)|^pg_(sequence|index)$' OR oid = (SELECT reltoastrelid FROM pg_class WHERE relname = 't')`)) {
			name, path, _ := strings.Cut(strings.TrimSpace(line), "|")
			forks, _ := filepath.Glob(filepath.Join(s.DataDir, path+"_*"))
			for _, fork := range append(forks, filepath.Join(s.DataDir, path)) {
				name := name + strings.TrimPrefix(fork, filepath.Join(s.DataDir, path))
				versions[name] = append(versions[name], pgtest.ReadFile(t, fork))
			}
		}
	}
	return versions
}

func TestFilesOfRealServers(t *testing.T) {
	t.Parallel()
	pgtest.ForEachMajor(t, func(t *testing.T, major int) {
		var c Coder
		var whole, wholeZstd, differences, changedZstd int
		all := versionsFromServer(t, major, 4000, "--data-checksums")
		for _, name := range slices.Sorted(maps.Keys(all)) {
			var previous []byte
			for i, data := range all[name] {
				ours, zstds := len(roundTrip(t, &c, Chunk{Data: data}, nil)), zstdSize(data)
				if ours > zstds+zstds/20+16 {
					t.Errorf("version %d of %s takes %d bytes, and %d with zstd", i, name, ours, zstds)
				}
				whole, wholeZstd = whole+ours, wholeZstd+zstds
				roundTripSame(t, &c, Chunk{Data: data}, previous)
				if i > 0 {
					differences += len(roundTrip(t, &c, Chunk{Data: data}, previous))
					changedZstd += zstdSize(changedPages(data, previous))
				}
				previous = data
			}
		}
		t.Logf("whole: %d bytes, zstd %d; differences: %d, zstd of the changed pages %d", whole, wholeZstd, differences, changedZstd)
		if 3*whole > 2*wholeZstd || 10*differences > changedZstd {
			t.Error("the gain over zstd is too small")
		}

		// A checksum is stored only if it is not the right one.
		heap := all["t"][1]
		right, wrong := roundTrip(t, &c, Chunk{Data: heap}, nil), slices.Clone(heap)
		for at := 0; at < len(wrong); at += page.Size {
			wrong[at+page.ChecksumAt] ^= 1
		}
		if extra := len(roundTrip(t, &c, Chunk{Data: wrong}, nil)) - len(right); extra < len(heap)/page.Size {
			t.Errorf("wrong checksums cost only %d bytes more", extra)
		}
	})
}
