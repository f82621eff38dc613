package smallzstd

import (
	"bytes"
	"math/rand/v2"
	"os/exec"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// checkWithLibzstd comes last in a test, since it skips the rest if there is no zstd program.
func checkWithLibzstd(t *testing.T, frames, want []byte) {
	t.Helper()
	pgtest.Need(t, "zstd")
	zstd := exec.CommandContext(t.Context(), "zstd", "-dc")
	zstd.Stdin = bytes.NewReader(frames)
	if got, err := zstd.Output(); err != nil || !bytes.Equal(got, want) {
		t.Errorf("zstd gave %d bytes that differ from the %d that were coded: %v", len(got), len(want), err)
	}
}

// noise returns random bytes below alphabet.
func noise(random *rand.Rand, size, alphabet int) []byte {
	p := make([]byte, size)
	for i := range p {
		p[i] = byte(random.IntN(alphabet))
	}
	return p
}
