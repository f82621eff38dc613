package archive

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// BenchmarkManyNames compares a small folder with a large one. The extra names are links to one file.
func BenchmarkManyNames(b *testing.B) {
	pgtest.Need(b, "time")
	data, program := newDataDir(b, 20), pgcinch(b)
	for _, names := range []int{2_000, 200_000} {
		archive := b.TempDir()
		wal := func(args ...string) []string {
			return append([]string{program, "wal", "--archive=" + archive}, args...)
		}
		run(b, data.path, wal("push", "pg_wal/"+data.segments[0])...)
		var name, original string
		for i := range names {
			name = walfile.SegmentAt(1, walfile.LSN(1000+i)<<24, 1<<24).Text
			if i%50_000 == 0 { // file systems limit the links to a file
				original = archive + "/" + name + ".cinch"
				pgtest.Must(b, os.WriteFile(original, pgtest.ReadFile(b, archive+"/"+data.segments[0]+".cinch"), 0o600))
			} else {
				pgtest.Must(b, os.Link(original, archive+"/"+name+".cinch"))
			}
		}
		pushes := dataDir{b, data.path, data.segments[1:]}
		b.ReportMetric(1000*pushes.drain(wal("push", "--parallel=1")...)/float64(len(pushes.segments)), fmt.Sprint(names, "-push-ms"))
		for _, args := range [][]string{{"list"}, {"prune", name}} {
			elapsed := seconds(func() {
				run(b, data.path, append([]string{"time", "--format=%M", "--output=peak"}, wal(args...)...)...)
			})
			kib, err := strconv.ParseFloat(strings.TrimSpace(string(pgtest.ReadFile(b, data.path+"/peak"))), 64)
			pgtest.Must(b, err)
			b.ReportMetric(elapsed, fmt.Sprint(names, "-", args[0], "-s"))
			b.ReportMetric(kib/1024, fmt.Sprint(names, "-", args[0], "-MiB"))
		}
	}
}
