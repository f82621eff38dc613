//go:build !purego

package simd

import "golang.org/x/sys/cpu"

func vectorLink(links []uint16, src []byte, latest *LinkTable, first uint32) (done int) {
	// It takes whole groups of 64, and reads 8 bytes past their last position.
	if done = vectorShare(len(src)-8) &^ 63; done > 0 {
		linkAVX2(&links[0], &src[0], &latest[0], first, done)
	}
	return done
}

func vectorPglz(s *PglzState, dst, src []byte, links []uint16, rounds int) {
	// A turn reads 32 bytes after at most 8 literals.
	if last := len(src) - 40; hasVectors && cpu.X86.HasBMI1 && s.In <= last {
		pglzAVX2(&s.In, &dst[0], &src[0], &links[0], last, rounds)
	}
}

func vectorLZ4(s *LZ4State, dst, src []byte, latest *[1 << 13]uint32, factor, mask uint64) {
	// A match ends at most 32 bytes after last, and so before the 12 bytes in which none may start.
	if last := len(src) - 48; hasVectors && cpu.X86.HasBMI1 && s.At < last {
		lz4AVX2(&s.At, &dst[0], &src[0], &latest[0], factor, mask, last)
	}
}
