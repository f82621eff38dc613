package link

import (
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// BenchmarkMemory gives what each end's resident memory grows by, for each connection.
func BenchmarkMemory(b *testing.B) {
	r := newRig(b, "max_connections = 1100")
	r.loadMixed(b)
	for _, load := range []struct {
		name        string
		connections int
		sql         string
		pause       time.Duration
		field       string
	}{
		{"idle", 1000, "select 1", 0, "VmRSS"},
		{"idle-after-bulk", 1000, "table mixed limit 400", 14 * time.Second, "VmRSS"},
		{"busy-bulk", 32, "table mixed limit 50000", 0, "VmHWM"},
		{"busy-pages", 32, "prepare page as table mixed limit 50;" + strings.Repeat("execute page;", 500), 0, "VmHWM"},
		{"500-MB-value", 1, "select repeat(left(string_agg(note, ''), 5000000), 100) from mixed", 0, "VmHWM"},
	} {
		measure(b, load.name, func(b *testing.B) {
			near, far := r.pair(b, "auto", true, nil)
			before := [...]float64{near.memory(b, "VmRSS"), far.memory(b, "VmRSS")}
			var clients errgroup.Group
			clients.SetLimit(32)
			for range load.connections {
				conn, err := pgconn.Connect(b.Context(), "postgres://postgres@"+address(near.port)+"?sslmode=disable")
				pgtest.Must(b, err)
				defer conn.Close(b.Context())
				clients.Go(func() error { return conn.Exec(b.Context(), load.sql).Close() })
			}
			pgtest.Must(b, clients.Wait())
			time.Sleep(load.pause)
			b.ReportMetric((near.memory(b, load.field)-before[0])/1e3/float64(load.connections), "client-KB")
			b.ReportMetric((far.memory(b, load.field)-before[1])/1e3/float64(load.connections), "server-KB")
		})
	}
}
