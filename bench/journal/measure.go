package main

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/pgcinch/pgcinch/internal/sys/logfs"
	"github.com/pgcinch/pgcinch/journal"
)

// log is what is measured. Its append is safe for concurrent use.
type log struct {
	append func([]journal.Entry) error
	close  func() error
}

type contender struct {
	name   string
	open   func(disk) (log, error)
	isOurs bool
}

func ours(name string, options journal.Options) contender {
	return contender{name: name, isOurs: true, open: func(d disk) (log, error) {
		dir, err := logfs.OS(d.dir)
		if err != nil {
			return log{}, err
		}
		j, err := openJournal(delayedDir{dir, d}, options, 1)
		if err != nil {
			return log{}, err
		}
		return log{close: j.Close, append: func(batch []journal.Entry) error {
			_, err := j.AppendBatch(batch)
			return err
		}}, nil
	}}
}

// result is one run of a contender.
type result struct {
	name              string
	stored            int64
	wall, cpu, replay time.Duration
	appends           []time.Duration // sorted
}

// compare runs the contenders in turns, and returns the median of each figure.
func (b *bench) compare(w workload, writers int, contenders []contender) ([]result, error) {
	runs := make([][]result, len(contenders))
	for range b.repeats {
		for i, c := range contenders {
			r, err := b.measure(w, writers, c)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
			runs[i] = append(runs[i], r)
		}
	}
	results := make([]result, len(contenders))
	for i, runs := range runs {
		results[i] = medianBy(runs, func(r result) time.Duration { return r.wall })
		results[i].cpu = medianBy(runs, func(r result) time.Duration { return r.cpu }).cpu
		results[i].replay = medianBy(runs, func(r result) time.Duration { return r.replay }).replay
	}
	return results, nil
}

func medianBy(runs []result, figure func(result) time.Duration) result {
	slices.SortFunc(runs, func(a, b result) int { return cmp.Compare(figure(a), figure(b)) })
	return runs[len(runs)/2]
}

func (b *bench) measure(w workload, writers int, c contender) (result, error) {
	r := result{name: c.name, appends: make([]time.Duration, len(w))}
	dir := filepath.Join(b.scratch, "log")
	if err := os.Mkdir(dir, 0o700); err != nil {
		return r, err
	}
	defer os.RemoveAll(dir)
	l, err := c.open(disk{dir, b.syncDelay})
	if err != nil {
		return r, err
	}
	if err := settle(dir); err != nil {
		return r, err
	}
	runtime.GC()

	var taken atomic.Int64
	var running sync.WaitGroup
	errs := make([]error, writers)
	start, startCPU := time.Now(), cpuTime()
	for writer := range writers {
		running.Go(func() {
			for i := taken.Add(1) - 1; i < int64(len(w)) && errs[writer] == nil; i = taken.Add(1) - 1 {
				began := time.Now()
				errs[writer] = l.append(w[i])
				r.appends[i] = time.Since(began)
			}
		})
	}
	running.Wait()
	r.wall, r.cpu = time.Since(start), cpuTime()-startCPU
	slices.Sort(r.appends)
	if err := cmp.Or(cmp.Or(errs...), l.close()); err != nil {
		return r, err
	}
	if r.stored, err = folderSize(dir); err != nil || !c.isOurs {
		return r, err
	}
	start = time.Now()
	err = replay(dir, func(journal.Entry) {})
	r.replay = time.Since(start)
	return r, cmp.Or(err, checkContent(dir, w))
}

func replay(dir string, visit func(journal.Entry)) error {
	r, err := journal.OpenReader(dir, 0)
	if err != nil {
		return err
	}
	defer r.Close()
	for {
		e, err := r.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		visit(e)
	}
}

// checkContent compares sums of checksums, because concurrent writers change the order.
func checkContent(dir string, w workload) error {
	sum := func(e journal.Entry) uint64 {
		return 1<<32 + uint64(crc32.Update(crc32.ChecksumIEEE(e.Key), crc32.IEEETable, e.Value))
	}
	var want, got uint64
	for _, batch := range w {
		for _, e := range batch {
			want += sum(e)
		}
	}
	if err := replay(dir, func(e journal.Entry) { got += sum(e) }); err != nil || got == want {
		return err
	}
	return errors.New("the journal does not hold what was appended")
}

func folderSize(dir string) (size int64, _ error) {
	files, err := os.ReadDir(dir)
	for _, file := range files {
		info, err := file.Info()
		if err != nil {
			return 0, err
		}
		size += info.Size()
	}
	return size, err
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// appendTime returns the mean and the standard deviation, in microseconds.
func (r result) appendTime() (mean, deviation float64) {
	var squares float64
	for _, d := range r.appends {
		mean += micro(d) / float64(len(r.appends))
		squares += micro(d) * micro(d) / float64(len(r.appends))
	}
	return mean, math.Sqrt(max(0, squares-mean*mean))
}

func (r result) percentile(p int) float64 { return micro(r.appends[len(r.appends)*p/100]) }

func micro(d time.Duration) float64 { return d.Seconds() * 1e6 }
func mega(bytes int64) float64      { return float64(bytes) / 1e6 }

func printHead(title string, w workload, columns ...string) {
	entries, bytes := w.size()
	fmt.Printf("\n## %s\n\n%d entries in %d appends, %.1f MB.\n\n", title, entries, len(w), mega(bytes))
	fmt.Printf("| %s |\n|---|%s\n", strings.Join(columns, " | "), strings.Repeat("--:|", len(columns)-1))
}
