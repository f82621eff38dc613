//go:build soak

package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// It follows docs/guides/patroni.md.
const patroniConfig = `
scope: main
name: {name}
restapi: {listen: "127.0.0.1:{api}", connect_address: "127.0.0.1:{api}"}
raft: {data_dir: raft, self_addr: "{raft}", partner_addrs: [{partner}]}
watchdog: {mode: "off"}
bootstrap:
  dcs: {loop_wait: 1, ttl: 60, retry_timeout: 20}
  initdb: [{wal-segsize: "1"}, no-sync]
  method: {method}
  pgcinch:
    command: pgcinch restore --archive {archive} {flags}
    keep_existing_recovery_conf: true
postgresql:
  listen: 127.0.0.1:{port}
  data_dir: {data}
  connect_address: 127.0.0.1:{port}
  bin_dir: {bin}
  pgpass: {root}/pgpass
  use_unix_socket: true
  authentication:
    superuser: {username: postgres, password: test}
    replication: {username: replicator, password: test}
  pg_hba: [local all all trust, local replication all trust, host all all 127.0.0.1/32 md5, host replication all 127.0.0.1/32 md5]
  parameters:
    unix_socket_directories: {root}
    fsync: "off"
    archive_mode: "on"
    archive_command: {pgcinch} wal push --archive {archive} %p
  recovery_conf:
    restore_command: {pgcinch} wal fetch --archive {archive} %f %p
  create_replica_methods: [pgcinch]
  pgcinch:
    command: pgcinch restore --archive {archive} --standby --delta
    keep_data: true
    no_leader: true
`

// member is a node that Patroni runs.
type member struct {
	cluster
	raft    string
	patroni *daemon
}

// startMember joins partner, or else makes a new cluster: with initdb, or from the archive if there are flags for the restore.
func startMember(t *testing.T, name, archive string, partner *member, flags string) *member {
	t.Helper()
	m := &member{cluster: cluster{pgtest.Empty(t, debianMajor(t)), t, archive}, raft: fmt.Sprint("127.0.0.1:", pgtest.FreePort(t))}
	m.Port = pgtest.FreePort(t)
	method, joins := "initdb", ""
	if flags != "" {
		method = "pgcinch"
	}
	if partner != nil {
		joins = `"` + partner.raft + `"`
	}
	w := workspace{t, pgtest.TempDir(t)}
	w.write("patroni.yml", []byte(strings.NewReplacer(
		"{name}", name, "{api}", fmt.Sprint(pgtest.FreePort(t)), "{raft}", m.raft, "{partner}", joins, "{method}", method, "{flags}", flags, "{archive}", archive,
		"{port}", fmt.Sprint(m.Port), "{data}", m.DataDir, "{root}", filepath.Dir(m.DataDir), "{bin}", filepath.Dir(m.Command("postgres").Path), "{pgcinch}", pgcinchPath,
	).Replace(patroniConfig)))
	m.patroni = w.start("patroni patroni.yml >&2")
	t.Cleanup(m.stop) // which stops its server too
	return m
}

func (m *member) stop() { m.patroni.end(syscall.SIGTERM) }

func (m *member) waitUntilLeader() { m.patroni.waitForLog("the leader with the lock") }

func TestSoakPatroni(t *testing.T) {
	t.Parallel()
	pgtest.Need(t, "patroni")
	archive := pgtest.TempDir(t)
	first := startMember(t, "first", archive, nil, "")
	first.waitUntilLeader()
	first.SQL("CREATE TABLE ledger (n serial, filler text)")
	first.write(2000)
	first.take("-U replicator")
	first.advance()

	second := startMember(t, "second", archive, first, "")
	second.patroni.waitForLog("replica has been created using pgcinch")
	first.WaitUntil("SELECT count(*) = 1 FROM pg_stat_replication WHERE state = 'streaming'")
	first.write(5)
	second.catchUpWith(first.cluster)
	second.wantSQL("SELECT count(*) FROM ledger", "3105")
	second.take(second.fromFiles())

	// The replica takes over, and archives. A reinit then overwrites the former leader with --delta.
	w := first.shell()
	ctl := "patronictl -c " + first.patroni.cmd.Dir + "/patroni.yml "
	second.patroni.waitForLog("following a leader")
	w.ok(ctl + "switchover --force --candidate second main")
	second.waitUntilLeader()
	second.advance()
	second.WaitUntil("SELECT count(*) = 1 FROM pg_stat_replication WHERE state = 'streaming'")
	w.ok(ctl + "reinit --force main first")
	first.patroni.waitForLog("replica has been created using pgcinch")
	wantPhrases(t, first.patroni.log(), "Leaving data directory uncleaned")
	second.WaitUntil("SELECT count(*) = 1 FROM pg_stat_replication WHERE state = 'streaming'")
	second.write(5)
	first.catchUpWith(second.cluster)
	want, when := first.ledger(), second.now()
	second.SQL("DELETE FROM ledger")
	second.advance()
	latest := second.ledger()
	second.stop()
	first.stop()

	clone := startMember(t, "clone", archive, nil, "--timeline 2")
	clone.waitUntilLeader()
	clone.wantSQL("SELECT count(*), sum(n), sum(hashtext(filler)) FROM ledger", latest)
	clone.wantSQL("SHOW archive_mode", "off")
	clone.stop()

	heir := startMember(t, "heir", archive, nil, "--takeover --to-time '"+when+"'")
	heir.waitUntilLeader()
	heir.wantSQL("SELECT count(*), sum(n), sum(hashtext(filler)) FROM ledger", want)
	heir.advance()
	if auto := string(pgtest.ReadFile(t, heir.DataDir+"/postgresql.auto.conf")); strings.Contains(auto, "recovery_target") {
		t.Errorf("the target has outlasted the bootstrap:\n%s", auto)
	}
	follower := startMember(t, "follower", archive, heir, "")
	heir.WaitUntil("SELECT count(*) = 1 FROM pg_stat_replication WHERE state = 'streaming'")
	follower.catchUpWith(heir.cluster)
	follower.wantSQL("SELECT count(*), sum(n), sum(hashtext(filler)) FROM ledger", heir.ledger())
}
