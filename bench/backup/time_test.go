package backup

import (
	"encoding/binary"
	"flag"
	"fmt"
	"net/http"
	"testing"
	"time"

	pgpage "github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
	"github.com/pgcinch/pgcinch/internal/testutil/s3test"
)

var furtherBackups = flag.Int("further", 30, "how many backups follow the first before the restore is timed again")

// BenchmarkTime gives both tools every core. The real data is loaded into several databases, to make about 1 GB.
func BenchmarkTime(b *testing.B) {
	for _, w := range []workload{{"pgbench", *scale}, {name: "apt"}} {
		b.Run(w.name, func(b *testing.B) {
			r, times := newRig(b, ""), results{}
			r.load(w)
			for i := 0; w.scale == 0 && r.SQL("SELECT sum(pg_database_size(oid)) < 1e9 FROM pg_database") == "t"; i++ {
				// Each copy's pages get positions of their own in the WAL, so that no two files are equal.
				r.SQL(`\connect template1`, fmt.Sprintf("CREATE DATABASE copy%d TEMPLATE postgres STRATEGY wal_log", i))
			}
			for range *rounds {
				r.forget(r.archive)
				times.add("stream", r.backup())
				r.forget(r.archive)
				times.add("backup", r.backup("-D", r.DataDir))
				first := bytesUnder(b, r.archive+"/backups")
				times.add("unchanged", r.backup("-D", r.DataDir))
				times["first-B"] = append(times["first-B"], first)
				times["unchanged-B"] = append(times["unchanged-B"], bytesUnder(b, r.archive+"/backups")-first)
				times.add("peer-backup", r.peerBackup("full"))
				r.backup("-D", r.DataDir) // whose WAL is not cut off by the peer's turn
				times.add("restore", r.restore())
				times.add("peer-restore", r.peerRestore())
			}
			times.report(b)
		})
	}
}

// BenchmarkLongChains changes 2% of the rows before each further backup. Then it restores the first backup and the last by turns.
func BenchmarkLongChains(b *testing.B) {
	for _, w := range []workload{{"pgbench", *scale}, {name: "apt"}} {
		b.Run(w.name, func(b *testing.B) {
			r, times := newRig(b, ""), results{}
			r.load(w)
			r.backup("-D", r.DataDir)
			whole, first := bytesUnder(b, r.archive+"/backups"), pgtest.TempDir(b)
			pgtest.Must(b, pgtest.Command("cp", "-a", r.archive+"/.", first).Run())
			for range *furtherBackups {
				r.churn(w, 0.02)
				r.SQL("VACUUM")
				times.add("further", r.backup("-D", r.DataDir))
				times.add("restore-each", r.restore())
			}
			b.ReportMetric((bytesUnder(b, r.archive+"/backups")-whole)/whole/float64(*furtherBackups), "share-of-first")
			for last := r.archive; len(times["restore-last-s"]) < *rounds; {
				r.archive = first
				times.add("restore-first", r.restore())
				r.archive = last
				times.add("restore-last", r.restore())
			}
			times.report(b)
		})
	}
}

// BenchmarkSlowStore adds 50 ms to every request to an S3 server, and compares that with the same server and no delay.
func BenchmarkSlowStore(b *testing.B) {
	proxy := s3test.Start(b).NewProxy()
	defer proxy.Close()
	s3test.UseEndpoint(b, proxy.URL)
	r, times, w := newRig(b, "s3://"+s3test.Bucket), results{}, workload{"pgbench", *scale}
	r.load(w)
	for round := range *rounds {
		for _, delay := range []time.Duration{0, 50 * time.Millisecond} {
			proxy.Set(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
				time.Sleep(delay)
				server.ServeHTTP(w, r)
			})
			r.archive = fmt.Sprintf("s3://%s/%d-%s", s3test.Bucket, round, delay)
			r.archiveWith(r.pgcinch("wal", "push", "%p")...) // the next call's switch makes it an archive
			times.add("backup-"+delay.String(), r.backup("-D", r.DataDir))
			times.add("restore-"+delay.String(), r.restore())
			r.churn(w, 0.002)
			times.add("further-"+delay.String(), r.backup("-D", r.DataDir))
		}
	}
	times.report(b)
}

// BenchmarkManyFiles has 100,000 files of one page, under the names of relations.
func BenchmarkManyFiles(b *testing.B) {
	r, times := newRig(b, ""), results{}
	r.SQL("CREATE TABLE t AS SELECT n, md5(n::text) FROM generate_series(1, 20) n")
	r.SQL("CHECKPOINT")
	page, dir := pgtest.ReadFile(b, r.DataDir+"/"+r.SQL("SELECT pg_relation_filepath('t')")), r.DataDir+"/base/1/"
	for i := range 100_000 {
		binary.LittleEndian.PutUint32(page[4000:], uint32(i)) // in its free space
		binary.LittleEndian.PutUint16(page[8:], pgpage.Checksum(page, 0))
		pgtest.WriteFile(b, fmt.Sprint(dir, 1_000_000+i), page)
	}
	times.add("backup", r.backup("-D", r.DataDir))
	times.add("peer-backup", r.peerBackup("full"))
	times.add("stream-unchanged", r.backup())
	times.add("restore", r.restore())
	times.add("peer-restore", r.peerRestore())
	times.report(b)
}
