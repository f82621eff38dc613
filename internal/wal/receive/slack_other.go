//go:build !linux

package receive

func relaxTimers() {}
