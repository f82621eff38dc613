//go:build soak

package toast

import (
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestSoakValuesOfEveryMajorOpen(t *testing.T) { pgtest.ForEachMajor(t, checkValuesOpen) }
