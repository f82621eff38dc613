//go:build soak

package e2e

import "testing"

func TestSoakEventsOfRandomHistories(t *testing.T) {
	forEachMajor(t, func(t *testing.T, major int) {
		testEventsOfRandomHistory(t, major, uint64(major), 400)
	})
}
