package archive

import (
	"fmt"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
	"github.com/pgcinch/pgcinch/internal/testutil/s3test"
)

// BenchmarkFolder gives pgcinch and pgBackRest one worker for each core.
func BenchmarkFolder(b *testing.B) {
	pgtest.Need(b, "pgbackrest")
	data, program, workers := newDataDir(b, corpusSegments), pgcinch(b), strconv.Itoa(runtime.NumCPU())
	results := map[string][]float64{}
	note := func(name string, value float64) { results[name] = append(results[name], value) }
	for round := range *rounds {
		archive := b.TempDir()
		flags := []string{"--archive", archive, "--threads", workers, "--cache-dir", b.TempDir()}
		note("push-s", data.drain(slices.Concat([]string{program, "wal", "push"}, flags)...))
		note("fetch-s", data.restore(slices.Concat([]string{program, "wal", "fetch"}, flags)...))
		if round == 0 {
			data.check(slices.Concat([]string{program, "wal", "fetch"}, flags)...)
		}
		note("stored-MB", bytesUnder(b, archive)/1e6)

		home := b.TempDir()
		pgtest.Must(b, os.WriteFile(home+"/conf", fmt.Appendf(nil,
			"[global]\nrepo1-path=%[1]s/repo\nspool-path=%[1]s/spool\nlock-path=%[1]s/lock\nlog-path=%[1]s\nlog-level-file=off\n"+
				"compress-type=zst\narchive-async=y\narchive-get-queue-max=1GiB\nprocess-max=%[2]s\n[main]\npg1-path=%[3]s\n", home, workers, data.path), 0o600))
		peer := func(args ...string) []string {
			return slices.Concat([]string{"pgbackrest", "--config", home + "/conf", "--stanza", "main"}, args)
		}
		run(b, data.path, peer("--no-online", "stanza-create")...)
		note("peer-push-s", data.drain(peer("archive-push")...))
		note("peer-fetch-s", data.restore(peer("archive-get")...))
		note("peer-stored-MB", bytesUnder(b, home+"/repo/archive")/1e6)
	}
	b.Log(results)
	for _, what := range []string{"push-s", "fetch-s", "stored-MB"} {
		b.ReportMetric(median(results[what]), what)
		b.ReportMetric(median(results["peer-"+what]), "peer-"+what)
	}
}

// BenchmarkSlowS3 adds 50 ms to every request.
func BenchmarkSlowS3(b *testing.B) {
	proxy := s3test.Start(b).NewProxy()
	defer proxy.Close()
	s3test.UseEndpoint(b, proxy.URL)
	proxy.Set(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		time.Sleep(50 * time.Millisecond)
		server.ServeHTTP(w, r)
	})
	data, program := newDataDir(b, 51), pgcinch(b)
	first := data.segments[0]
	data.segments = data.segments[1:]
	for name, flags := range map[string][2][]string{"serial": {{"--parallel=1"}, {"--prefetch=0"}}, "default": {}} {
		var pushes, fetches []float64
		for round := range *rounds {
			where := []string{"--archive", fmt.Sprintf("s3://%s/%s-%d", s3test.Bucket, name, round), "--cache-dir", b.TempDir()}
			run(b, data.path, slices.Concat([]string{program, "wal", "push", "pg_wal/" + first}, where)...) // makes it an archive
			pushes = append(pushes, data.drain(slices.Concat([]string{program, "wal", "push"}, where, flags[0])...))
			fetches = append(fetches, data.restore(slices.Concat([]string{program, "wal", "fetch"}, where, flags[1])...))
		}
		b.Log(name, pushes, fetches)
		b.ReportMetric(median(pushes), name+"-push-s")
		b.ReportMetric(median(fetches), name+"-fetch-s")
	}
}
