//go:build soak

package e2e

import (
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
	"github.com/pgcinch/pgcinch/internal/testutil/stores"
)

func TestCopiesGoToS3AndComeBack(t *testing.T) {
	t.Parallel()
	server, primary, back := stores.Start(t, stores.S3), startSmall(t, 0), pgtest.TempDir(t)
	bucket := server.NewURL(t)
	w := withStore(t, primary.archive, append(server.Env, fence(t)...))
	public, private := keyFlags(t)
	for range 2 {
		primary.take("")
		primary.advance()
		wantPhrases(t, w.ok("pgcinch copy --to "+bucket+public), "and 1 backup.")
	}
	wantPhrases(t, w.ok("pgcinch copy --to "+bucket+public), "0 WAL files and 0 backups")
	wantPhrases(t, w.ok("pgcinch copy --archive "+bucket+" --to "+back+private), "and 2 backups")
	w.ok("rm -r " + primary.archive + "/*")
	primary.at(back).restore(private).recovers(primary.ledger())
}
