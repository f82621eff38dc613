// Package metrics serves a daemon's counters, gauges and histograms to
// Prometheus, beside a health check.
//
// It uses VictoriaMetrics/metrics, which starts several times faster than
// prometheus/client_golang. Every push and fetch pays for that start.
package metrics

import (
	"fmt"
	"strings"
	"sync"

	vm "github.com/VictoriaMetrics/metrics"
)

// Registry is a set of metrics. The zero value is empty and ready. It and its
// metrics are safe for concurrent use.
//
// Several metrics may share a name if they have one type and differ in their labels.
type Registry struct {
	once sync.Once
	set  *vm.Set
	help sync.Map // from a name to one line of text
}

// Label tells apart the metrics that share a name.
type Label struct{ Name, Value string }

// Counter is a count that only grows.
type Counter struct{ count *vm.Counter }

// Add adds n, which is not negative.
func (c *Counter) Add(n int) { c.count.Add(n) }

// Value returns the count.
func (c *Counter) Value() uint64 { return c.count.Get() }

// Counter adds a counter. By custom its name ends in _total.
func (r *Registry) Counter(name, help string, labels ...Label) *Counter {
	return &Counter{r.metrics().NewCounter(r.describe(name, help, labels))}
}

// Gauge is a value that rises and falls.
type Gauge struct{ *vm.Gauge }

// Value returns the value.
func (g *Gauge) Value() float64 { return g.Get() }

// Gauge adds a gauge.
func (r *Registry) Gauge(name, help string, labels ...Label) *Gauge {
	return &Gauge{r.metrics().NewGauge(r.describe(name, help, labels), nil)}
}

// GaugeFunc adds a gauge that calls value at each scrape, from another goroutine.
func (r *Registry) GaugeFunc(name, help string, value func() float64, labels ...Label) {
	r.metrics().NewGauge(r.describe(name, help, labels), value)
}

// Histogram counts observations by size.
type Histogram struct{ buckets *vm.PrometheusHistogram }

// Observe records one value, which is not negative.
func (h *Histogram) Observe(value float64) { h.buckets.Update(value) }

// Histogram adds a histogram whose buckets have the given upper bounds, in rising order.
func (r *Registry) Histogram(name, help string, bounds []float64, labels ...Label) *Histogram {
	return &Histogram{r.metrics().NewPrometheusHistogramExt(r.describe(name, help, labels), bounds)}
}

func (r *Registry) metrics() *vm.Set {
	r.once.Do(func() {
		vm.ExposeMetadata(true)
		r.set = vm.NewSet()
	})
	return r.set
}

// describe records a metric's help, and returns its name and labels as the library takes them.
func (r *Registry) describe(name, help string, labels []Label) string {
	r.help.LoadOrStore(name, help)
	if len(labels) == 0 {
		return name
	}
	pairs := make([]string, len(labels))
	for i, label := range labels {
		pairs[i] = fmt.Sprintf("%s=%q", label.Name, label.Value)
	}
	return name + "{" + strings.Join(pairs, ",") + "}"
}

// String returns every metric in the text exposition format, version 0.0.4.
func (r *Registry) String() string {
	var page strings.Builder
	r.metrics().WritePrometheus(&page)
	text := page.String()
	for name, help := range r.help.Range { // the library leaves its HELP lines empty
		text = strings.Replace(text, fmt.Sprintf("# HELP %s\n", name), fmt.Sprintf("# HELP %s %s\n", name, help), 1)
	}
	return text
}
