package gpfdist

import (
	"testing"
	"time"
)

// simulate sends blocks through one thread and a link, on a made-up clock, and
// returns the time that the last thousand took.
func simulate(t *tuner, perByte time.Duration, clock *time.Time) time.Duration {
	cost := [...]time.Duration{10 * time.Microsecond, 350 * time.Microsecond, 500 * time.Microsecond, 1300 * time.Microsecond}
	size := [...]int{65000, 21000, 19000, 16000}
	const buffered = 10 * time.Millisecond
	t.now = func() time.Time { return *clock }
	linkFree := *clock
	var started time.Time
	for block := range 11_000 {
		if block == 10_000 {
			started = linkFree
		}
		e := t.begin()
		*clock = clock.Add(cost[e])
		t.finish()
		if linkFree.Before(*clock) {
			linkFree = *clock
		}
		linkFree = linkFree.Add(time.Duration(size[e]) * perByte)
		if wait := linkFree.Sub(*clock) - buffered; wait > 0 {
			t.setBlocked(true)
			*clock = clock.Add(wait)
			t.setBlocked(false)
		}
	}
	return linkFree.Sub(started)
}

func TestAutoFollowsTheBottleneck(t *testing.T) {
	clock := time.Unix(1, 0)
	auto := newTuner(Auto, 1) // one session, whose link changes
	for _, perByte := range []time.Duration{800, 1, 80, 8, 30} {
		best := time.Hour
		for _, level := range []Level{1, 4, 6} {
			best = min(best, simulate(newTuner(level, 1), perByte, &clock))
		}
		if took := simulate(auto, perByte, &clock); took > best*11/10 {
			t.Errorf("at %v a byte, auto took %v and the best level %v", perByte, took, best)
		}
	}
}

// Threads that share their cores with other programs look idle at times, though the CPU is the bottleneck.
func TestAutoBacksOffWhileConnectionsWait(t *testing.T) {
	clock := time.Unix(1, 0)
	auto := newTuner(Auto, 1)
	auto.now = func() time.Time { return clock }
	var chosen effort
	for range 2000 {
		chosen = auto.begin()
		auto.addWaiting(1)
		clock = clock.Add(850 * time.Microsecond)
		auto.addWaiting(-1)
		auto.finish()
		auto.setBlocked(true)
		clock = clock.Add(150 * time.Microsecond)
		auto.setBlocked(false)
	}
	if chosen != stored {
		t.Errorf("the effort is %v", chosen)
	}
}
