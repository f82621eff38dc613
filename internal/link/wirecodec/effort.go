package wirecodec

import (
	"time"

	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/compress/general"
	"github.com/pgcinch/pgcinch/walcodec"
)

// effort is how hard bulk data is coded. A decoder need not know it.
type effort int

const (
	light effort = iota
	usual
	heavy
)

var efforts = [...]struct {
	columns column.Effort
	zstd    general.ZstdLevel
	wal     walcodec.Level
}{
	light: {column.Effort{Sample: 48, Fast: true}, general.ZstdFastest, walcodec.Default},
	usual: {column.Effort{Sample: 128}, general.ZstdDefault, walcodec.Default},
	heavy: {column.Effort{Sample: column.MaxSample, Trials: true}, general.ZstdBetter, walcodec.Max},
}

// governor follows the bottleneck of a bulk transfer. The time that is spent waiting
// for the link is free to code in, but coding must not be what the transfer waits for.
type governor struct {
	effort        effort
	since         time.Time
	busy, blocked time.Duration
	lastFlight    time.Time
}

// atLeisure reports whether a middling flight comes so long after the last that
// predicting it, the slowest coding, takes only a few hundredths of the time between them.
func (g *governor) atLeisure(size int, now time.Time) bool {
	pause := now.Sub(g.lastFlight)
	g.lastFlight = now
	return pause >= time.Duration(size)*time.Microsecond
}

// record takes when the coding of a batch started, how long it took, and how long the link took to accept it.
func (g *governor) record(started time.Time, busy, blocked time.Duration) {
	const period = 100 * time.Millisecond
	if g.since.IsZero() {
		g.since = started
	}
	g.busy, g.blocked = g.busy+busy, g.blocked+blocked
	elapsed := started.Add(busy + blocked).Sub(g.since)
	if elapsed < period {
		return
	}
	// A step up takes at most three times as long, which must not call for the step down.
	if 2*g.busy > elapsed && g.busy > 4*g.blocked {
		g.effort = max(g.effort-1, light)
	} else if 2*g.blocked > elapsed && g.blocked > 3*g.busy {
		g.effort = min(g.effort+1, heavy)
	}
	g.since, g.busy, g.blocked = time.Time{}, 0, 0
}
