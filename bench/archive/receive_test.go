package archive

import (
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// BenchmarkSynchronous runs pgbench with each receiver in turn as the synchronous standby, on one machine and disk.
func BenchmarkSynchronous(b *testing.B) {
	server := pgtest.Start(b, pgtest.Options{Config: []string{"fsync = on", "shared_buffers = 512MB", "max_wal_size = 20GB", "checkpoint_timeout = 1h"}})
	server.Run("pgbench", "--initialize", "--scale=10")
	server.SQL("CHECKPOINT", "UPDATE pgbench_accounts SET abalance = 1", "VACUUM") // so that no run pays for the page images
	server.SQL("ALTER SYSTEM SET synchronous_standby_names = '*'", "SELECT pg_reload_conf()")
	program := pgcinch(b)
	receivers := [2]func(dir string) *exec.Cmd{
		func(dir string) *exec.Cmd {
			return pgtest.Command(program, "wal", "receive", "--synchronous", "--archive", dir, "-d", server.ConnInfo())
		},
		func(dir string) *exec.Cmd {
			return server.Command("pg_receivewal", "--synchronous", "--directory", dir)
		},
	}
	for _, clients := range []string{"1", "8"} {
		var rates [2][]float64
		var ratios []float64
		for round := range *rounds {
			for turn := range 2 {
				who := (round + turn) % 2
				rates[who] = append(rates[who], rateWith(b, server, receivers[who](pgtest.TempDir(b)), clients))
			}
			ratios = append(ratios, rates[0][round]/rates[1][round])
		}
		b.Logf("%s clients: %.0f beside %.0f", clients, rates[0], rates[1])
		b.ReportMetric(median(rates[0]), clients+"-clients-tps")
		b.ReportMetric(median(rates[1]), clients+"-clients-peer-tps")
		b.ReportMetric(median(ratios), clients+"-clients-ratio")
	}
}

func rateWith(b *testing.B, server *pgtest.Server, receiver *exec.Cmd, clients string) float64 {
	pgtest.Must(b, receiver.Start())
	server.WaitUntil("SELECT count(*) = 1 FROM pg_stat_replication WHERE sync_state = 'sync' AND flush_lsn = pg_current_wal_flush_lsn()")
	report := server.Run("pgbench", "--no-vacuum", "--time=5", "--client="+clients)
	pgtest.Must(b, receiver.Process.Signal(os.Interrupt))
	pgtest.Must(b, receiver.Wait())
	server.WaitUntil("SELECT count(*) = 0 FROM pg_stat_replication")
	rate, err := strconv.ParseFloat(regexp.MustCompile(`tps = (\S+)`).FindStringSubmatch(report)[1], 64)
	pgtest.Must(b, err)
	return rate
}
