//go:build !purego

package simd

import "golang.org/x/sys/cpu"

// hasVectors is a variable so that tests can compare the two paths.
var hasVectors = cpu.X86.HasAVX2 && cpu.X86.HasSSE42

// vectorShare returns how many of n elements the assembly takes: whole groups of 8.
func vectorShare(n int) int {
	if !hasVectors {
		return 0
	}
	return max(n, 0) &^ 7
}

func vectorVarying(mask *[Window]byte, buf []byte, places []Place) bool {
	return hasVectors && len(buf) >= Window && varyingAVX2(mask, &buf[0], uint64(len(buf)-Window), &places[0].Origin, len(places))
}

func vectorBounds(values []uint64) (lowest, highest uint64, done int) {
	if done = vectorShare(len(values)); done == 0 {
		return values[0], values[0], 0
	}
	var lanes [2][4]uint64
	boundsAVX2(&lanes, &values[0], done)
	low, high := &lanes[0], &lanes[1]
	return min(low[0], low[1], low[2], low[3]), max(high[0], high[1], high[2], high[3]), done
}

func vectorDifferences(marks []byte, values, others []uint64) (done int) {
	if done = vectorShare(len(values)); done == 0 {
		return 0
	}
	if len(others) == 1 {
		v := others[0]
		differencesAVX2(&marks[0], &values[0], &(&[8]uint64{v, v, v, v, v, v, v, v})[0], 0, done)
	} else {
		differencesAVX2(&marks[0], &values[0], &others[:len(values)][0], 64, done)
	}
	return done
}

func vectorFoldSteps(values []uint64, unused uint) (done int) {
	if done = vectorShare(len(values) - 1); done > 0 {
		foldStepsAVX2(&values[0], uint64(unused&63), done)
	}
	return done
}

func vectorNarrow8(dst []byte, values []uint64, base uint64) (done int) {
	if done = vectorShare(len(values)); done > 0 {
		narrow8AVX2(&dst[0], &values[0], base, done)
	}
	return done
}

func vectorWiden8(dst []uint64, values []byte, base uint64) (done int) {
	if done = vectorShare(len(values)); done > 0 {
		widen8AVX2(&dst[0], &values[0], base, done)
	}
	return done
}

func vectorNarrow32(dst []uint32, values []uint64) (done int) {
	if done = vectorShare(len(values)); done > 0 {
		narrow32AVX2(&dst[0], &values[0], done)
	}
	return done
}

func vectorWiden32(dst []uint64, values []uint32) (done int) {
	if done = vectorShare(len(values)); done > 0 {
		widen32AVX2(&dst[0], &values[0], done)
	}
	return done
}

func vectorFill(dst []uint64, v uint64) (done int) {
	if done = vectorShare(len(dst)); done > 0 {
		fillAVX2(&dst[0], v, done)
	}
	return done
}

// vectorCRC leaves long bodies to the standard library, which works on three parts of them at once.
func vectorCRC(body []byte, head *[20]byte) (uint32, bool) {
	if !hasVectors || len(body) > 1024 {
		return 0, false
	}
	return crcSSE42(body, head), true
}

func vectorMixLanes(sums *[Lanes]uint32, data []byte) bool {
	if !hasVectors || len(data) < 4*Lanes {
		return false
	}
	mixLanesAVX2(sums, &data[0], len(data)/(4*Lanes))
	return true
}
