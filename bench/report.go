package main

import (
	"fmt"
	"io"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"
)

func printPreamble(w io.Writer, o options, versions []string) {
	fmt.Fprintf(w, "WAL from %s. %s, %d cores. %s.\n", o.corpus, processor(), runtime.NumCPU(), strings.Join(versions, ", "))
	fmt.Fprintf(w, "Times are per segment, the best of %d; CPU is user plus system time. Gain and × compare with %s. MB is 10^6 bytes.\n", o.repeats, baseline)
}

func processor() string {
	info, _ := os.ReadFile("/proc/cpuinfo") // Linux only
	for line := range strings.Lines(string(info)) {
		if key, model, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == "model name" {
			return strings.TrimSpace(model)
		}
	}
	return runtime.GOARCH
}

// ratios compares an outcome with the baseline's.
type ratios struct {
	gain                         float64
	compressCPU, decompressCPU   float64
	compressWall, decompressWall float64
}

func (r workloadResult) ratios(i int) ratios {
	o, base := r.outcomes[i], r.outcomes[slices.IndexFunc(r.outcomes, func(o outcome) bool { return o.program == baseline })]
	return ratios{
		gain:           float64(base.storedBytes) / float64(o.storedBytes),
		compressCPU:    o.compress.cpu.Seconds() / base.compress.cpu.Seconds(),
		decompressCPU:  o.decompress.cpu.Seconds() / base.decompress.cpu.Seconds(),
		compressWall:   o.compress.wall.Seconds() / base.compress.wall.Seconds(),
		decompressWall: o.decompress.wall.Seconds() / base.decompress.wall.Seconds(),
	}
}

func printWorkload(w io.Writer, r workloadResult) {
	fmt.Fprintf(w, "\n### %s (segments: %d, %.0f MB)\n\n", r.name, r.segments, megabytes(r.rawBytes))
	printHeader(w, "Size, MB", "Gain", "Compress CPU, ms", "Wall, ms", "Peak, MB", "Decompress CPU, ms", "Wall, ms", "Peak, MB")
	perSegment := func(d time.Duration) float64 { return d.Seconds() * 1000 / float64(r.segments) }
	columns := func(c cost, cpuRatio float64) string {
		return fmt.Sprintf("%.1f (%.2f×) | %.1f | %.0f", perSegment(c.cpu), cpuRatio, perSegment(c.wall), megabytes(c.peakBytes))
	}
	for i, o := range r.outcomes {
		x := r.ratios(i)
		fmt.Fprintf(w, "| %s | %.3f | %.2f | %s | %s |\n",
			o.program, megabytes(o.storedBytes), x.gain, columns(o.compress, x.compressCPU), columns(o.decompress, x.decompressCPU))
	}
}

// summary is one program's geometric means over some workloads, and its highest peaks of memory.
type summary struct {
	program string
	ratios
	compress, decompress cost
}

// summarize returns nothing unless all the named workloads were measured.
func summarize(all []workloadResult, names []string) (summaries []summary) {
	var results []workloadResult
	for _, name := range names {
		i := slices.IndexFunc(all, func(r workloadResult) bool { return r.name == name })
		if i < 0 {
			return nil
		}
		results = append(results, all[i])
	}
	for i, o := range results[0].outcomes {
		s := summary{program: o.program, ratios: ratios{1, 1, 1, 1, 1}}
		for _, r := range results {
			s.ratios = s.timesPower(r.ratios(i), 1/float64(len(results)))
			s.compress.add(r.outcomes[i].compress)
			s.decompress.add(r.outcomes[i].decompress)
		}
		summaries = append(summaries, s)
	}
	return summaries
}

func printSummary(w io.Writer, names []string, summaries []summary) {
	if len(summaries) == 0 {
		return
	}
	fmt.Fprintf(w, "\n### Geometric mean of %s\n\n", strings.Join(names, ", "))
	printHeader(w, "Gain", "Compress CPU", "Wall", "Highest peak, MB", "Decompress CPU", "Wall", "Highest peak, MB")
	for _, s := range summaries {
		fmt.Fprintf(w, "| %s | %.2f | %.2f× | %.2f× | %.0f | %.2f× | %.2f× | %.0f |\n", s.program, s.gain,
			s.compressCPU, s.compressWall, megabytes(s.compress.peakBytes), s.decompressCPU, s.decompressWall, megabytes(s.decompress.peakBytes))
	}
}

func (a ratios) timesPower(b ratios, exponent float64) ratios {
	f := func(x, y float64) float64 { return x * math.Pow(y, exponent) }
	return ratios{
		f(a.gain, b.gain),
		f(a.compressCPU, b.compressCPU), f(a.decompressCPU, b.decompressCPU),
		f(a.compressWall, b.compressWall), f(a.decompressWall, b.decompressWall),
	}
}

func printHeader(w io.Writer, columns ...string) {
	fmt.Fprintf(w, "| Program | %s |\n|---|%s\n", strings.Join(columns, " | "), strings.Repeat("--:|", len(columns)))
}

func megabytes(n int64) float64 { return float64(n) / 1e6 }
