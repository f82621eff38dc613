package metrics

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestExposition(t *testing.T) {
	var r Registry
	r.Counter("bytes_total", "Bytes.", Label{"way", "in"}).Add(1 << 40)
	r.Gauge("lag", "Lag.").Set(-1.5)
	r.Counter("bytes_total", "", Label{"way", "\"o\\u\nt\""}, Label{"b", "c"})
	r.GaugeFunc("seven", "Seven.", func() float64 { return 7 })
	h := r.Histogram("wait_seconds", "Waits.", []float64{0.5, 2}, Label{"a", "b"})
	for _, value := range []float64{0.25, 0.5, 1, 3} {
		h.Observe(value)
	}
	const want = `# HELP bytes_total Bytes.
# TYPE bytes_total counter
bytes_total{way="\"o\\u\nt\"",b="c"} 0
bytes_total{way="in"} 1099511627776
# HELP lag Lag.
# TYPE lag gauge
lag -1.5
# HELP seven Seven.
# TYPE seven gauge
seven 7
# HELP wait_seconds Waits.
# TYPE wait_seconds histogram
wait_seconds_bucket{a="b",le="0.5"} 2
wait_seconds_bucket{a="b",le="2"} 3
wait_seconds_bucket{a="b",le="+Inf"} 4
wait_seconds_sum{a="b"} 4.75
wait_seconds_count{a="b"} 4
`
	if got := r.String(); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestNoUpdateIsLost(t *testing.T) {
	var r Registry
	gauge := r.Gauge("g", "G.")
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for range 10000 {
				gauge.Add(1)
			}
		})
	}
	group.Wait()
	if gauge.Value() != 40000 {
		t.Errorf("the gauge is %v, want 40000", gauge.Value())
	}
}

func TestServer(t *testing.T) {
	var r Registry
	r.Counter("rows_total", "Rows.").Add(3)
	var sick atomic.Bool
	server, err := Serve("127.0.0.1:0", &r, func() error {
		if sick.Load() {
			return errors.New("the disk is full")
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	want := func(path string, status int, text string) {
		t.Helper()
		reply, err := http.Get("http://" + server.Addr().String() + path)
		if err != nil {
			t.Fatal(err)
		}
		defer reply.Body.Close()
		if body, err := io.ReadAll(reply.Body); err != nil || reply.StatusCode != status || !strings.Contains(string(body), text) {
			t.Errorf("%s: status %d, body %q, error %v; want %d and %q", path, reply.StatusCode, body, err, status, text)
		}
	}
	want("/metrics", 200, "rows_total 3\n")
	want("/healthz", 200, "ok")
	want("/other", 404, "")
	sick.Store(true)
	want("/healthz", 503, "the disk is full")

	if _, err := Serve(server.Addr().String(), &r, nil); err == nil || !strings.Contains(err.Error(), "already in use") {
		t.Errorf("a second server on the address: %v", err)
	}
}
