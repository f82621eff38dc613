package analyze

import (
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func runScript(t *testing.T, s *pgtest.Server, database, script string) {
	t.Helper()
	psql := s.Command("psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-d", database)
	file, err := os.Open(filepath.Join("testdata", script))
	pgtest.Must(t, err)
	defer file.Close()
	psql.Stdin = file
	if out, err := psql.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}

func startServer(t *testing.T, major int) *pgtest.Server {
	s := pgtest.Start(t, pgtest.Options{Major: major, SegmentMiB: 1, Config: []string{"wal_keep_size = 1GB", "max_wal_size = 1GB", "checkpoint_timeout = 1h"}})
	runScript(t, s, "template1", "setup.sql")
	return s
}

// record runs the workload on a new copy of the tables, after a checkpoint. It returns the
// segments and, as the server counts them, their bytes.
func record(t *testing.T, s *pgtest.Server, setting string, more ...string) (segments []string, written float64) {
	database := "with_" + setting
	s.SQL("CREATE DATABASE "+database, fmt.Sprintf("ALTER DATABASE %s SET wal_compression = %s", database, setting), "CHECKPOINT")
	before := s.SQL("SELECT pg_walfile_name(pg_switch_wal())")
	from := s.SQL("SELECT pg_current_wal_insert_lsn()")
	runScript(t, s, database, "workload.sql")
	written, err := strconv.ParseFloat(s.SQL(append(more, "SELECT pg_current_wal_insert_lsn() - '"+from+"'")...), 64)
	pgtest.Must(t, err)
	last := s.SQL("SELECT pg_walfile_name(pg_switch_wal())")
	all, _ := filepath.Glob(filepath.Join(s.DataDir, "pg_wal", "0*"))
	return slices.DeleteFunc(all, func(path string) bool { return filepath.Base(path) <= before || filepath.Base(path) > last }), written
}

func TestPredictionsMatchTheServer(t *testing.T) {
	s := startServer(t, pgtest.Newest(t))
	settings := []string{"off", "pglz", "lz4", "zstd"}
	if s.Major < firstWithLZ4 {
		pgtest.Missing(t, "PostgreSQL 15 or later")
	}
	segments, written := map[string][]string{}, map[string]float64{}
	for _, setting := range settings {
		segments[setting], written[setting] = record(t, s, setting)
	}
	for _, input := range settings {
		r := mustRun(t, Config{}, segments[input]...)
		if !slices.Equal(r.Input.WrittenWith, []string{input}) {
			t.Errorf("%s is taken for %v", input, r.Input.WrittenWith)
		}
		for _, predicted := range r.WALCompression {
			off := float64(predicted.Bytes)/written[predicted.Name] - 1
			t.Logf("from %s, %s is predicted at %d bytes: %+.2f%%", input, predicted.Name, predicted.Bytes, 100*off)
			if math.Abs(off) > 0.03 {
				t.Errorf("but the server wrote %.0f", written[predicted.Name])
			}
		}
	}
}

func TestTotalsEqualThoseOfWaldump(t *testing.T) {
	line := regexp.MustCompile(`(?m)^(\S+) +(\d+)(?: \(.*?\))? +(\d+) [(\[].*?[)\]] +(\d+) [(\[].*?[)\]] +(\d+) `)
	pgtest.ForEachMajor(t, func(t *testing.T, major int) {
		s := startServer(t, major)
		// One record covers a whole segment.
		segments, _ := record(t, s, "on", "DO $$BEGIN PERFORM pg_logical_emit_message(false, 'p', repeat('long', 600000)); END$$", "CHECKPOINT")
		for _, some := range [][]string{segments, segments[1:]} {
			want := map[string]string{}
			dump := s.Run("pg_waldump", "--stats=record", some[0], some[len(some)-1])
			for _, match := range line.FindAllStringSubmatch(dump, -1) {
				if match[2] != "0" {
					want[match[1]] = fmt.Sprint(match[2:])
				}
			}
			r, got := mustRun(t, Config{}, some...), map[string]string{}
			for _, s := range append(r.Types, TypeStats{"Total", r.Total}) {
				got[s.Name] = fmt.Sprint([]int64{s.Records, s.RecordBytes, s.ImageBytes, s.CombinedBytes})
			}
			if !maps.Equal(got, want) || len(got) < 20 || r.Input.Major != major || len(r.Warnings) > 0 {
				t.Errorf("got  %v\nwant %v\nand %+v, %q", got, want, r.Input, r.Warnings)
			}
		}
	})
}

// A server recycles and overwrites the segments while they are read.
func TestLiveServer(t *testing.T) {
	s := pgtest.Start(t, pgtest.Options{SegmentMiB: 1, Config: []string{"min_wal_size = 8MB", "max_wal_size = 8MB"}})
	const churn = "INSERT INTO t SELECT i FROM generate_series(1, 40000) i"
	s.SQL("CREATE TABLE t (i int)", churn, churn, churn, "CHECKPOINT")
	psql := s.Command("psql", "-Xq", "-c", churn, "-c", "CHECKPOINT", "-c", churn, "-c", "CHECKPOINT", "-c", churn)
	config := Config{Progress: func(done, _ int64) {
		if done == 0 {
			pgtest.Must(t, psql.Start())
		}
	}}
	// Everything that was listed may be gone.
	if _, err := Run(t.Context(), []string{s.DataDir}, config); err != nil && !regexp.MustCompile("found no WAL.*\n.*went away").MatchString(err.Error()) {
		t.Error(err)
	}
	pgtest.Must(t, psql.Wait())

	s.SQL("CHECKPOINT")
	s.Stop()
	r := mustRun(t, Config{}, s.DataDir)
	checkpoint := regexp.MustCompile(`Latest checkpoint location: +(\S+)`).FindStringSubmatch(s.Run("pg_controldata", s.DataDir))[1]
	if r.Input.LastLSN != checkpoint || r.Input.SegmentsIgnored == 0 || r.Input.WALBytes > int64(r.Input.Segments)<<20 || len(r.Warnings) > 0 {
		t.Errorf("the log ends at %s; got %+v, %q", checkpoint, r.Input, r.Warnings)
	}
}

func TestPgBackRestRepositoryIsReadInPlace(t *testing.T) {
	pgtest.Need(t, "pgbackrest")
	// An older pgBackRest refuses the newer servers.
	s, dir := pgtest.Init(t, pgtest.Options{Major: pgtest.Majors(t)[0], SegmentMiB: 1}), pgtest.TempDir(t)
	config, repository := dir+"/pgbackrest.conf", dir+"/repository"
	pgtest.WriteFile(t, config, fmt.Appendf(nil, "[global]\nrepo1-path=%s\nlock-path=%s\nlog-level-file=off\n[main]\npg1-path=%s\n", repository, dir, s.DataDir))
	pgbackrest := "pgbackrest --config=" + config + " --stanza=main "
	if out, err := pgtest.Command("sh", "-c", pgbackrest+"--no-online stanza-create").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	s.Configure("wal_keep_size = 1GB", "archive_mode = on", "archive_command = '"+pgbackrest+"archive-push %p'")
	s.Start()
	s.SQL("CREATE TABLE t AS SELECT generate_series(1, 30000)")
	s.Stop()

	stored, _ := filepath.Glob(repository + "/archive/main/*/0*/0*-*.gz")
	var originals []string
	for _, path := range stored {
		originals = append(originals, filepath.Join(s.DataDir, "pg_wal", filepath.Base(path)[:24]))
	}
	want := mustRun(t, Config{}, originals...)
	for warnings, path := range []string{filepath.Dir(filepath.Dir(stored[0])), repository} {
		got := mustRun(t, Config{}, path)
		if got.Total != want.Total || got.Total.Records < 30000 || got.Input.SegmentsRead != len(stored) || len(got.Warnings) != warnings {
			t.Errorf("%s: got %+v and %q, want %+v", path, got.Total, got.Warnings, want.Total)
		}
	}
}
