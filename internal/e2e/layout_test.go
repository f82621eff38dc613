package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// Each fixture is what a release stored of a real server's WAL: an archive in
// every codec with an open segment in its spool, and an encrypted one. None is ever changed or removed.
func TestEveryReleasedArchiveLayoutIsRead(t *testing.T) {
	fixtures, _ := filepath.Glob("testdata/archive-v*")
	if len(fixtures) == 0 {
		t.Fatal("testdata has no archive")
	}
	for _, fixture := range fixtures {
		w := workspace{t, pgtest.TempDir(t)}
		pgtest.Must(t, os.CopyFS(w.path("fixture"), os.DirFS(fixture)))
		w.ok(`umask 077; cp -R fixture/. .
			pgcinch wal verify --archive plain
			while read -r _ name; do pgcinch wal fetch --archive plain $name $name; done <SHA256SUMS
			sha256sum --check --strict SHA256SUMS

			name=$(basename encrypted/*.age .cinch.age)
			pgcinch wal fetch --archive encrypted --identity test-identity $name decrypted
			cmp decrypted $name
			pgcinch wal push --archive plain $name
			pgcinch wal push --archive encrypted --recipient $(sed -n 's/^# public key: //p' test-identity) $name`)
	}
}
