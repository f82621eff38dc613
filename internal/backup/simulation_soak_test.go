//go:build soak

package backup

import "testing"

func TestSoakThousandsOfSimulatedHistories(t *testing.T) { checkHistories(t, 2000) }
