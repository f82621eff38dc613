//go:build !amd64 || purego

package mix

var hasVectors = false

func stepAVX2(*slot, uint32, *Contexts, uint32, *[256]int16, uint64, uint64, uint32) (coded uint32, below, share uint64) {
	panic("this build has no assembly")
}

func prefetchAVX2(*slot, uint32, *Contexts, *uint32) {}
