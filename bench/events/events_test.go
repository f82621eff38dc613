// Package events measures `pgcinch events` beside fetching the same WAL and reading it with pg_waldump.
//
//	go -C bench test ./events -bench . -benchtime 1x
package events

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

var (
	program = flag.String("pgcinch", "../../bin/pgcinch", "the program to measure")
	rounds  = flag.Int("rounds", 8, "how often the workload runs; each round makes about 100 MB of WAL")
)

// BenchmarkScan has many small transactions, a large one and a drop in each round.
// The scan of the first quarter shows whether memory grows with the WAL.
func BenchmarkScan(b *testing.B) {
	pgtest.Need(b, "time")
	s, dir := pgtest.Init(b, pgtest.Options{}), pgtest.TempDir(b)
	pgtest.Must(b, os.WriteFile(dir+"/pgcinch", pgtest.ReadFile(b, *program), 0o755))
	pgcinch := dir + "/pgcinch --archive " + pgtest.TempDir(b)
	s.Configure("max_wal_size = 20GB", "archive_mode = on", "archive_command = '"+pgcinch+" wal push %p'")
	s.Start()

	// run returns a script's output, and reports its cost unless name is empty.
	run := func(name, script string) string {
		cmd := pgtest.Command("time", "--format=%e %U %S %M", "--output=cost", "sh", "-ec", script)
		cmd.Dir, cmd.Stderr = dir, os.Stderr
		out, err := cmd.Output()
		pgtest.Must(b, err)
		var wall, user, system, peakKiB float64
		_, err = fmt.Sscan(string(pgtest.ReadFile(b, dir+"/cost")), &wall, &user, &system, &peakKiB)
		if pgtest.Must(b, err); name != "" {
			b.ReportMetric(wall, name+"-s")
			b.ReportMetric(user+system, name+"-CPU-s")
			b.ReportMetric(peakKiB*1024/1e6, name+"-MB")
		}
		return string(out)
	}

	s.Run("pgbench", "--initialize", "--scale=3")
	run("", pgcinch+" backup --fast -d '"+s.ConnInfo()+"'")
	since, from, quarter := s.SQL("SELECT now()"), s.SQL("SELECT pg_current_wal_insert_lsn()"), ""
	for round := range *rounds {
		s.Run("pgbench", "--no-vacuum", "--transactions=5000", "--protocol=prepared")
		s.SQL("UPDATE pgbench_accounts SET abalance = abalance + 1", "VACUUM", "CREATE TABLE lost ()", "DROP TABLE lost", "CHECKPOINT")
		if round == (*rounds-1)/4 {
			quarter = s.SQL("SELECT now()")
		}
	}
	var megabytes float64
	_, err := fmt.Sscan(s.SQL("SELECT (pg_current_wal_insert_lsn() - '"+from+"') / 1e6"), &megabytes)
	pgtest.Must(b, err)
	b.ReportMetric(megabytes, "WAL-MB")
	segments := strings.Fields(s.SQL("SELECT pg_walfile_name('" + from + "'::pg_lsn + i * 16777216::numeric) " +
		"FROM generate_series(0, floor((pg_switch_wal() - 1 - '" + from + "') / 16777216)::int) i"))
	s.Stop()

	events := fmt.Sprintf("%s events --json --since '%s'", pgcinch, since)
	if drops := strings.Count(run("events", events), `"kind": "drop"`); drops != *rounds {
		b.Errorf("events lists %d drops", drops)
	}
	run("quarter", events+" --until '"+quarter+"'")

	// pg_waldump is given its best case: it prints only the commits, and so counts no rows.
	dump := fmt.Sprintf("mkdir wal; for s in %s; do %s wal fetch --prefetch 0 $s wal/$s; done; %s --rmgr=Transaction wal/%s wal/%s | grep -c rels:",
		strings.Join(segments, " "), pgcinch, filepath.Dir(s.Command("psql").Path)+"/pg_waldump", segments[0], segments[len(segments)-1])
	if drops := strings.TrimSpace(run("waldump", dump)); drops != fmt.Sprint(*rounds) {
		b.Errorf("pg_waldump shows %s drops", drops)
	}
}
