package gpfdist

import (
	"sync"
	"time"
)

const (
	// tunePeriod is long enough to see several blocks, and short beside a load.
	tunePeriod = 10 * time.Millisecond
	// spareTarget is the share of the threads' time that Auto leaves idle.
	spareTarget = 0.05
	// starvedWeight is the spare time that a wait for rows cancels. It is below 1
	// because the kernel's buffers hide short waits from the network.
	starvedWeight = 0.25
	// tuneGain is the move, in efforts, after one period with all time spare.
	tuneGain = 0.5
)

// tuner picks the effort for each block of a session.
//
// For Auto it measures spare time: that of threads with nothing to compress while
// the feed waits for the network. It raises the effort until little is left, and
// lowers it when there is none, or when connections wait for rows. A setting
// between two efforts alternates them, which keeps network and threads busy.
type tuner struct {
	auto    bool
	threads int
	now     func() time.Time

	mu sync.Mutex
	// setting lies between two efforts; owed carries the rounding error to the next block.
	setting, owed float64
	pending       int  // blocks submitted, and not yet compressed
	blocked       bool // the feed is waiting for room in its queue
	waiting       int  // connections that are waiting for a block
	// From since to latest: the idle time of all threads, and the time with a connection waiting.
	since, latest  time.Time
	spare, starved time.Duration
}

func newTuner(level Level, threads int) *tuner {
	t := &tuner{auto: level == Auto, threads: threads, now: time.Now}
	if t.auto {
		level = DefaultLevel
	}
	t.setting = float64(level.effort())
	return t
}

// begin returns the effort for a block. finish follows when it is compressed.
func (t *tuner) begin() (e effort) {
	t.update(func() {
		t.pending++
		if elapsed := t.latest.Sub(t.since); t.auto && elapsed >= tunePeriod {
			share := (float64(t.spare)/float64(t.threads) - starvedWeight*float64(t.starved)) / float64(elapsed)
			t.setting = min(max(t.setting+tuneGain*(share-spareTarget), float64(stored)), float64(better))
			t.since, t.spare, t.starved = t.latest, 0, 0
		}
		t.owed += t.setting
		e = min(effort(t.owed), better)
		t.owed -= float64(e)
	})
	return e
}

func (t *tuner) finish() { t.update(func() { t.pending-- }) }

func (t *tuner) setBlocked(blocked bool) { t.update(func() { t.blocked = blocked }) }

func (t *tuner) addWaiting(n int) { t.update(func() { t.waiting += n }) }

// update accounts for the time before a change.
func (t *tuner) update(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := t.now()
	if t.since.IsZero() {
		t.since = now
	}
	if t.blocked {
		t.spare += now.Sub(t.latest) * time.Duration(max(t.threads-t.pending, 0))
	}
	if t.waiting > 0 {
		t.starved += now.Sub(t.latest)
	}
	t.latest = now
	change()
}
