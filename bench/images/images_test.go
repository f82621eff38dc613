// Package images holds the classic test of page-image compression: pgbench across
// two checkpoints under each wal_compression, and the replay of its WAL. Run it in
// the bench folder, with PostgreSQL 15 or later:
//
//	go test ./images -bench . -benchtime 1x [-scale N] [-transactions N]
package images

import (
	"flag"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
	"github.com/pgcinch/pgcinch/internal/wal/analyze"
)

var (
	scale        = flag.Int("scale", 10, "pgbench's scale `factor`")
	transactions = flag.Int("transactions", 12_000, "run `N` transactions after each checkpoint")
)

const (
	clients     = 8
	checkpoints = 2
	mega        = 1e6
)

func BenchmarkPageImages(b *testing.B) {
	pgcinch := filepath.Join(pgtest.TempDir(b), "pgcinch")
	run(b, exec.Command("go", "build", "-o", pgcinch, "github.com/pgcinch/pgcinch/cmd/pgcinch"))
	predicted := map[string]int64{} // from the WAL that off wrote
	for _, setting := range []string{"off", "pglz", "lz4", "zstd"} {
		b.Run(setting, func(b *testing.B) {
			s := pgtest.Start(b, pgtest.Options{Config: []string{
				"wal_compression = " + setting, "fsync = on", "shared_buffers = 512MB",
				"checkpoint_timeout = 1h", "max_wal_size = 20GB", "wal_keep_size = 20GB",
			}})
			s.Run("pgbench", "-i", "-q", "-s", strconv.Itoa(*scale))
			initialised := switchWAL(s)
			plain, packed := s.BaseBackup(), s.BaseBackup()
			copied := switchWAL(s)
			load(b, s)
			last := switchWAL(s)
			s.Stop()

			if setting == "off" {
				report, err := analyze.Run(b.Context(), segments(s, copied, last), analyze.Config{})
				pgtest.Must(b, err)
				for _, p := range report.WALCompression {
					predicted[p.Name] = p.Bytes
				}
			}
			if bytes, known := predicted[setting]; known {
				b.ReportMetric(float64(bytes)/mega, "predicted-MB")
			}
			push(b, pgcinch, "zstd", segments(s, initialised, last))
			archive := push(b, pgcinch, "cinch", segments(s, initialised, last))
			b.ReportMetric(replay(b, plain, "cp "+s.DataDir+"/pg_wal/%f %p"), "replay-s")
			b.ReportMetric(replay(b, packed, pgcinch+" wal fetch --archive "+archive+" %f %p"), "cinch-replay-s")
			b.ReportMetric(0, "ns/op")
		})
	}
}

func run(b *testing.B, cmd *exec.Cmd) {
	if out, err := cmd.CombinedOutput(); err != nil {
		b.Fatalf("%v: %v: %s", cmd, err, out)
	}
}

// number returns what a pattern's group finds in text.
func number(b *testing.B, pattern, text string) float64 {
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		b.Fatalf("%s is not in:\n%s", pattern, text)
	}
	n, err := strconv.ParseFloat(match[1], 64)
	pgtest.Must(b, err)
	return n
}

func switchWAL(s *pgtest.Server) (closed string) {
	return s.SQL("SELECT pg_walfile_name(pg_switch_wal() - 1)")
}

func segments(s *pgtest.Server, after, last string) []string {
	all, _ := filepath.Glob(filepath.Join(s.DataDir, "pg_wal", "????????????????????????"))
	return slices.DeleteFunc(all, func(path string) bool { return filepath.Base(path) <= after || filepath.Base(path) > last })
}

func load(b *testing.B, s *pgtest.Server) {
	from := s.SQL("SELECT pg_current_wal_insert_lsn()")
	var secondsEach float64
	for seed := range checkpoints {
		s.SQL("CHECKPOINT")
		out := s.Run("pgbench", "-n", "-M", "prepared", "-j", "2", "-c", strconv.Itoa(clients),
			"-t", strconv.Itoa(*transactions/clients), fmt.Sprint("--random-seed=", seed+1))
		secondsEach += 1 / number(b, `tps = ([\d.]+)`, out) / checkpoints
	}
	b.ReportMetric(1/secondsEach, "tps")
	b.ReportMetric(number(b, `(\d+)`, s.SQL("SELECT pg_current_wal_insert_lsn() - '"+from+"'"))/mega, "WAL-MB")
}

func push(b *testing.B, pgcinch, codec string, paths []string) (archive string) {
	archive = pgtest.TempDir(b)
	for _, path := range paths {
		run(b, pgtest.Command(pgcinch, "wal", "push", "--codec", codec, "--archive", archive, path))
	}
	size := 0
	for _, name := range pgtest.Files(b, archive) {
		size += len(pgtest.ReadFile(b, filepath.Join(archive, name)))
	}
	b.ReportMetric(float64(size)/mega, codec+"-MB")
	return archive
}

// replay recovers a backup, and returns the seconds that the server spent on redo, fetching included.
func replay(b *testing.B, backup *pgtest.Server, restoreCommand string) float64 {
	backup.Configure("restore_command = '" + restoreCommand + "'")
	pgtest.WriteFile(b, filepath.Join(backup.DataDir, "recovery.signal"), nil)
	backup.Start()
	backup.WaitUntil("SELECT NOT pg_is_in_recovery()")
	if got, want := backup.SQL("SELECT count(*) FROM pgbench_history"), strconv.Itoa(*transactions/clients*clients*checkpoints); got != want {
		b.Fatalf("%s of %s transactions were recovered", got, want)
	}
	backup.Crash()
	return number(b, `redo done.*elapsed: ([\d.]+) s`, backup.Log())
}
