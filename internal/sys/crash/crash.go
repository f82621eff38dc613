// Package crash decides how the process ends when Go's runtime gives up.
//
// The runtime usually exits with status 2, which a recovering PostgreSQL server
// takes for the end of WAL. It can do so before any Go code of ours has run: when
// it cannot reserve memory or start a thread, or when SIGQUIT arrives early.
// A program that imports this package dies by SIGABRT instead, from its first
// instruction on; see start.s.
package crash

import (
	"os"
	"runtime/debug"
)

// BySignal makes every crash end in SIGABRT. It matters only where start.s is not built.
func BySignal() { debug.SetTraceback("crash") }

// ByStatus returns to Go's default: status 2, unless GOTRACEBACK says otherwise.
func ByStatus() {
	clearStartSetting()
	debug.SetTraceback(os.Getenv("GOTRACEBACK"))
}
