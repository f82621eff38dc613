package archive

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func storedPath(archive, segment string) string {
	return archive + "/" + segment[:16] + "/" + segment + ".cinch"
}

// addNames links so many later segments' names to some content, and returns the last.
func addNames(b *testing.B, archive string, count int, content []byte) (last walfile.Name) {
	var original string
	for i := range count {
		last = walfile.SegmentAt(1, walfile.LSN(1000+i)<<24, 1<<24)
		path := storedPath(archive, last.Text)
		pgtest.Must(b, os.MkdirAll(filepath.Dir(path), 0o700))
		if i%50_000 == 0 { // file systems limit the links to a file
			original = path
			pgtest.Must(b, os.WriteFile(path, content, 0o600))
		} else {
			pgtest.Must(b, os.Link(original, path))
		}
	}
	return last
}

// BenchmarkAbsent asks two archives by turns for the segment after their last, as a standby does.
func BenchmarkAbsent(b *testing.B) {
	dir, program, times := b.TempDir(), pgcinch(b), map[int][]float64{}
	first := walfile.SegmentAt(1, 0, 1<<24).Text
	pgtest.WriteFile(b, dir+"/"+first, pgtest.FakeSegment{Size: 1 << 24}.Bytes())
	fetches := map[int][]string{}
	for _, names := range []int{1_000, 1_000_000} {
		archive := b.TempDir()
		run(b, dir, program, "wal", "push", "--archive", archive, first)
		fetches[names] = []string{"wal", "fetch", "--archive", archive, addNames(b, archive, names, nil).Next(1 << 24).Text, dir + "/dest"}
	}
	syscall.Sync()
	for range 100 {
		for names, args := range fetches {
			cmd := exec.Command(program, args...)
			times[names] = append(times[names], seconds(func() { _ = cmd.Run() }))
			if status := cmd.ProcessState.ExitCode(); status != 1 {
				b.Fatalf("the fetch ended with %d", status)
			}
		}
	}
	for names, values := range times {
		b.ReportMetric(1000*median(values), fmt.Sprint(names, "-ms"))
	}
}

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
		name := addNames(b, archive, names, pgtest.ReadFile(b, storedPath(archive, data.segments[0]))).Text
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
