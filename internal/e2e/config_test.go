package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestAServerArchivesAndRecoversByTheConfigurationFile(t *testing.T) {
	w := workspace{t, pgtest.TempDir(t)}
	key, err := age.GenerateX25519Identity()
	pgtest.Must(t, err)
	w.ok("mkdir -p pgcinch/main pgcinch/other")
	w.write("pgcinch/main.key", []byte(key.String()))
	// The servers inherit these. Nothing else tells their commands where the archive is.
	t.Setenv("XDG_CONFIG_HOME", w.dir)
	t.Setenv("PATH", filepath.Dir(pgcinchPath)+":/usr/bin:/bin")

	primary := cluster{pgtest.Init(t, pgtest.Options{SegmentMiB: 1, Config: []string{
		"archive_mode = on", "archive_command = 'pgcinch wal push %p'", "restore_command = 'pgcinch wal fetch %f %p'",
	}}), t, w.path("pgcinch/main")}
	configure := func(dataDir, more string) {
		w.write("pgcinch/pgcinch.yaml", fmt.Appendf(nil, `clusters:
  other: {data-directory: /other, archive: other}
  main:
    data-directory: %s
    archive: main
    recipient: %s
    identity: main.key
%s`, dataDir, key.Recipient(), more))
	}
	configure(primary.DataDir, "")
	primary.Start()
	restored := primary.backup()
	primary.SQL("CREATE TABLE t AS SELECT generate_series(1, 50000)")
	last := primary.archiveAll()
	primary.Stop()
	w.wantFiles("pgcinch/other", "")
	w.ok("pgcinch wal fetch --cluster main " + last + " dest")
	w.want(abort, "pgcinch wal fetch --config /dev/null --archive pgcinch/main "+last+" dest2", "encrypted")

	restored.wantAbortAt("", "no cluster in", "other, main")
	configure(restored.DataDir, "    prefech: 4\n")
	restored.wantAbortAt("", `pgcinch.yaml, line 8: unknown key "prefech"`)
	w.ok("echo text | pgcinch compress | pgcinch decompress")
	configure(restored.DataDir, "")
	restored.recoverAndPromote()
	if got := restored.SQL("SELECT count(*) FROM t"); got != "50000" {
		t.Errorf("%s of 50000 rows were recovered", got)
	}
}

func TestTheDatabasePasswordCanComeFromAFile(t *testing.T) {
	t.Parallel()
	w := workspace{t, pgtest.TempDir(t)}
	server := pgtest.Init(t, pgtest.Options{SegmentMiB: 1})
	pgtest.WriteFile(t, server.DataDir+"/pg_hba.conf", []byte("local all postgres trust\nlocal all,replication r scram-sha-256\n"))
	server.Start()
	server.SQL("CREATE ROLE r LOGIN REPLICATION PASSWORD 'right hunter2'")
	w.write("c.yaml", []byte("dbname: "+server.ConnInfo()+" user=r\nenvironment-files:\n  PGPASSWORD: password\n"))
	const create = "env -u HOME pgcinch wal receive --config c.yaml --create-slot --slot s 2>&1"

	w.write("password", []byte("wrong hunter2\n"))
	if out := w.want(failure, create); !strings.Contains(out, "password authentication failed") || strings.Contains(out, "hunter2") {
		t.Errorf("with a wrong password: %s", out)
	}
	w.write("password", []byte("\uFEFFright hunter2\r\n"))
	w.ok(create)
	if got := server.SQL("SELECT slot_name FROM pg_replication_slots"); got != "s" {
		t.Errorf("the slots are %q", got)
	}
}
