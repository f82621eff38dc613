package backup

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
	"github.com/pgcinch/pgcinch/internal/testutil/s3test"
)

var extractRows = flag.Int("extract-rows", 13_000_000, "the rows for BenchmarkExtract; the default makes about 2 GB")

// BenchmarkExtract gets back a dropped table that is 1% of the cluster, by extract and by a full restore and pg_dump.
// Rows like those of a fresh pgbench are stored in less room than the catalogs, which every extraction reads.
func BenchmarkExtract(b *testing.B) {
	b.Run("random", func(b *testing.B) { measureExtract(b, "(random() * 1e6)::int") })
	b.Run("pgbench", func(b *testing.B) { measureExtract(b, "0") })
}

func measureExtract(b *testing.B, balance string) {
	r, measures := newRig(b, ""), results{}
	for table, rows := range map[string]int{"kept": *extractRows, "lost": *extractRows / 99} {
		r.SQL(fmt.Sprintf("CREATE TABLE %s AS SELECT id, %s balance, ''::char(88) filler FROM generate_series(1, %d) id", table, balance, rows),
			"ALTER TABLE "+table+" ADD PRIMARY KEY (id)")
	}
	b.Log(r.SQL("SELECT pg_total_relation_size('lost') || ' bytes of ' || sum(pg_database_size(oid)) FROM pg_database"))
	r.backup("-D", r.DataDir)
	r.SQL("UPDATE kept SET balance = 0 WHERE id IN (SELECT generate_series(1, 1000) * 10000)", "UPDATE lost SET balance = 0 WHERE id % 100 = 0")
	target := "--before-xid=" + r.SQL("BEGIN", "DROP TABLE lost", "SELECT txid_current()", "COMMIT")
	r.archiveWith("true")
	r.Stop()

	extract := func() (seconds, fetched float64) {
		command := r.pgcinch("extract", target, "--table=postgres.public.lost", "--pg-bin="+filepath.Dir(r.Command("postgres").Path), "--scratch="+r.dir, "--output="+r.dir+"/extracted")
		seconds = r.run(slices.Concat([]string{"sh", "-c", `"$@" 2>"$0"`, r.dir + "/log"}, command)...).seconds
		_, number, _ := strings.Cut(string(pgtest.ReadFile(b, r.dir+"/log")), "fetched_bytes=")
		fetched, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
		pgtest.Must(b, err)
		return seconds, fetched
	}
	stored := bytesUnder(b, r.archive+"/backups")
	for range *rounds {
		seconds, fetched := extract()
		full, dump := r.restoreAndDump(target)
		if rowsOf(string(pgtest.ReadFile(b, r.dir+"/extracted"))) != rowsOf(dump) || len(rowsOf(dump)) == 0 {
			b.Fatal("the rows differ")
		}
		for name, value := range map[string]float64{"extract-s": seconds, "full-s": full, "share-of-time": seconds / full, "share-read": fetched / stored, "stored-B": stored} {
			measures[name] = append(measures[name], value)
		}
	}

	// A distant store is read in fewer, longer ranges. Here they are counted outside the program.
	proxy := s3test.Start(b).NewProxy()
	defer proxy.Close()
	s3test.UseEndpoint(b, proxy.URL)
	r.run(r.pgcinch("copy", "--to=s3://"+s3test.Bucket)...)
	var sent atomic.Int64
	proxy.Set(func(w http.ResponseWriter, request *http.Request, server http.Handler) {
		if server.ServeHTTP(w, request); request.Method == http.MethodGet && strings.Contains(request.URL.Path, "/backups/") {
			length, _ := strconv.ParseInt(w.Header().Get("Content-Length"), 10, 64) // an error has none
			sent.Add(length)
		}
	})
	r.archive = "s3://" + s3test.Bucket
	extract()
	measures["share-read-s3"] = []float64{float64(sent.Load()) / stored}
	measures.report(b)
}

func (r *rig) restoreAndDump(target string) (seconds float64, dump string) {
	full := r.Blank()
	defer os.RemoveAll(full.DataDir)
	seconds = r.run(r.pgcinch("restore", target, "-D", full.DataDir)...).seconds
	began := time.Now()
	full.Start()
	defer full.Crash()
	full.WaitUntil("SELECT NOT pg_is_in_recovery()")
	dump = full.Run("pg_dump", "--table=lost")
	return seconds + time.Since(began).Seconds(), dump
}

func rowsOf(dump string) string {
	_, rest, _ := strings.Cut(dump, " FROM stdin;\n")
	rows, _, _ := strings.Cut(rest, "\n\\.\n")
	return rows
}
