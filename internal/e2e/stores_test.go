package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/testutil/firstrelease"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
	"github.com/pgcinch/pgcinch/internal/testutil/s3test"
	"github.com/pgcinch/pgcinch/internal/testutil/stores"
)

// withStore returns a workspace whose commands reach an archive through the variables.
func withStore(t *testing.T, archive string, variables []string) workspace {
	t.Helper()
	quoted := []string{"PGCINCH_ARCHIVE=" + archive}
	for _, variable := range variables {
		quoted = append(quoted, "'"+variable+"'")
	}
	return withVariables(t, quoted...)
}

func TestRecoveryFromEachStore(t *testing.T) {
	t.Parallel()
	for _, kind := range stores.Kinds() {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			server := stores.Start(t, kind)
			primary := cluster{pgtest.Init(t, pgtest.Options{SegmentMiB: 1}), t, server.NewURL(t)}
			w := withStore(t, primary.archive, server.Env)
			withEnv := ". " + w.path(".variables") + "; exec "
			primary.Configure("archive_mode = on",
				setting("archive_command", withEnv+pushCommand(primary.archive)), setting("restore_command", withEnv+fetchCommand(primary.archive)))
			primary.Start()
			primary.SQL("CREATE TABLE ledger (n serial, filler text)")
			primary.write(1500)
			pruned := primary.archiveAll()
			restored := primary.backup()
			primary.write(3500)
			primary.archiveAll()
			want := primary.ledger()
			primary.Crash()

			w.ok("pgcinch wal prune --keep-backup " + restored.DataDir + "; pgcinch wal convert --codec none")
			wantPhrases(t, w.ok(packAll+" --any-codec; pgcinch wal verify"), "times smaller")
			w.want(absent, "pgcinch wal fetch "+pruned+" got")
			restored.wantLedger(want)
		})
	}
}

func TestAStoreWithoutConditionalWritesNeedsSingleWriter(t *testing.T) {
	t.Parallel()
	server := stores.Start(t, stores.S3)
	archive := server.NewURL(t)
	w := withStore(t, archive, server.Env)
	w.ok("pgcinch wal push " + w.writeFake(1))

	// The same archive at another endpoint is as one that was copied there, markers and all.
	backblaze := s3test.NewProxy(server.Endpoint)
	defer backblaze.Close()
	backblaze.Set(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Header.Get("If-None-Match") != "" {
			w.WriteHeader(http.StatusNotImplemented)
		} else {
			server.ServeHTTP(w, r)
		}
	})
	w = withStore(t, archive, server.EnvThrough(backblaze.URL))
	name := w.writeFake(2)
	w.want(failure, "pgcinch wal push "+name, "Backblaze B2", "--single-writer")
	w.ok("export PGCINCH_SINGLE_WRITER=true; " + pushAll + "; " + pushAll + "; pgcinch wal convert --codec lz4; " + fetchAll)
	w.want(failure, "echo changed | dd of="+name+" bs=1 seek=100 conv=notrunc; pgcinch wal push --single-writer --codec lz4 "+name, "differs")
}

func TestSFTPSaysWhatToDoAboutKeys(t *testing.T) {
	t.Parallel()
	server := stores.Start(t, stores.SFTP)
	w := withStore(t, server.NewURL(t), append(server.Env, "SSH_AUTH_SOCK="))
	stores.NewSSHKey(t, w.path("other"))
	w.want(abort, "pgcinch wal fetch --sftp-known-hosts /dev/null "+fakeName(1)+" got", "SHA256:", "--sftp-known-hosts")
	w.want(abort, "pgcinch wal fetch --sftp-key other "+fakeName(1)+" got", "authorized_keys")
}

func TestALeaseOnS3KeepsOutTheFirstRelease(t *testing.T) {
	old, server := firstrelease.Binary(t), stores.Start(t, stores.S3)
	server.Setenv(t)
	archive := server.NewURL(t)
	w, store := withStore(t, archive, nil), server.Open(t, archive)
	w.ok(old + " wal push " + w.writeFake(1))

	_, release, err := store.Lease(t.Context(), storage.Lease{Name: storage.Upkeep, Purpose: "a test"})
	pgtest.Must(t, err)
	w.want(failure, old+" wal convert --codec lz4", "locked")
	w.want(failure, "pgcinch wal convert --codec lz4", "locked", "a test")
	pgtest.Must(t, release())
	if listed := w.ok(old + " wal convert --codec lz4; " + fetchAll + "; " + old + " wal list"); !strings.Contains(listed, "lz4") {
		t.Errorf("nothing was converted:\n%s", listed)
	}
}
