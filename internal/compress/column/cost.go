package column

import "math/bits"

// cost is a size in 256ths of a bit. Floating point would let the plan, and so
// the output, differ between processors.
type cost int64

const bit cost = 256

// symbolTableCost is about what a code table spends on each symbol.
const symbolTableCost = 5 * bit

func bitsCost(n int) cost { return cost(n) * bit }

// log2 is within 0.01 of the logarithm of n, which is not zero.
func log2(n uint32) cost {
	whole := bits.Len32(n) - 1
	fraction := cost(uint64(n) << 8 >> whole & 255)
	return bitsCost(whole) + fraction + fraction*(bit-fraction)*89>>16
}

// bitsOfShare is what count occurrences of one symbol among total cost together.
func bitsOfShare(count, total uint32) cost { return cost(count) * (log2(total) - log2(count)) }

func hash(v uint64) uint64 { return v * 0x9E3779B97F4A7C15 }

// samplePosition returns the i-th of count positions in [0, n), spread evenly
// but off any fixed stride, which a period in the data could match.
func samplePosition(i, count, n int) int {
	return (i*n + int(hash(uint64(i))>>40)%n) / count
}
