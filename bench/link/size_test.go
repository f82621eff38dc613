package link

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// BenchmarkSize gives each kind of traffic's bytes without the link, over those
// with it: the payload alone, and all that is on the wire when the link has TLS.
func BenchmarkSize(b *testing.B) {
	r := newRig(b)
	r.loadMixed(b)
	r.Run("pgbench", "-i", "-q", "-s", "10")
	const page = ">= :n order by id limit 20;"
	for name, condition := range map[string]string{"point.sql": "= :n;", "page.sql": page, "paced.sql": page + "\n\\sleep 10 ms"} {
		pgtest.WriteFile(b, r.path(name), []byte("\\set n random(1, 299980)\nselect * from mixed where id "+condition))
	}
	r.SQL("create index on mixed (id)", "analyze mixed")
	for _, traffic := range []struct {
		name string
		args []string
	}{
		{"pgbench-i", []string{"pgbench", "-i", "-q", "-s", "10"}},
		{"pgbench-S", []string{"pgbench", "-n", "-S", "-t", "3000"}},
		{"tpcb", []string{"pgbench", "-n", "-t", "1000"}},
		{"mixed", query("table mixed")},
		{"mixed-csv", query("copy mixed to stdout csv")},
		{"mixed-binary", query("copy mixed to stdout binary")},
		{"mixed-1-row", []string{"pgbench", "-n", "-t", "2000", "-M", "prepared", "-f", r.path("point.sql")}},
		{"mixed-20-rows", []string{"pgbench", "-n", "-t", "500", "-M", "prepared", "-f", r.path("page.sql")}},
		{"mixed-20-rows-paced", []string{"pgbench", "-n", "-t", "200", "-M", "prepared", "-f", r.path("paced.sql")}},
	} {
		r.compareSizes(b, traffic.name, func(b *testing.B, port int) { run(b, r.client(port, traffic.args...)) })
	}
}

// BenchmarkShortConnections gives the bytes of TCP payload for a login with SCRAM and one query.
func BenchmarkShortConnections(b *testing.B) {
	r := newRig(b)
	r.SQL("alter role postgres password 'tiger'")
	pgtest.WriteFile(b, filepath.Join(r.DataDir, "pg_hba.conf"), []byte("local all all trust\nhost all all 127.0.0.1/32 scram-sha-256\n"))
	r.SQL("select pg_reload_conf()")
	size := func(between *network, port int) float64 {
		before, _ := between.totals()
		run(b, r.client(port, append(query("select 1"), "password=tiger sslmode=disable")...))
		after, _ := between.totals()
		return after - before
	}
	direct, between := new(network), new(network)
	near, _ := r.pair(b, "auto", true, between)
	b.ReportMetric(size(direct, direct.before(b, r.Port)), "direct-B")
	b.ReportMetric(size(between, near.port), "first-B")
	b.ReportMetric(size(between, near.port), "repeat-B")
	b.ReportMetric(0, "ns/op")
}

// BenchmarkReplicationSize has pg_receivewal catch up on the WAL of the workload orders.
func BenchmarkReplicationSize(b *testing.B) {
	r := newRig(b, "max_wal_size = 20GB", "max_replication_slots = 20")
	workload := func(function string) {
		cmd := r.Command("psql")
		cmd.Path, cmd.Args = "/bin/bash", []string{"bash", "-ec", fmt.Sprintf(
			`PATH=%s:$PATH tmp=%s; sql() { psql -Xq "$@"; }; bench() { pgbench "$@"; }; %s %s`,
			filepath.Dir(cmd.Path), r.dir, pgtest.ReadFile(b, "../workloads/orders.sh"), function)}
		run(b, cmd)
	}
	workload("setup")
	r.SQL("select pg_switch_wal()", "checkpoint", "select pg_create_physical_replication_slot('start', true)")
	workload("run")
	last := r.SQL("select pg_current_wal_lsn()")
	r.SQL("create table after_the_end ()", "checkpoint")
	slots := 0
	r.compareSizes(b, "orders", func(b *testing.B, port int) {
		slots++
		slot, folder := fmt.Sprint("copy", slots), pgtest.TempDir(b)
		r.SQL("select pg_copy_physical_replication_slot('start', '" + slot + "')")
		run(b, r.client(port, "pg_receivewal", "--no-sync", "--no-loop", "--slot", slot, "--endpos", last, "--directory", folder))
		pgtest.Must(b, os.RemoveAll(folder))
	})
}

func (r rig) compareSizes(b *testing.B, name string, traffic func(b *testing.B, port int)) {
	b.Run(name, func(b *testing.B) {
		direct := new(network)
		traffic(b, direct.before(b, r.Port))
		plainPayload, plainWire := direct.totals()
		for _, compression := range []string{"gzip", "zstd", "auto"} {
			measure(b, compression, func(b *testing.B) {
				through := func(secure bool) (payload, wire float64) {
					between := new(network)
					near, _ := r.pair(b, compression, secure, between)
					traffic(b, near.port)
					return between.totals()
				}
				payload, _ := through(false)
				_, wire := through(true)
				b.ReportMetric(plainPayload/mega, "plain-MB")
				b.ReportMetric(plainPayload/payload, "payload-ratio")
				b.ReportMetric(plainWire/wire, "wire-ratio")
			})
		}
	})
}
