//go:build soak

package toast

import (
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestSoakValuesOfEveryMajor(t *testing.T) { pgtest.ForEachMajor(t, checkServer) }
