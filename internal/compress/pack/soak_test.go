//go:build soak

package pack

import (
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestSoakDaysOfEachVersion(t *testing.T) {
	pgtest.ForEachMajor(t, func(t *testing.T, major int) {
		checkDays(t, major)
		checkDays(t, major, "wal_level = logical", "wal_compression = on")
	})
}
