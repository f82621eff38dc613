// Package firstrelease builds the first release's program from the repository's history,
// for tests of compatibility.
package firstrelease

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

const commit = "d2bef6b000b068df52ffcb3172de00d8728b58a5"

// Binary returns the program's path. It is built once, and kept beside the servers.
func Binary(t testing.TB) string {
	t.Helper()
	if testing.Short() {
		t.Skip("builds the first release, which -short leaves out")
	}
	if exec.Command("git", "cat-file", "-e", commit).Run() != nil {
		pgtest.Missing(t, "the repository's history (git fetch --unshallow)")
	}
	path, err := build()
	pgtest.Must(t, err)
	return path
}

var build = sync.OnceValues(func() (string, error) {
	path := filepath.Join(pgtest.CacheDir(), "pgcinch-"+commit[:7])
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	const script = `set -e; umask 022; mkdir -p "${2%/*}"; source=$(mktemp -d); trap 'rm -rf "$source"' EXIT
		git -C "$(git rev-parse --show-toplevel)" archive "$1" | tar -x -C "$source"
		GOWORK=off CGO_ENABLED=0 go -C "$source" build -o "$2.$$" ./cmd/pgcinch
		mv "$2.$$" "$2"`
	if out, err := exec.Command("sh", "-c", script, "sh", commit, path).CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the first release: %w\n%s", err, out)
	}
	return path, nil
})
