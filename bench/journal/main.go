// Command journal measures the journal package on real data, beside other Go
// logs, and prints Markdown tables. Run it in the bench folder:
//
//	go run ./journal [flags] [pages|rows|postgres|peers|latency|replay]...
//
// The contenders of a table take turns, so that a busy spell of the machine
// falls on all of them. Each journal is read back and compared with its input.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"time"
)

type bench struct {
	pages, rows, corpus string // where the data is
	scratch             string
	syncDelay           time.Duration
	repeats, rounds     int
	only                regexp.Regexp
	segments            int
}

type table struct {
	name  string
	print func(*bench) error
}

func tables() []table {
	return []table{
		{"pages", (*bench).pagesTable}, {"rows", (*bench).rowsTable}, {"postgres", (*bench).postgresTable},
		{"peers", (*bench).peersTable}, {"latency", (*bench).latencyTable}, {"replay", (*bench).replayTable},
	}
}

func main() {
	var b bench
	flag.StringVar(&b.pages, "pages", "/usr/share/doc/python3.11/html", "a `folder` of web pages (Debian: python3.11-doc)")
	flag.StringVar(&b.rows, "rows", "/usr/share/libtimezonemap/ui/cities15000.txt", "a `file` of rows (Debian: libtimezonemap-data)")
	flag.StringVar(&b.corpus, "corpus", "corpus/18-off", "a `folder` of WORKLOAD/SEGMENT files, as `make bench` records them")
	flag.StringVar(&b.scratch, "dir", os.TempDir(), "a `folder` on the disk to measure")
	flag.DurationVar(&b.syncDelay, "sync-delay", 0, "add this `time` to each sync of every log, to model a slower disk")
	flag.IntVar(&b.repeats, "repeats", 3, "run each contender `N` times, and keep the median")
	flag.IntVar(&b.rounds, "rounds", 4, "append the rows `N` times in the table peers")
	flag.TextVar(&b.only, "only", regexp.MustCompile(""), "in the table peers, measure only the logs whose names match `REGEXP`")
	flag.IntVar(&b.segments, "segments", 0, "use only the first `N` WAL segments of each workload (0 for all)")
	flag.Parse()
	if err := b.run(flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (b *bench) run(names []string) (err error) {
	if b.repeats < 1 || b.rounds < 1 || b.segments < 0 {
		return errors.New("-repeats and -rounds must be at least 1, and -segments at least 0")
	}
	chosen := tables()
	if len(names) > 0 {
		chosen = nil
	}
	for _, name := range names {
		i := slices.IndexFunc(tables(), func(t table) bool { return t.name == name })
		if i < 0 {
			return fmt.Errorf("there is no table %q; choose among pages, rows, postgres, peers, latency and replay", name)
		}
		chosen = append(chosen, tables()[i])
	}
	if b.scratch, err = os.MkdirTemp(b.scratch, "pgcinch-journal-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.scratch)
	for _, t := range chosen {
		if err := t.print(b); err != nil {
			return fmt.Errorf("%s: %w", t.name, err)
		}
	}
	return nil
}
