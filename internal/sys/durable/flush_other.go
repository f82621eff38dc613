//go:build !linux

package durable

import "os"

// StartFlush does nothing where the system has no way to begin a flush without waiting for it.
func StartFlush(*os.File, int64, int64) {}
