package column

import (
	"math/bits"

	"github.com/pgcinch/pgcinch/internal/sys/simd"
)

// MaxSample is the most values from which a column's plan may be chosen.
const MaxSample = 512

// sample holds some of a column's values, each with the one before it.
type sample struct {
	values, previous []uint64
	columnSize       int
}

func (e *Encoder) sample(values []uint64) sample {
	n := len(values) - 1
	size := min(n, e.Effort.Sample, 32+n/8)
	s := sample{e.words.take(size), e.words.take(size), len(values)}
	for i := range size {
		at := i
		if size < n {
			at = samplePosition(i, size, n)
		}
		s.previous[i], s.values[i] = values[at], values[at+1]
	}
	return s
}

// commonest returns a value and how often the sample has it. If any value
// makes up most of the sample, it is that one.
func (s sample) commonest() (value uint64, count int) {
	lead := 0
	for _, v := range s.values {
		if lead == 0 {
			value = v
		}
		if v == value {
			lead += 2
		}
		lead--
	}
	for _, v := range s.values {
		if v == value {
			count++
		}
	}
	return value, count
}

// repeats counts the values that equal the one before.
func (s sample) repeats() (count int) {
	for i, v := range s.values {
		if v == s.previous[i] {
			count++
		}
	}
	return count
}

// step returns the greatest common divisor of the distances between the values.
func (s sample) step() (divisor uint64) {
	for _, v := range s.values {
		for distance := max(v, s.previous[0]) - min(v, s.previous[0]); distance != 0; {
			divisor, distance = distance, divisor%distance
		}
		if divisor == 1 {
			break
		}
	}
	return divisor
}

// transforms is a set of the operations that may still be applied to a column.
type transforms uint16

const (
	mayScale      transforms = 1 << intsScale
	mayDelta      transforms = 1 << intsDelta
	maySplit      transforms = 1 << intsSplit
	mayDictionary transforms = 1 << intsDictionary
	maySparse     transforms = 1 << intsSparse
	mayRuns       transforms = 1 << intsRuns

	anyTransform = mayScale | mayDelta | maySplit | mayDictionary | maySparse | mayRuns
	// forCounts suits lengths, gaps and indexes, which have no inner structure.
	forCounts = mayDelta | maySparse | mayRuns
)

// lowWidth is where a number of width bytes is split: at the largest power of two below it.
func lowWidth(width int) int { return 1 << (bits.Len(uint(width-1)) - 1) }

// chooseWithScale is choose for whole values, which may also have a common step.
func (e *Encoder) chooseWithScale(s sample, width int, allowed transforms) (op byte, step uint64) {
	op, least := e.choose(s, 0, width, allowed)
	if lowest, highest := simd.Bounds(s.values); allowed&mayScale == 0 || highest-lowest < 256 {
		return op, 0
	}
	if step = s.step(); step <= 1 {
		return op, 0
	}
	scaled := sample{e.words.take(len(s.values)), e.words.take(len(s.values)), s.columnSize}
	for i, v := range s.values {
		scaled.values[i], scaled.previous[i] = v/step, s.previous[i]/step
	}
	if _, c := e.choose(scaled, 0, width, mayDelta); c < least {
		op = intsScale
	}
	return op, step
}

// choose returns the cheapest way to code width bytes of the sample's values,
// starting shift bits up, and what that would cost for the sample. intsBins
// stands for coding them as they are.
func (e *Encoder) choose(s sample, shift uint, width int, allowed transforms) (op byte, least cost) {
	defer e.words.release(e.words.used)
	values, differences := e.words.take(len(s.values)), e.words.take(len(s.values))
	mask, unused := widthMask(width), 64-8*uint(width)
	varying := uint64(0)
	for i, v := range s.values {
		values[i] = v >> (shift & 63) & mask
		differences[i] = simd.Fold(values[i]-s.previous[i]>>(shift&63), unused)
		varying |= values[i] ^ values[0] | differences[i]
	}
	if varying == 0 {
		return intsBins, 0
	}

	n := cost(len(values))
	op, least = intsBins, min(e.flatCost(values, s.columnSize), n*bitsCost(8*width))
	try := func(candidate byte, c cost) {
		if c < least {
			op, least = candidate, c
		}
	}
	if allowed&mayDelta != 0 {
		try(intsDelta, e.flatCost(differences, s.columnSize)+n*bit/16)
	}
	if varying < 256 || least < 3*e.leastSaving(len(values))/2 {
		return op, least
	}
	if e.Extended && allowed&mayScale != 0 && varying>>(8*width-1) != 0 && width > 1 {
		for i, v := range values {
			differences[i] = simd.Fold(v, unused)
		}
		try(intsSigned, e.flatCost(differences, s.columnSize)+n*bit/16)
	}
	if allowed&mayDictionary != 0 {
		try(intsDictionary, e.dictionaryCost(values, width, s.columnSize))
	}
	if allowed&maySplit != 0 {
		low := lowWidth(width)
		_, lowCost := e.choose(s, shift, low, allowed)
		_, highCost := e.choose(s, shift+8*uint(low), width-low, allowed)
		try(intsSplit, lowCost+highCost+min(lowCost, highCost, e.leastSaving(len(values))))
	}
	return op, least
}

// leastSaving is what one more pass over n values has to save to be worth its time.
func (e *Encoder) leastSaving(n int) cost {
	if e.Effort.Fast {
		return bitsCost(6 * n)
	}
	return bitsCost(n) / 3
}

// flatCost estimates what values cost as bytes or bins.
func (e *Encoder) flatCost(values []uint64, columnSize int) cost {
	lowest, highest := simd.Bounds(values)
	if highest-lowest > maxBinned {
		return bitsCost(64 * len(values))
	}
	precision := uint(maxPrecision)
	if highest-lowest >= 256 {
		precision = binPrecision(highest-lowest, 2)
	}
	var counts [256]uint16
	seen, extra := e.seen[:0], uint(0)
	for _, v := range values {
		token, n := binOf(v-lowest, precision)
		if counts[token] == 0 {
			seen = append(seen, uint16(token))
		}
		counts[token]++
		extra += n
	}
	total, _ := entropy(counts[:], seen, len(values), columnSize)
	return total + bitsCost(int(extra))
}

// entropy estimates the cost of a sample with these counts, code table included,
// and returns how many symbols it has only once.
func entropy(counts, seen []uint16, sampleSize, columnSize int) (total cost, singles int) {
	total = cost(sampleSize) * log2(uint32(sampleSize))
	for _, symbol := range seen {
		if count := counts[symbol]; count == 1 {
			singles++
		} else {
			total -= cost(count) * log2(uint32(count))
		}
	}
	// Each symbol seen once hints at others that the sample has missed.
	const unseenCost = 12 * bit / 5
	return total + cost(singles)*unseenCost + cost(len(seen)*sampleSize)*symbolTableCost/cost(columnSize), singles
}

func (e *Encoder) dictionaryCost(values []uint64, width, columnSize int) cost {
	const slots = 2 * MaxSample
	var counts [slots]uint16
	seen := e.seen[:0]
	for i, v := range values {
		slot := hash(v) >> 32 % slots
		for counts[slot] != 0 && e.slotValues[slot] != v {
			slot = (slot + 1) % slots
		}
		if counts[slot] == 0 {
			if seen = append(seen, uint16(slot)); len(seen) > 16+2*i/3 {
				return bitsCost(128 * len(values))
			}
		}
		counts[slot]++
		e.slotValues[slot] = v
	}
	total, singles := entropy(counts[:], seen, len(values), columnSize)
	entries := len(seen) + singles*(columnSize-len(values))/(4*len(values))
	return total + bitsCost(8*width*entries*len(values))/cost(columnSize) + cost(len(values))*bit/8
}
