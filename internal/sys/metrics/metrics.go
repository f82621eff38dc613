// Package metrics serves a daemon's counters, gauges and histograms to
// Prometheus, beside a health check.
//
// It writes the text exposition format itself. The binary starts once per WAL
// segment, and linking prometheus/client_golang adds over a millisecond to every
// start, and 3 MB to the file, for commands that serve no metrics.
package metrics

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
)

// Registry is a set of metrics. The zero value is empty and ready. It and its
// metrics are safe for concurrent use.
//
// Several metrics may share a name if they have one type and differ in their labels.
type Registry struct {
	mu       sync.Mutex
	families []*family
}

// Label tells apart the metrics that share a name.
type Label struct{ Name, Value string }

type family struct {
	name, help, kind string
	writers          []func(*strings.Builder)
}

// Counter is a count that only grows.
type Counter struct{ count atomic.Uint64 }

// Add adds n, which is not negative.
func (c *Counter) Add(n int) { c.count.Add(uint64(n)) }

// Value returns the count.
func (c *Counter) Value() uint64 { return c.count.Load() }

// Counter adds a counter. By custom its name ends in _total.
func (r *Registry) Counter(name, help string, labels ...Label) *Counter {
	c := new(Counter)
	r.add(name, help, "counter", func(w *strings.Builder) { writeSample(w, name, labels, float64(c.Value())) })
	return c
}

// Gauge is a value that rises and falls.
type Gauge struct{ bits atomic.Uint64 }

// Set replaces the value.
func (g *Gauge) Set(value float64) { g.bits.Store(math.Float64bits(value)) }

// Add moves the value up or down.
func (g *Gauge) Add(delta float64) {
	for {
		old := g.bits.Load()
		if g.bits.CompareAndSwap(old, math.Float64bits(math.Float64frombits(old)+delta)) {
			return
		}
	}
}

// Value returns the value.
func (g *Gauge) Value() float64 { return math.Float64frombits(g.bits.Load()) }

// Gauge adds a gauge.
func (r *Registry) Gauge(name, help string, labels ...Label) *Gauge {
	g := new(Gauge)
	r.GaugeFunc(name, help, g.Value, labels...)
	return g
}

// GaugeFunc adds a gauge that calls value at each scrape, from another goroutine.
func (r *Registry) GaugeFunc(name, help string, value func() float64, labels ...Label) {
	r.add(name, help, "gauge", func(w *strings.Builder) { writeSample(w, name, labels, value()) })
}

// Histogram counts observations by size.
type Histogram struct {
	bounds []float64
	counts []Counter // of each bucket alone; the last has no bound
	sum    Gauge
}

// Observe records one value.
func (h *Histogram) Observe(value float64) {
	bucket, _ := slices.BinarySearch(h.bounds, value)
	h.counts[bucket].Add(1)
	h.sum.Add(value)
}

// Histogram adds a histogram whose buckets have the given upper bounds, in rising order.
func (r *Registry) Histogram(name, help string, bounds []float64, labels ...Label) *Histogram {
	h := &Histogram{bounds: slices.Concat(bounds, []float64{math.Inf(1)}), counts: make([]Counter, len(bounds)+1)}
	r.add(name, help, "histogram", func(w *strings.Builder) {
		var total float64
		for i, bound := range h.bounds {
			total += float64(h.counts[i].Value())
			writeSample(w, name+"_bucket", slices.Concat(labels, []Label{{"le", format(bound)}}), total)
		}
		writeSample(w, name+"_sum", labels, h.sum.Value())
		writeSample(w, name+"_count", labels, total)
	})
	return h
}

func (r *Registry) add(name, help, kind string, write func(*strings.Builder)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	at := slices.IndexFunc(r.families, func(f *family) bool { return f.name == name })
	if at < 0 {
		at, r.families = len(r.families), append(r.families, &family{name: name, help: help, kind: kind})
	}
	r.families[at].writers = append(r.families[at].writers, write)
}

// String returns every metric in the text exposition format, version 0.0.4.
func (r *Registry) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var w strings.Builder
	for _, f := range r.families {
		fmt.Fprintf(&w, "# HELP %s %s\n# TYPE %s %s\n", f.name, escape(f.help), f.name, f.kind)
		for _, write := range f.writers {
			write(&w)
		}
	}
	return w.String()
}

func writeSample(w *strings.Builder, name string, labels []Label, value float64) {
	if len(labels) > 0 {
		pairs := make([]string, len(labels))
		for i, label := range labels {
			pairs[i] = label.Name + `="` + strings.ReplaceAll(escape(label.Value), `"`, `\"`) + `"`
		}
		name += "{" + strings.Join(pairs, ",") + "}"
	}
	fmt.Fprintln(w, name, format(value))
}

func escape(text string) string {
	return strings.ReplaceAll(strings.ReplaceAll(text, `\`, `\\`), "\n", `\n`)
}

func format(value float64) string { return strconv.FormatFloat(value, 'f', -1, 64) }
