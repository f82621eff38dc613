package backup

import (
	"flag"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/backup"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/storage/location"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

var (
	days      = flag.Int("days", 60, "how many backups BenchmarkExpire takes")
	keepOneIn = flag.Int("keep-one-in", 1, "BenchmarkExpire keeps one row in so many of its workload")
)

// BenchmarkExpire takes a backup after each change to 2% of the rows, and each time expires to a window of seven.
// It compares the archive with the pieces that its backups read, and with a new archive that has only those backups.
// No figure includes WAL.
func BenchmarkExpire(b *testing.B) {
	const window = 7
	r, w := newRig(b, ""), workload{name: "apt"}
	r.load(w)
	r.SQL(fmt.Sprintf("DELETE FROM package WHERE id > (SELECT max(id) FROM package) / %d", *keepOneIn), fmt.Sprintf("DELETE FROM dependency WHERE id > (SELECT max(id) FROM dependency) / %d", *keepOneIn), "VACUUM FULL package, dependency")
	aged, fresh := r.archive, pgtest.TempDir(b)
	var ended []time.Time
	var added, worst, sum float64
	for day := 1; day <= *days; day++ {
		r.churn(w, 0.02)
		r.SQL("VACUUM")
		if day >= *days-window {
			r.archive = fresh
			r.backup("-D", r.DataDir)
		}
		r.archive = aged
		before := bytesUnder(b, aged+"/backups")
		r.backup("-D", r.DataDir)
		added += bytesUnder(b, aged+"/backups") - before
		if ended = append(ended, time.Now()); day > window {
			r.run(r.pgcinch("expire", "--window", time.Since(ended[day-1-window]).String())...)
		}
		ratio := bytesUnder(b, aged+"/backups") / liveBytes(b, aged)
		worst, sum = max(worst, ratio), sum+ratio
	}
	kept, _ := filepath.Glob(aged + "/backups/*.json")
	size, live, anew := bytesUnder(b, aged+"/backups"), liveBytes(b, aged), bytesUnder(b, fresh+"/backups")
	r.backup("-D", r.DataDir)
	unchanged := bytesUnder(b, aged+"/backups") - size
	r.restore()
	b.Logf("%d backups take %.0f bytes, of which %.0f are live, and in a new archive %.0f; all that were taken added %.0f; one with no change adds %.0f",
		len(kept), size, live, anew, added, unchanged)
	b.ReportMetric(size/live, "times-live")
	b.ReportMetric(sum/float64(*days), "mean-times-live")
	b.ReportMetric(worst, "worst-times-live")
	b.ReportMetric(size/anew, "times-new")
}

// pieces is a backup.Destination that only notes where the chunks are.
type pieces struct{ sync.Map }

func (*pieces) Write(backup.Extent, []byte) error { return nil }

func (p *pieces) Has(e backup.Extent, _ []byte) bool {
	for _, link := range e.Chunk.Links {
		p.Store(link.Ref, nil)
	}
	return true
}

// liveBytes counts each piece of a chunk once. Manifests and summaries count as dead.
func liveBytes(b *testing.B, dir string) (total float64) {
	store, err := location.Open(b.Context(), dir, location.Options{Disk: durable.NewDisk(durable.OS{})})
	pgtest.Must(b, err)
	backups := backup.New(archive.New(store, archive.Config{Log: slog.Default()}))
	listed, _, err := backups.List(b.Context())
	pgtest.Must(b, err)
	var live pieces
	for _, l := range listed {
		opened, err := backups.Open(b.Context(), l.Summary)
		pgtest.Must(b, err)
		files, err := opened.Files(b.Context())
		pgtest.Must(b, err)
		pgtest.Must(b, opened.Read(b.Context(), files, &live))
	}
	for ref := range live.Range {
		total += float64(ref.(manifest.Ref).Length)
	}
	return total
}
