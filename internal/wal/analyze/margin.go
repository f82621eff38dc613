package analyze

import (
	"maps"
	"math"
)

// This file says how far a figure that was scaled up from a sample may be off.

// series has what each sampled unit, such as a segment, adds to a total. Units that add nothing may be missing.
type series map[int]float64

// growth turns a running total into a series.
type growth struct {
	series
	total int64
}

// note takes the total as it is after a unit.
func (g *growth) note(unit int, total int64) {
	if total == g.total {
		return
	}
	if g.series == nil {
		g.series = series{}
	}
	g.series[unit], g.total = float64(total-g.total), total
}

// plus returns s and a multiple of another.
func (s series) plus(factor float64, other series) series {
	sum := make(series, len(s))
	maps.Copy(sum, s)
	for unit, value := range other {
		sum[unit] += factor * value
	}
	return sum
}

// margin returns half the width of a 95% interval for the total over all units, of which n were sampled. It
// takes the sample for a random one. Ours is spread evenly, which does better wherever the load changes slowly.
func (s series) margin(n int, all float64) float64 {
	if n < 2 || float64(n) >= all {
		return 0
	}
	var sum, squares float64
	for _, value := range s {
		sum, squares = sum+value, squares+value*value
	}
	count := float64(n)
	variance := max(0, squares-sum*sum/count) / (count - 1)
	return student(count-1) * all * math.Sqrt(variance/count*(1-count/all))
}

// student returns the 97.5th percentile of Student's t, by its series in the degrees of freedom. From 3 on it is right to 1%.
func student(freedom float64) float64 {
	return 1.96 + (2.372+(2.823+2.556/freedom)/freedom)/freedom
}
