// Package gctune fits Go's use of memory to a short process or a long-lived server.
package gctune

import (
	"os"
	"runtime"
	"runtime/debug"
)

const (
	// reserved is more than a 16 MiB segment needs. What is never touched costs nothing.
	reserved = 192 << 20
	// smallestHeap is the size at which the runtime first collects with GOGC=100.
	smallestHeap = 4 << 20
	// steadyPercent is low because the heap is a few large buffers, which are quick to mark.
	steadyPercent = 20
)

// Prepare is for a process that codes a segment and exits, and would spend a third
// of its time on page faults and on collecting garbage. It asks for huge pages under the
// first part of the heap, and collects nothing until that is used up. It does nothing if GOGC is set.
func Prepare() {
	if os.Getenv("GOGC") != "" {
		return
	}
	// With more processors, the collection would start a worker on each, and wake one for each span that it sweeps.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	// The advice outlives the allocation, and whatever is allocated next reuses its addresses.
	debug.SetGCPercent(-1)
	preferHugePages(make([]byte, reserved))
	debug.FreeOSMemory()

	debug.SetGCPercent(100 * reserved / smallestHeap)
	runtime.AddCleanup(new([64]byte), func(percent int) { debug.SetGCPercent(percent) }, steadyPercent)
}

// Tighten is for a server with many connections, whose memory Go would
// otherwise let double between collections. It does nothing if GOGC is set.
func Tighten() {
	if os.Getenv("GOGC") == "" {
		// Without ballast, a small heap would be collected every few connections. It is never touched, so it costs no memory.
		ballast = make([]byte, 16<<20)
		debug.SetGCPercent(steadyPercent)
	}
}

var ballast []byte //nolint:unused // it only has to stay reachable

// GiveBack returns all that is unused to the system. In a server that has fallen
// quiet nothing is allocated, and so Go would keep it for minutes.
func GiveBack() {
	runtime.GC() // pools take two collections to empty
	debug.FreeOSMemory()
}
