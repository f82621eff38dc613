package mix

import "math"

// Base is how many values a digit has. A slot's sixteenth number is its tag.
const Base = 15

// A slot is what one context has learnt about one digit. It fills a vector register.
type slot struct {
	costs       [Base]int16 // in 2048ths of a bit
	uses, check uint8
}

// rateAfter returns how fast a slot learns that has been used n times.
func rateAfter(n int) int16 { return int16(160 + 7552/(n+4)) }

func saturated(v int32) int32 { return max(math.MinInt16, min(v, math.MaxInt16)) }

// step predicts a digit from the sum of its contexts' costs, and moves each of them down the
// gradient of the error. It returns the digit's part of the coder's width. A digit of Base stands
// for the one that the code points to. stepAVX2 is its twin.
func (c *Coder) step(contexts *Contexts, node, digit uint32) (coded uint32, below, share uint64) {
	var (
		found [len(contexts)]slot
		sums  [Base]int32
	)
	for i, context := range contexts {
		s, check := &found[i], uint8(context>>7+node)
		if *s = c.slots[context>>c.shift^node]; s.check != check {
			*s = slot{check: check}
		}
		for d, cost := range &s.costs {
			sums[d] = saturated(sums[d] + int32(cost))
		}
	}
	least := sums[0]
	for _, sum := range &sums {
		least = min(least, sum)
	}
	var weights [Base]uint32
	total := uint32(Base)
	for d, sum := range &sums {
		excess := uint32(sum - least)
		weights[d] = (4096 - excess&2047) >> (excess >> 11)
		total += weights[d]
	}

	unit := c.width / uint64(total)
	for coded = 0; ; coded++ {
		share = unit * uint64(weights[coded]+1)
		if coded == digit || digit == Base && (c.code-below < share || coded == Base-1) {
			break
		}
		below += share
	}

	var misses [Base]int32
	for d, weight := range &weights {
		misses[d] = int32(weight * (1 << 28 / total) >> 13)
	}
	misses[coded] -= 1 << 15
	for i, context := range contexts {
		s := &found[i]
		rate := int32(c.rates[s.uses])
		for d, miss := range &misses {
			s.costs[d] = int16(saturated(int32(s.costs[d]) + (miss*rate+1<<14)>>15))
		}
		s.uses = min(s.uses, math.MaxUint8-1) + 1
		c.slots[context>>c.shift^node] = *s
	}
	return coded, below, share
}
