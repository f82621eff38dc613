package e2e

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// at returns the cluster with another archive for its commands.
func (c cluster) at(archive string) cluster { return cluster{c.Server, c.t, archive} }

// keyFlags returns the flags that encrypt to a new key, and that decrypt with it.
func keyFlags(t *testing.T) (public, private string) {
	key, err := age.GenerateX25519Identity()
	pgtest.Must(t, err)
	path := filepath.Join(pgtest.TempDir(t), "key")
	pgtest.WriteFile(t, path, []byte(key.String()))
	return " --recipient " + key.Recipient().String(), " --identity " + path
}

func TestACopyFollowsAPromotionAndRecoversAlone(t *testing.T) {
	t.Parallel()
	old, offsite := startSmall(t, 0), pgtest.TempDir(t)
	first := old.take("--pin")
	w := old.shell()
	follower := w.start("pgcinch copy --follow --interval 50ms --metrics 127.0.0.1:0 --to " + offsite)
	follower.waitForPage("/metrics", `pgcinch_copy_backups_total 1\n`)
	arrives := func(object string) {
		follower.waitFor(object, func() bool { _, err := os.Stat(filepath.Join(offsite, object)); return err == nil })
	}
	arrives("backups/" + first.ID + ".pin")
	arrives(storedAs(old.advance()))
	old.Stop()
	live := old.restore("--takeover")
	live.recoverAndPromote()
	arrives(storedAs(live.advance()))
	second := live.take("")
	arrives("backups/" + second.ID + ".json")
	arrives(storedAs(live.advance()))
	follower.waitForPage("/healthz", "200")
	follower.stop()
	want := live.ledger()
	live.Stop()

	// A damaged bundle is never stored, and holds up nothing else.
	bundle := old.archive + "/backups/bundles/" + second.ID + ".000000"
	wantPhrases(t, w.want(failure, "mkdir other; printf damaged! | dd of="+bundle+" bs=1 seek=20 conv=notrunc; pgcinch copy --to other", "1 problem"), "and 1 backup", second.ID+" is not copied")
	w.ok("test ! -e other/backups/bundles/" + filepath.Base(bundle))

	pgtest.Must(t, os.RemoveAll(old.archive))
	live.at(offsite).restore("", second.ID, "on timeline 2").recovers(want)

	// Neither a backup nor WAL comes back once it has expired, and no backup comes without its WAL.
	w.ok("touch other/backups/" + second.ID + ".expired")
	wantPhrases(t, w.ok("pgcinch copy --archive "+offsite+" --to other"), "and 0 backups")
	wantPhrases(t, w.want(failure, "mkdir bare; rm -r "+offsite+"/00000001*; pgcinch copy --archive "+offsite+" --to bare"), first.ID+" is not copied: its segment")
}

func TestACopyRotatesKeys(t *testing.T) {
	t.Parallel()
	primary := startSmall(t, 0)
	primary.take("")
	primary.write(100)
	last := primary.take("")
	primary.advance()
	oldPublic, oldPrivate := keyFlags(t)
	newPublic, newPrivate := keyFlags(t)
	sealed, carried, rotated := pgtest.TempDir(t), pgtest.TempDir(t), pgtest.TempDir(t)
	w := primary.shell()
	wantPhrases(t, w.ok("pgcinch copy --to "+sealed+oldPublic), "2 backups")
	w.want(failure, "pgcinch copy --to "+sealed, "--recipient")
	wantPhrases(t, w.ok("pgcinch copy --archive "+sealed+" --to "+carried), "2 backups", "not checked")
	w.ok("pgcinch copy --archive " + sealed + " --to " + carried + oldPublic)
	w.want(failure, "pgcinch copy --to "+carried, "is encrypted")

	rotate := "pgcinch copy --archive " + carried + " --to " + rotated + newPublic
	w.want(failure, rotate, "--identity")
	w.ok(rotate + oldPrivate)
	// As after a kill just before the summaries, on a host that has lost its cache.
	wantPhrases(t, w.ok("rm "+rotated+"/backups/*.json; mkdir -m 700 cache; "+rotate+oldPrivate+" --cache-dir cache"), "0 WAL files and 2 backups")
	w.want(failure, "pgcinch copy --archive "+carried+" --to "+rotated, "encrypted anew")
	w.ok("pgcinch expire --window 1ms --archive " + rotated)
	primary.at(rotated).wantBackups(1)
	wantPhrases(t, w.ok(rotate+oldPrivate), "0 WAL files and 0 backups")
	w.ok("rm -r " + primary.archive + "/* " + sealed + "/* " + carried + "/*")

	oldKeys, err := seal.Load(nil, nil, strings.Fields(oldPrivate)[1:])
	pgtest.Must(t, err)
	for _, file := range pgtest.Files(t, rotated) {
		if file[0] != '0' && !strings.HasPrefix(file, "backups/keys/") {
			continue
		}
		stored, err := os.ReadFile(filepath.Join(rotated, file))
		pgtest.Must(t, err)
		if _, err := oldKeys.Decrypt(bytes.NewReader(stored)); !errors.Is(err, seal.ErrWrongIdentity) {
			t.Errorf("the old key gives %v for %s", err, file)
		}
	}
	restored := primary.at(rotated).restore(newPrivate, last.ID)
	restored.Run("pg_verifybackup", restored.DataDir)
	restored.recovers(primary.ledger())
}

func TestACopyOfWALHasNoGapsWhereverItIsKilled(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.ok("mkdir from to foreign; pgcinch wal push --archive foreign $SEG")
	var all []string
	for n := 1; n <= 4; n++ {
		w.ok("pgcinch wal push --archive from " + w.writeFake(n))
		all = append(all, storedAs(fakeName(n)))
	}
	const copyAll = " copy --archive from --to to"
	held := func() []string {
		return slices.DeleteFunc(pgtest.Files(t, w.path("to")), func(file string) bool { return file[0] != '0' })
	}
	w.killAtEachStep(copyAll, func() {
		if got := held(); !slices.Equal(got, all[:len(got)]) {
			t.Errorf("a killed copy has left %q", got)
		}
	})
	w.ok("diff -r from/0* to/0*")
	w.want(failure, "pgcinch copy --archive from --to foreign", "belongs to")
	w.want(failure, "pgcinch copy --archive from --to ./from", "to itself")

	w.ok("pgcinch wal prune --archive to --no-backup " + fakeName(3))
	w.ok("pgcinch wal push --archive from " + w.writeFake(5) + "; pgcinch wal push --archive from " + w.writeFake(6))
	pgtest.Must(t, os.Truncate(w.path("from/"+storedAs(fakeName(5))), 50))
	wantPhrases(t, w.want(failure, "pgcinch"+copyAll), "Copied 1 WAL file ", fakeName(5))
	if got, want := held(), []string{all[2], all[3], storedAs(fakeName(6))}; !slices.Equal(got, want) {
		t.Errorf("the copy holds %q, want %q", got, want)
	}
}
