package backup

import (
	"bytes"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// BenchmarkSize takes a first backup, one with no change, and one after 2% of the rows have changed. No figure includes WAL.
func BenchmarkSize(b *testing.B) {
	pgtest.Need(b, "zstd")
	for _, w := range []workload{{name: "apt"}, {name: "docs-lz4"}, {name: "docs-pglz"}, {"pgbench", *scale}} {
		b.Run(w.name, func(b *testing.B) {
			r := newRig(b, "")
			r.load(w)
			pages, ours, theirs := map[pageKey]uint64{}, 0.0, 0.0
			for _, step := range []string{"first", "unchanged", "changed"} {
				if step == "changed" {
					r.churn(w, 0.02)
				}
				r.backup("-D", r.DataDir)
				r.peerBackup(map[bool]string{true: "full", false: "incr"}[step == "first"])
				all, zstd := r.zstdOfNewPages(pages)
				nowOurs, nowTheirs := bytesUnder(b, r.archive+"/backups"), bytesUnder(b, r.dir+"/repo/backup")
				b.Logf("%-9s of %.0f bytes: %.0f; zstd -3 of the new pages %.0f; pgBackRest %.0f", step, all, nowOurs-ours, zstd, nowTheirs-theirs)
				b.ReportMetric(zstd/(nowOurs-ours), step+"-gain")
				ours, theirs = nowOurs, nowTheirs
			}
		})
	}
}

type pageKey struct {
	file   string
	number int
}

// zstdOfNewPages returns the cluster's size, and what zstd -3 makes of the pages that differ from those seen, as one stream.
func (r *rig) zstdOfNewPages(seen map[pageKey]uint64) (all, compressed float64) {
	cmd := exec.Command("sh", "-c", "zstd -3 | wc -c")
	in, err := cmd.StdinPipe()
	pgtest.Must(r.b, err)
	var out bytes.Buffer
	cmd.Stdout = &out
	pgtest.Must(r.b, cmd.Start())
	for _, name := range pgtest.Files(r.b, r.DataDir) {
		if strings.HasPrefix(name, "pg_wal/") || strings.HasPrefix(name, "pg_subtrans/") || strings.Contains(name, "pg_stat_tmp/") || strings.HasSuffix(name, "pg_internal.init") {
			continue // which no backup holds
		}
		key := pageKey{file: name}
		for page := range slices.Chunk(pgtest.ReadFile(r.b, r.DataDir+"/"+name), 8192) {
			if hash := xxhash.Sum64(page); seen[key] != hash {
				seen[key] = hash
				_, err := in.Write(page)
				pgtest.Must(r.b, err)
			}
			all, key.number = all+float64(len(page)), key.number+1
		}
	}
	pgtest.Must(r.b, errors.Join(in.Close(), cmd.Wait()))
	_, err = fmt.Fscan(&out, &compressed)
	pgtest.Must(r.b, err)
	return all, compressed
}
