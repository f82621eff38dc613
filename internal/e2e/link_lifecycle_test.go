package e2e

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgcinch/pgcinch/internal/testutil/firstrelease"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func (e linkEnd) signal(t *testing.T, sig syscall.Signal, phrase string) {
	t.Helper()
	before := strings.Count(e.log(), phrase)
	pgtest.Must(t, e.Process.Signal(sig))
	pgtest.WaitFor(t, phrase, func() bool { return strings.Count(e.log(), phrase) > before })
}

func wantState(t *testing.T, err error, code string) {
	t.Helper()
	if got, ok := errors.AsType[*pgconn.PgError](err); !ok || got.Code != code {
		t.Errorf("got %v, want SQLSTATE %s", err, code)
	}
}

func TestLinkStopsAsPostgreSQLDoes(t *testing.T) {
	t.Parallel()
	l := startLinked(t, 0)
	l.SQL("create table t (n int)")
	const sleeping = "select count(*) = %d from pg_stat_activity where wait_event = 'PgSleep'"
	for _, stopsFar := range []bool{false, true} {
		for _, drain := range []string{"1h", "0s"} {
			far := l.startFar("--drain-timeout " + drain)
			near := l.startNear(far, "--drain-timeout "+drain)
			stopped := map[bool]linkEnd{false: near, true: far}[stopsFar]
			busy, err := pgconn.Connect(t.Context(), near.connInfo())
			pgtest.Must(t, err)
			idle, err := pgconn.Connect(t.Context(), near.connInfo())
			pgtest.Must(t, err)
			insert := busy.Exec(t.Context(), "insert into t select 1 from pg_sleep(1000)")
			l.WaitUntil(fmt.Sprintf(sleeping, 1))

			stopped.signal(t, syscall.SIGTERM, "draining")
			if drain == "1h" {
				_, err := pgconn.Connect(t.Context(), near.connInfo())
				wantState(t, err, "57P03")
				wantPhrases(t, l.ok(l.through(near)+"pg_isready || true"), "rejecting connections")
				pgtest.Must(t, busy.CancelRequest(t.Context()))
				wantState(t, insert.Close(), "57014")
				pgtest.Must(t, errors.Join(busy.Close(t.Context()), idle.Close(t.Context())))
			} else {
				wantState(t, insert.Close(), "57P01")
				_, err := idle.ReceiveMessage(t.Context())
				wantState(t, err, "57P01")
			}
			pgtest.Must(t, stopped.Wait())
			if l.SQL(fmt.Sprintf(sleeping, 0)) != "t" || l.SQL("select count(*) from t") != "0" {
				t.Errorf("the insert outlived a drain of %s", drain)
			}
		}
	}
}

func TestLinkReloadsKeysAndCertificates(t *testing.T) {
	t.Parallel()
	l := startLinked(t, 0)
	l.newCertificate("own")
	l.ok("cp server.crt roots.crt")
	far := l.startFar("--upstream-sslmode verify-ca --upstream-sslrootcert roots.crt")
	near := l.startNear(far, "--tls-cert own.crt --tls-key own.key")
	open, err := pgconn.Connect(t.Context(), near.connInfo()+" sslmode=disable")
	pgtest.Must(t, err)
	login := func() string {
		return l.login(near, "channel_binding=disable sslmode=verify-ca sslrootcert=own.crt", "select 1")
	}

	l.ok("echo half a key >link.key")
	far.signal(t, syscall.SIGHUP, "nothing was reloaded")
	wantPhrases(t, "got "+login(), "got 1")

	l.newCertificate("own")
	l.ok("pgcinch link keygen >link.key")
	wantPhrases(t, login(), "certificate verify failed")
	near.signal(t, syscall.SIGHUP, "reloaded the keys")
	wantPhrases(t, login(), "different key")
	far.signal(t, syscall.SIGHUP, "reloaded the keys")
	wantPhrases(t, "got "+login(), "got 1")

	l.ok("cp own.crt roots.crt")
	far.signal(t, syscall.SIGHUP, "reloaded the keys")
	wantPhrases(t, login(), "unknown authority")
	pgtest.Must(t, errors.Join(open.Exec(t.Context(), "select 1").Close(), open.Close(t.Context())))
}

// node-postgres does this under enableChannelBinding.
func TestLinkNamesTheRemedyForBindingWithoutTLS(t *testing.T) {
	t.Parallel()
	l := startLinked(t, 0)
	for mode, want := range map[string]string{"require": "enableChannelBinding", "disable": "AuthenticationSASLContinue"} {
		conn, err := net.Dial("tcp", "127.0.0.1:"+l.startNear(l.startFar("--upstream-sslmode "+mode), "").port)
		pgtest.Must(t, err)
		frontend := pgproto3.NewFrontend(conn, conn)
		var got pgproto3.BackendMessage
		for _, message := range []pgproto3.FrontendMessage{
			&pgproto3.StartupMessage{ProtocolVersion: 3 << 16, Parameters: map[string]string{"user": "postgres"}},
			&pgproto3.SASLInitialResponse{AuthMechanism: "SCRAM-SHA-256", Data: []byte("y,,n=*,r=nonce")},
		} {
			frontend.Send(message)
			pgtest.Must(t, frontend.Flush())
			got, err = frontend.Receive()
			pgtest.Must(t, err)
		}
		wantPhrases(t, fmt.Sprintf("%T %[1]v", got), want)
		pgtest.Must(t, conn.Close())
	}
}

func TestLinkRepeatsConnectionsCheaplyAndWorksWithTheFirstRelease(t *testing.T) {
	t.Parallel()
	l := startLinked(t, 0)
	near := l.startNear(l.startFar(""), "")
	summary := regexp.MustCompile(`plain_bytes=(\d+) wire_bytes=(\d+)`)
	l.ok(l.through(near) + "psql -c 'select 1'; psql -c 'select 1'")
	pgtest.WaitFor(t, "two summaries", func() bool { return len(summary.FindAllString(near.log(), -1)) == 2 })
	cheapest := 1 << 20
	for _, found := range summary.FindAllStringSubmatch(near.log(), -1) {
		plain, _ := strconv.Atoi(found[1])
		wire, _ := strconv.Atoi(found[2])
		cheapest = min(cheapest, wire-plain)
	}
	if cheapest >= 1000 {
		t.Errorf("a repeat connection added %d bytes", cheapest)
	}

	old := firstrelease.Binary(t)
	oldFar := l.startProgram(old, fmt.Sprint("server --listen 127.0.0.1:0 --upstream :", l.Port))
	for _, near := range []linkEnd{l.startNear(oldFar, ""), l.startProgram(old, "client --listen :0 --server :"+l.startFar("").port)} {
		l.ok(l.through(near) + "psql -c 'select 1' && psql -c 'select 1'")
	}
	l.ok(fmt.Sprintf("umask 077; echo '127.0.0.1:%d:*:*:%s' >pgpass; ", l.Port, linkPassword) + l.shell() +
		fmt.Sprintf("PGPASSWORD= PGPASSFILE=pgpass PGPORT=%d pgcinch link run --key-file link.key --server :%s -- psql -wc 'select 1'", l.Port, oldFar.port))
}
