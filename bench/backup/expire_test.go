package backup

import (
	"flag"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

var (
	days      = flag.Int("days", 60, "how many backups BenchmarkExpire takes")
	keepOneIn = flag.Int("keep-one-in", 1, "BenchmarkExpire keeps one row in so many of its workload")
)

// BenchmarkExpire takes a backup after each change to 2% of the rows, and each time expires to a window of seven.
// What is live is what a new archive takes for the backups of the last window alone. No figure includes WAL.
func BenchmarkExpire(b *testing.B) {
	const window = 7
	r, w := newRig(b, ""), workload{name: "apt"}
	r.load(w)
	r.SQL(fmt.Sprintf("DELETE FROM package WHERE id > (SELECT max(id) FROM package) / %d", *keepOneIn), fmt.Sprintf("DELETE FROM dependency WHERE id > (SELECT max(id) FROM dependency) / %d", *keepOneIn), "VACUUM FULL package, dependency")
	aged, fresh := r.archive, pgtest.TempDir(b)
	var ended []time.Time
	var added, worst float64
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
		worst = max(worst, bytesUnder(b, aged+"/backups"))
	}
	kept, _ := filepath.Glob(aged + "/backups/*.json")
	size, live := bytesUnder(b, aged+"/backups"), bytesUnder(b, fresh+"/backups")
	r.backup("-D", r.DataDir)
	unchanged := bytesUnder(b, aged+"/backups") - size
	r.restore()
	b.Logf("%d backups take %.0f bytes, and at most took %.0f; in a new archive %.0f; all that were taken added %.0f; one with no change adds %.0f", len(kept), size, worst, live, added, unchanged)
	b.ReportMetric(size/live, "times-live")
}
