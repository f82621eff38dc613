package analyze

import (
	"maps"
	"slices"
	"time"
)

// mark is a commit at which the bytes so far are known.
type mark struct {
	time     time.Time
	walBytes int64
	skipped  int // how many segments the sample has left out before it
}

// hours keeps the first and the last commit of each hour in each row of segments that was read.
type hours []mark

func (h *hours) add(m mark) {
	isLike := func(other mark) bool {
		return other.skipped == m.skipped && other.time.Truncate(time.Hour).Equal(m.time.Truncate(time.Hour))
	}
	if n := len(*h); n >= 2 && isLike((*h)[n-1]) && isLike((*h)[n-2]) {
		*h = (*h)[:n-1]
	}
	*h = append(*h, m)
}

// longestSpread keeps a clock that jumps by years from making a row for each hour between.
const longestSpread = 400 * 24 * time.Hour

// sum gives WAL to the hour of the next commit, and spreads that of skipped segments evenly over the time between
// the commits around them. end is the state after the last segment, and a skipped one counts as perSegment.
func (h hours) sum(end mark, perSegment float64) []Hour {
	if len(h) == 0 {
		return []Hour{}
	}
	byHour := map[int64]float64{}
	last := mark{time: h[0].time}
	end.time = h[len(h)-1].time
	for _, m := range append(slices.Clone(h), end) {
		bytes := float64(m.walBytes-last.walBytes) + float64(m.skipped-last.skipped)*perSegment
		span, hour := m.time.Sub(last.time), m.time.Truncate(time.Hour)
		for rate, at := bytes/span.Seconds(), last.time; m.skipped > last.skipped && span < longestSpread && at.Before(hour); {
			next := at.Truncate(time.Hour).Add(time.Hour)
			share := rate * next.Sub(at).Seconds()
			byHour[at.Truncate(time.Hour).Unix()] += share
			bytes, at = bytes-share, next
		}
		byHour[hour.Unix()] += bytes
		last = m
	}
	var all []Hour
	for _, start := range slices.Sorted(maps.Keys(byHour)) {
		all = append(all, Hour{time.Unix(start, 0).UTC(), whole(byHour[start])})
	}
	return all
}
