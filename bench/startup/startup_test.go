// Package startup measures how long the program takes to start, beside the first release.
// PostgreSQL starts it once for each segment, so it may take at most twice as long.
//
//	make build && go -C bench test ./startup -bench .
package startup

import (
	"flag"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/testutil/firstrelease"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

var program = flag.String("pgcinch", "../../bin/pgcinch", "the program to measure")

// runs holds the times of one program's runs.
type runs struct{ wall, cpu []time.Duration }

func (r *runs) add(b *testing.B, program string) {
	cmd, began := exec.Command(program, "version"), time.Now()
	pgtest.Must(b, cmd.Run())
	r.wall = append(r.wall, time.Since(began))
	r.cpu = append(r.cpu, cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime())
}

func medianMilliseconds(times []time.Duration) float64 {
	return slices.Sorted(slices.Values(times))[len(times)/2].Seconds() * 1000
}

// BenchmarkStart runs the two programs in turn, so that other load weighs on both alike.
func BenchmarkStart(b *testing.B) {
	first := firstrelease.Binary(b)
	var ours, theirs runs
	for b.Loop() {
		ours.add(b, *program)
		theirs.add(b, first)
	}
	b.ReportMetric(0, "ns/op")
	for clock, times := range map[string][2][]time.Duration{"wall": {ours.wall, theirs.wall}, "cpu": {ours.cpu, theirs.cpu}} {
		now, then := medianMilliseconds(times[0]), medianMilliseconds(times[1])
		b.ReportMetric(now, clock+"-ms")
		b.ReportMetric(then, clock+"-ms-first-release")
		b.ReportMetric(now/then, clock+"-ratio")
	}
}
