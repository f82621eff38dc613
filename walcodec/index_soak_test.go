//go:build soak

package walcodec

import (
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestSoakIndexesOfEachMajor(t *testing.T) { pgtest.ForEachMajor(t, checkIndexes) }
