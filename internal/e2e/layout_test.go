package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/firstrelease"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// Each fixture is what a release stored of a real server's WAL: an archive in every codec with an
// open segment in its spool, or with a pack, and an encrypted one. None is ever changed or removed.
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
			pgcinch wal verify --archive encrypted --identity test-identity
			while read -r _ name; do pgcinch wal fetch --archive plain $name $name; done <SHA256SUMS
			sha256sum --check --strict SHA256SUMS

			name=$(basename $(find encrypted -name "*.cinch.age") .cinch.age)
			pgcinch wal fetch --archive encrypted --identity test-identity $name decrypted
			cmp decrypted $name
			pgcinch wal push --archive plain $name
			pgcinch wal push --archive encrypted --recipient $(sed -n 's/^# public key: //p' test-identity) $name`)
	}
}

func TestTheFirstReleaseReadsItsOwnLayoutAndAbortsOnANewerOne(t *testing.T) {
	t.Parallel()
	old := firstrelease.Binary(t)
	primary := startSource(t, 0, "archive_mode = on")
	w, oldFetch := primary.shell(), strings.Replace(fetchCommand(primary.archive), pgcinchPath, old, 1)
	primary.Configure(setting("archive_command", strings.Replace(pushCommand(primary.archive), pgcinchPath, old, 1)))
	primary.SQL("SELECT pg_reload_conf()")
	dropped := primary.backup()
	primary.advance()

	// Everything that this release does to the archive, short of an upgrade.
	primary.Configure(setting("archive_command", pushCommand(primary.archive)), synchronous)
	primary.SQL("SELECT pg_reload_conf()")
	receiver := primary.receive("--synchronous --spool " + w.path("spool") + withSlot)
	backup := primary.backup()
	primary.advance()
	primary.write(5)
	w.want(success, "pgcinch wal convert --codec lz4 && pgcinch wal convert --codec cinch && pgcinch wal prune "+backup.labelFile(), dropped.labelFile())
	w.ok(old + " wal verify")
	backup.copyOf().with(setting("restore_command", oldFetch)).wantLedger(primary.ledger())

	wantPhrases(t, w.ok("pgcinch upgrade; pgcinch upgrade; pgcinch wal list"), "has layout 2", "; 0 files moved", "Layout")
	primary.advance()
	primary.write(5)
	want := primary.ledger()
	primary.Crash()
	receiver.stop()
	w.want(failure, old+" wal push "+primary.DataDir+"/pg_wal/0*.backup", "newer pgcinch")
	backup.with(setting("restore_command", oldFetch)).wantAbortAt("00000002.history", "newer pgcinch")
	backup.with(setting("restore_command", fetchCommand(primary.archive))).wantLedger(want)
}

func TestTheFirstReleaseReadsFilesCompressedForItsLayout(t *testing.T) {
	t.Parallel()
	old, w := firstrelease.Binary(t), workspace{t, pgtest.TempDir(t)}
	pgtest.Must(t, os.CopyFS(w.path("fixtures"), os.DirFS("../../walcodec/testdata")))
	w.ok(`pgcinch decompress -c fixtures/*.cinch >wal
		for level in fast default max; do pgcinch compress --layout 1 --level $level <wal | ` + old + ` decompress | cmp - wal; done`)
	w.want(failure, "pgcinch compress wal; "+old+" decompress -o again wal.cinch", "kind 3", "upgrade")
}
