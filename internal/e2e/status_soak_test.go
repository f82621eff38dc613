//go:build soak

package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"filippo.io/age"

	"github.com/pgcinch/pgcinch/internal/backup/status"
	"github.com/pgcinch/pgcinch/internal/backup/verify"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestSoakStatusAndVerifyAcceptWhatExpireLeaves(t *testing.T) {
	t.Parallel()
	primary := startSmall(t, 0)
	primary.take("")
	primary.advance()
	pinned, then := primary.take("--pin"), primary.ledger()
	primary.advance()
	primary.take("")
	primary.write(35_000) // more than one of verify's blocks
	primary.take("")
	primary.write(35_000)
	primary.archiveAll()
	w := primary.shell()
	w.ok("pgcinch expire --window 1ms; pgcinch wal verify")
	if r := primary.status(""); len(r.Spans) != 2 || len(r.Backups) != 2 || len(r.Warnings) > 0 || len(primary.verify("").Spans) != 2 {
		t.Errorf("got %+v", r)
	}
	primary.restore("--backup " + pinned.ID).recovers(then)
	primary.restore("").recovers(primary.ledger())
}

func TestSoakVerifyReadsAStandbysEncryptedBackup(t *testing.T) {
	t.Parallel()
	primary := startSmall(t, 0)
	primary.write(20_000) // a file with a map
	primary.take("")
	standby := primary.restore("--standby --primary-conninfo '" + primary.ConnInfo() + "'")
	standby.Start()
	primary.write(1500)
	primary.SQL("CHECKPOINT")
	standby.catchUpWith(primary)
	identity, err := age.GenerateX25519Identity()
	pgtest.Must(t, err)
	w := primary.shell()
	w.write("key", []byte(identity.String()))
	key := "-i " + w.path("key")
	b := standby.take("-r " + identity.Recipient().String())
	if r := primary.status(""); !r.Backups[1].Usable || r.Backups[1].OwnWAL == 0 || !primary.verify(key).Backups[1].Usable {
		t.Errorf("got %+v", r)
	}
	primary.restore(key, b.ID).recovers(primary.ledger())
	w.want(failure, "pgcinch verify", "--identity")

	pgtest.Must(t, os.Remove(filepath.Join(primary.archive, "backups/keys", b.ID+".age")))
	primary.status("", status.UnusableBackup)
	primary.verify(key, verify.DamagedObject, status.UnusableBackup)
}

// Every file is sound, and the names show no gap.
func TestSoakVerifyFindsWALThatNoRecoveryPasses(t *testing.T) {
	t.Parallel()
	primary := startSmall(t, 0)
	primary.take("")
	primary.write(5)
	primary.Configure("wal_level = minimal", "archive_mode = off", "max_wal_senders = 0")
	primary.Restart()
	primary.Configure("wal_level = replica", "archive_mode = on", "max_wal_senders = 5")
	primary.Restart()
	primary.advance()
	r := primary.verify("", verify.BadWAL, status.NoRecovery)
	wantPhrases(t, r.Problems[0].Text, "wal_level = minimal")
	primary.refuses("", "wal_level = minimal")
}
