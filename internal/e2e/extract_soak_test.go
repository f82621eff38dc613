//go:build soak

package e2e

import (
	"fmt"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestSoakExtractOnEachMajor(t *testing.T) {
	pgtest.ForEachMajor(t, func(t *testing.T, major int) {
		t.Parallel()
		t.Run("shop", func(t *testing.T) { extractShop(t, major) })
		t.Run("moved", func(t *testing.T) { extractMoved(t, major) })
		t.Run("changed", func(t *testing.T) { extractIntoChanged(t, major) })
		for seed := uint64(2); seed <= 3; seed++ {
			t.Run(fmt.Sprint("history", seed), func(t *testing.T) { extractHistory(t, major, seed, 3) })
		}
	})
}
