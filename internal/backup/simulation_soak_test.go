//go:build soak

package backup_test

import "testing"

func TestSoakThousandsOfSimulatedHistories(t *testing.T) { checkHistories(t, 2000) }
