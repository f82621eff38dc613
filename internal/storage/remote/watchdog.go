package remote

import (
	"cmp"
	"errors"
	"io"
	"sync"
	"time"
)

// minProgress is what a transfer must move, on average, in each timeout. It is the size of a
// TLS record, of which nothing can be read before all has come.
const minProgress = 16 << 10

// ErrTooSlow is the failure of a try that a Watchdog has ended.
var ErrTooSlow = errors.New("timeout: the server is silent or too slow")

// Watchdog ends a transfer that is silent for the length of the timeout, or that trickles.
// The transfer has an allowance of one timeout, which runs down only while someone waits for
// the server. Moving minProgress bytes earns a whole timeout back, but none can be saved up.
type Watchdog struct {
	timeout time.Duration
	timer   *time.Timer

	mu      sync.Mutex
	waiters int
	left    time.Duration // of the allowance
	at      time.Time     // when left was last brought up to date
}

// NewWatchdog returns a Watchdog that calls expire when the allowance is used up.
func NewWatchdog(timeout time.Duration, expire func()) *Watchdog {
	timeout = cmp.Or(timeout, DefaultTimeout)
	w := &Watchdog{timeout: timeout, left: timeout, timer: time.AfterFunc(time.Hour, expire)}
	w.timer.Stop()
	return w
}

// Wait runs f, which waits for the server.
func (w *Watchdog) Wait(f func()) {
	w.update(1, 0)
	defer w.update(-1, 0)
	f()
}

// Moved counts bytes that were sent or received.
func (w *Watchdog) Moved(bytes int) { w.update(0, bytes) }

// Answered restores the allowance, since a step of the transfer is complete.
func (w *Watchdog) Answered() { w.Moved(minProgress) }

func (w *Watchdog) update(waiters, bytes int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	if w.waiters > 0 {
		w.left -= now.Sub(w.at)
	}
	w.left = min(w.timeout, w.left+w.timeout/minProgress*time.Duration(min(bytes, minProgress)))
	w.at = now
	if w.waiters += waiters; w.waiters > 0 {
		w.timer.Reset(w.left)
	} else {
		w.timer.Stop()
	}
}

// sentBody counts what is taken from the body of a request.
type sentBody struct {
	io.ReadCloser
	watchdog *Watchdog
}

func (b sentBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.watchdog.Moved(n)
	return n, err
}
