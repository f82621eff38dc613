// Command bench measures pgcinch beside other compressors on real WAL, and
// prints Markdown tables. `make bench` runs it, in this folder.
//
// Every figure comes from a real program that is called once per segment, as
// an archive_command would be. The programs take turns on each segment, so
// that a busy spell of the machine falls on all of them.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
)

// Each of these sets gets a geometric mean, and the real one is the headline. The other
// workloads repeat one of them, are too regular to mean much, or serve as a check.
var (
	realWorkloads      = []string{"apt", "places", "population", "docs-lz4"}
	syntheticWorkloads = []string{"pgbench-tpcb", "orders", "documents"}
)

type options struct {
	pgcinch   string
	corpus    corpus
	workloads string
	segments  int
	repeats   int
	slow      bool
	only      *regexp.Regexp
	chart     string
}

func main() {
	o := options{only: regexp.MustCompile("")}
	flag.StringVar(&o.pgcinch, "pgcinch", "../bin/pgcinch", "the `program` to measure")
	flag.IntVar(&o.corpus.major, "major", 18, "the PostgreSQL version that makes the corpus")
	flag.StringVar(&o.corpus.walCompression, "wal-compression", "off", "its wal_compression: off, pglz, lz4 or zstd")
	flag.StringVar(&o.corpus.existing, "corpus", "", "use the WORKLOAD/SEGMENT files in this `folder`, and make none")
	flag.StringVar(&o.workloads, "workloads", strings.Join(slices.Concat(realWorkloads, syntheticWorkloads), ","), "`names` separated by commas, or all")
	flag.IntVar(&o.segments, "segments", 0, "use only the first `N` segments of each workload (0 for all)")
	flag.IntVar(&o.repeats, "repeats", 3, "time each call `N` times, and keep the best")
	flag.BoolVar(&o.slow, "slow", false, "add zstd -19 and xz -6, which are timed once")
	flag.TextVar(o.only, "only", o.only, "measure only zstd -3 and the programs whose names match `regexp`")
	flag.StringVar(&o.chart, "chart", "", "draw the real workloads' geometric means into this SVG `file`")
	flag.Parse()
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(o options) error {
	if flag.NArg() > 0 || o.repeats < 1 || o.segments < 0 {
		return errors.New("expected only flags, with -repeats at least 1 and -segments at least 0; see -help")
	}
	programs := slices.DeleteFunc(lineUp(o.pgcinch, o.slow), func(p program) bool { return p.name != baseline && !o.only.MatchString(p.name) })
	versions, err := describe(programs)
	if err != nil {
		return err
	}
	names, err := o.corpus.prepare(o.workloads)
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "pgcinch-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)

	printPreamble(os.Stdout, o, versions)
	var results []workloadResult
	for _, name := range names {
		segments, err := o.corpus.segments(name, o.segments)
		if err != nil {
			return err
		}
		result, err := measureWorkload(name, segments, programs, o.repeats, scratch)
		if err != nil {
			return err
		}
		printWorkload(os.Stdout, result)
		results = append(results, result)
	}
	summaries := summarize(results, realWorkloads)
	printSummary(os.Stdout, realWorkloads, summaries)
	printSummary(os.Stdout, syntheticWorkloads, summarize(results, syntheticWorkloads))
	if o.chart == "" {
		return nil
	}
	return writeChart(o.chart, summaries)
}
