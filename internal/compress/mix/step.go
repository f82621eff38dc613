package mix

import (
	"math"
	"math/bits"
)

// Base is how many values a digit has. A slot's sixteenth number is its tag.
const Base = 15

// A slot is what one context has learnt about one digit. It fills a vector register.
type slot struct {
	costs       [Base]int16 // in 2048ths of a bit
	uses, check uint8
}

// rateAfter returns how fast a slot learns that has been used n times.
func rateAfter(n int) int16 { return int16(160 + 7552/(n+4)) }

// plus adds with saturation, which is rare.
func plus(a, b int16) int16 {
	sum := int32(a) + int32(b)
	if sum != int32(int16(sum)) {
		return int16(sum>>31) ^ math.MaxInt16
	}
	return int16(sum)
}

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
	}
	least := int32(math.MaxInt16)
	for d := range sums {
		sum := plus(plus(found[0].costs[d], found[1].costs[d]), found[2].costs[d])
		sums[d] = int32(plus(plus(plus(sum, found[3].costs[d]), found[4].costs[d]), found[5].costs[d]))
		least = min(least, sums[d])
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

	// Most digits are too unlikely for any rate to move their costs.
	const leastMiss = 8
	var misses [Base]int32
	moving, scale := uint16(1)<<coded, 1<<28/total
	for d, weight := range &weights {
		misses[d] = int32(weight * scale >> 13)
		moving |= uint16(uint32(leastMiss-1-misses[d])>>31) << d
	}
	misses[coded] -= 1 << 15
	var rates [len(contexts)]int32
	for i := range rates {
		rates[i] = int32(c.rates[found[i].uses])
	}
	for ; moving != 0; moving &= moving - 1 {
		d := min(bits.TrailingZeros16(moving), Base-1)
		for i, rate := range &rates {
			found[i].costs[d] = plus(found[i].costs[d], int16((misses[d]*rate+1<<14)>>15))
		}
	}
	for i, context := range contexts {
		s := &found[i]
		s.uses = min(s.uses, math.MaxUint8-1) + 1
		c.slots[context>>c.shift^node] = *s
	}
	return coded, below, share
}
