// Command datafile measures the coding of backups' data files beside the zstd program.
//
//	datafile/make-clusters /tmp/clusters apt pgbench
//	go run ./datafile /tmp/clusters/*
//
// For GIN pages alone:
//
//	datafile/make-clusters /tmp/gin search places
//	go run ./datafile -gin /tmp/gin/*
//
// Each argument is a folder of snapshots of one cluster. The first snapshot is coded
// whole, and each other one against the one before. zstd -3 gets each whole file, or
// the changed pages of each file. Its times are user time, so without I/O.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/pgcinch/pgcinch/internal/compress/datafile"
	"github.com/pgcinch/pgcinch/internal/pg/page"
)

var (
	chunkSize = flag.Int("chunk", 4<<20, "`bytes` in a chunk")
	runs      = flag.Int("runs", 3, "how often to time each step; the least counts")
	onlyGin   = flag.Bool("gin", false, "measure only the files of GIN indexes")
	match     = flag.String("match", "*", "measure only the files whose names match this `pattern`")
	profile   = flag.String("cpuprofile", "", "write a CPU profile to this `file`")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	if *profile != "" {
		f, err := os.Create(*profile)
		if err != nil {
			return err
		}
		defer f.Close()
		if err := pprof.StartCPUProfile(f); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(out, "Snapshot\tChanged MB\tzstd -3 kB\tpgcinch kB\tTimes smaller\tEncode ms\tof zstd's\tDecode ms\tof zstd's\t")
	for _, cluster := range flag.Args() {
		snapshots, _ := filepath.Glob(filepath.Join(cluster, "*"))
		var previous map[string][]byte
		for _, snapshot := range snapshots {
			files, err := readFiles(snapshot)
			if err != nil {
				return err
			}
			chunks, changed := compare(files, previous)
			if len(chunks) == 0 {
				continue
			}
			ours, err := measure(chunks)
			if err != nil {
				return fmt.Errorf("%s: %w", snapshot, err)
			}
			theirs, err := measureZstd(changed)
			if err != nil {
				return err
			}
			fmt.Fprintf(out, "%s/%s\t%.1f\t%d\t%d\t%.2f\t%d\t%.2f\t%d\t%.2f\t\n", filepath.Base(cluster), filepath.Base(snapshot),
				float64(theirs.original)/1e6, theirs.size/1000, ours.size/1000, float64(theirs.size)/float64(ours.size),
				ours.encode.Milliseconds(), ours.encode.Seconds()/theirs.encode.Seconds(),
				ours.decode.Milliseconds(), ours.decode.Seconds()/theirs.decode.Seconds())
			previous = files
		}
	}
	return out.Flush()
}

func readFiles(root string) (map[string][]byte, error) {
	files := map[string][]byte{}
	return files, fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if matches, err := filepath.Match(*match, entry.Name()); !matches {
			return err
		}
		file, err := os.ReadFile(filepath.Join(root, name))
		if !*onlyGin || isGin(file) {
			files[name] = file
		}
		return err
	})
}

// isGin reports whether a file starts with GIN's metapage.
func isGin(file []byte) bool {
	return len(file) >= page.Size && page.GinFlags(file[:page.Size]) == page.GinMeta
}

type job struct {
	chunk           datafile.Chunk
	previous, coded []byte
}

func part(b []byte, at, size int) []byte { return b[min(at, len(b)):min(at+size, len(b))] }

// compare returns the chunks that have changed, and each file's changed pages.
func compare(files, previous map[string][]byte) (jobs []job, changed [][]byte) {
	for name, file := range files {
		for at := 0; at < len(file); at += *chunkSize {
			if data, old := part(file, at, *chunkSize), part(previous[name], at, *chunkSize); !bytes.Equal(data, old) {
				jobs = append(jobs, job{chunk: datafile.Chunk{Data: data, FirstBlock: uint32(at / page.Size)}, previous: old})
			}
		}
		var pages []byte
		for at := 0; at < len(file); at += page.Size {
			if data := part(file, at, page.Size); !bytes.Equal(data, part(previous[name], at, page.Size)) {
				pages = append(pages, data...)
			}
		}
		if len(pages) > 0 {
			changed = append(changed, pages)
		}
	}
	return jobs, changed
}

type result struct {
	original, size int
	encode, decode time.Duration
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only on a wrong argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// measure codes each chunk from a buffer that was just filled, as a backup does, and decodes it into another.
func measure(jobs []job) (r result, err error) {
	var coder datafile.Coder
	var input, output []byte
	for _, j := range jobs {
		var encode, decode []time.Duration
		for range *runs {
			input = append(input[:0], j.chunk.Data...)
			start := cpuTime()
			if j.coded, err = coder.Encode(j.coded[:0], datafile.Chunk{Data: input, FirstBlock: j.chunk.FirstBlock}, datafile.Previous{Data: j.previous}); err != nil {
				return r, err
			}
			encode = append(encode, cpuTime()-start)
			output = append(output[:0], j.previous...)
			start = cpuTime()
			if output, err = coder.Decode(output, j.coded); err != nil {
				return r, err
			}
			if decode = append(decode, cpuTime()-start); !bytes.Equal(output, j.chunk.Data) {
				return r, errors.New("other bytes came back")
			}
		}
		r.size, r.encode, r.decode = r.size+len(j.coded), r.encode+slices.Min(encode), r.decode+slices.Min(decode)
	}
	return r, nil
}
