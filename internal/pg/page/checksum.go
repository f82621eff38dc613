package page

import "github.com/pgcinch/pgcinch/internal/sys/simd"

// ChecksumAt is the offset of pd_checksum.
const ChecksumAt = 8

// checksumSeeds is checksumBaseOffsets of checksum_impl.h.
var checksumSeeds = [simd.Lanes]uint32{
	0x5B1F36E9, 0xB8525960, 0x02AB50AA, 0x1DE66D2A, 0x79FF467A, 0x9BB9F8A3, 0x217E7CD2, 0x83E13D2C,
	0xF8D4474F, 0xE39EB970, 0x42C6AE16, 0x993216FA, 0x7B093B5D, 0x98DAFF3C, 0xF718902A, 0x0B1C9CDB,
	0xE58F764B, 0x187636BC, 0x5D7B3BB1, 0xE73DE7DE, 0x92BEC979, 0xCCA6C0B2, 0x304A0979, 0x85AA43D4,
	0x783125BB, 0x6CA8EAA2, 0xE407EAC6, 0x4B5CFC3E, 0x9FBF8C76, 0x15CA20BE, 0xF2CA9FD3, 0x959BD756,
}

// checksumTail is mixed in after the page.
var checksumTail [2 * 4 * simd.Lanes]byte

// Checksum returns what pd_checksum should be for a page that is the given block
// of its relation. It is never 0, and does not depend on what pd_checksum is now.
// The page may have any of PostgreSQL's block sizes, and is only read.
func Checksum(page []byte, block uint32) uint16 {
	sums := checksumSeeds
	// A word is XORed into its sum first, so this makes the field count as zero.
	sums[ChecksumAt/4] ^= uint32(le.Uint16(page[ChecksumAt:]))
	simd.MixLanes(&sums, page)
	simd.MixLanes(&sums, checksumTail[:])
	for _, sum := range &sums {
		block ^= sum
	}
	return uint16(block%65535 + 1)
}
