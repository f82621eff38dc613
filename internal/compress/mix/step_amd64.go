//go:build !purego

package mix

import "golang.org/x/sys/cpu"

// hasVectors is a variable so that tests can compare the two paths.
var hasVectors = cpu.X86.HasAVX2 && cpu.X86.HasBMI2

//go:noescape
func stepAVX2(slots *slot, shift uint32, contexts *Contexts, node uint32, rates *[256]int16, width, code uint64, digit uint32) (coded uint32, below, share uint64)

//go:noescape
func prefetchAVX2(slots *slot, shift uint32, contexts *Contexts, head *uint32)
