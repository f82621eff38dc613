package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

const (
	makeOrders = `create table orders as select g id, md5(g::text)::uuid token, timestamptz '2025-01-01' + g * interval '1.37 s' placed,
		(g % 977 - 300) / 7.0::float8 score, round(g / 3.0, 2) total, nullif(repeat(e'"a,\t\n\\', g % 4), '') note,
		jsonb_build_object('n', g % 13) extra from generate_series(1, 20000) g`
	sumOfOrders = "select count(*), md5(string_agg(o::text, '' order by id)) from orders o"
)

func TestLinkCarriesRealPrograms(t *testing.T) {
	pgtest.ForEachMajor(t, func(t *testing.T, major int) {
		t.Parallel()
		l := startLinked(t, major, "wal_level = logical")
		near := l.startNear(l.startFar(""), "")
		l.SQL(makeOrders)
		l.carriesTools(near)
		l.carriesReplication(near)
		l.carriesPgx(near)
		if log := near.log(); strings.Contains(log, "WARN") || strings.Contains(log, linkPassword) {
			t.Errorf("the log has a warning or the password:\n%s", log)
		}
	})
}

func (l linked) carriesTools(near linkEnd) {
	want := l.SQL(sumOfOrders)
	l.ok(l.through(near) + `
		pgbench -i -q 2>/dev/null
		for mode in simple extended prepared; do pgbench -n -M $mode -c 2 -t 50; done
		for format in text csv binary; do
			psql -c "copy orders to stdout (format $format)" >through
			psql '` + l.ConnInfo() + `' -c "copy orders to stdout (format $format)" | cmp - through
			psql -c 'truncate orders' -c "copy orders from stdin (format $format)" <through
		done
		pg_dump -Fc -Z0 -t orders >dump; createdb restored; pg_restore -d restored dump`)
	if got := l.ok(l.through(near) + `psql -At restored -c "` + sumOfOrders + `"`); got != want+"\n" || !strings.HasPrefix(want, "20000|") {
		l.t.Errorf("restored %s, want %s", got, want)
	}
	if got := l.ok(l.through(near) + "psql -At -c 'table orders'"); got != l.SQL("table orders")+"\n" {
		l.t.Error("a result differs from the direct one")
	}
	// The server fails the COPY while its rows are still on their way.
	l.want(failure, l.through(near)+`(echo x; seq 500000) | psql -c 'copy pgbench_history (tid) from stdin'`, "invalid input syntax")
	if l.Major >= 18 {
		l.ok(l.through(near) + `psql min_protocol_version=3.2 -c '\startpipeline' -c 'select 1' -c '\syncpipeline' -c 'select 2' -c '\endpipeline'`)
	}
}

func (l linked) carriesReplication(near linkEnd) {
	standby := pgtest.Init(l.t, pgtest.Options{Major: l.Major})
	l.ok(l.through(near) + "rm -r " + standby.DataDir + "; pg_basebackup -R -c fast --no-sync -D " + standby.DataDir + "; pg_verifybackup " + standby.DataDir)
	standby.Configure("listen_addresses = ''")
	l.SQL("update orders set total = total + 1") // for the standby to catch up on
	standby.Start()

	l.SQL("create publication sales for table orders", "select pg_create_logical_replication_slot('sales', 'pgoutput')", "create database subscriber")
	l.ok(l.through(near) + `pg_dump -s -t orders | psql -q subscriber`)
	l.SQL(`\c subscriber`, "create subscription sales connection '"+near.connInfo()+"' publication sales with (create_slot = false)")
	wait := func() {
		want := l.SQL(sumOfOrders)
		pgtest.WaitFor(l.t, "both replicas", func() bool { return standby.SQL(sumOfOrders) == want && l.SQL(`\c subscriber`, sumOfOrders) == want })
	}
	wait()
	l.SQL("insert into orders select id + 20000, token, placed from orders")
	wait()
}

func (l linked) carriesPgx(near linkEnd) {
	t, ctx := l.t, l.t.Context()
	connect := func(extra string) *pgx.Conn {
		conn, err := pgx.Connect(ctx, near.connInfo()+" "+extra)
		pgtest.Must(t, err)
		t.Cleanup(func() { _ = conn.Close(context.WithoutCancel(ctx)) })
		return conn
	}
	conn, listener := connect(""), connect("")
	_, err := listener.Exec(ctx, "listen news; create table points (id bigint, name text)")
	pgtest.Must(t, err)

	const count = 30_000
	_, err = conn.CopyFrom(ctx, pgx.Identifier{"points"}, []string{"id", "name"},
		pgx.CopyFromSlice(count, func(i int) ([]any, error) { return []any{i, fmt.Sprint("p", i%100)}, nil }))
	pgtest.Must(t, err)
	// A pipeline that is longer than all buffers deadlocks a proxy that takes turns.
	var batch pgx.Batch
	for range 3000 {
		batch.Queue("select $1::text", strings.Repeat("x", 3000))
	}
	batch.Queue("select count(*) from points where name = 'p' || id % 100").QueryRow(func(row pgx.Row) error {
		var got int
		if err := row.Scan(&got); err != nil || got != count {
			t.Errorf("copied %d rows: %v", got, err)
		}
		return nil
	})
	batch.Queue("notify news, 'hello'")
	pgtest.Must(t, conn.SendBatch(ctx, &batch).Close())
	if note, err := listener.WaitForNotification(ctx); err != nil || note.Payload != "hello" {
		t.Errorf("the idle listener got %+v: %v", note, err)
	}

	// The answer to a Flush comes with no Sync.
	frontend := listener.PgConn().Frontend()
	frontend.Send(&pgproto3.Parse{Query: "select 1"})
	frontend.Send(&pgproto3.Describe{ObjectType: 'S'})
	frontend.Send(&pgproto3.Flush{})
	pgtest.Must(t, frontend.Flush())
	for range 3 {
		_, err := frontend.Receive()
		pgtest.Must(t, err)
	}

	for _, version := range []string{"3.0", "3.2"} {
		l.cancels(connect("max_protocol_version=" + version).PgConn())
	}
	l.negotiatesVersions(near)
}

// cancels stops a COPY that fills the link, and finds that the next query is not hit.
func (l linked) cancels(conn *pgconn.PgConn) {
	reader, writer := io.Pipe()
	go func() {
		_, err := conn.CopyTo(l.t.Context(), writer, "copy (select generate_series(1, 1e12::bigint), md5('x')) to stdout")
		writer.CloseWithError(err)
	}()
	_, err := io.CopyN(io.Discard, reader, 1<<20)
	pgtest.Must(l.t, err)
	pgtest.Must(l.t, conn.CancelRequest(l.t.Context()))
	if _, err := io.Copy(io.Discard, reader); err == nil || !strings.Contains(err.Error(), "57014") {
		l.t.Errorf("the COPY ended with %v", err)
	}
	pgtest.Must(l.t, conn.CancelRequest(l.t.Context()))
	pgtest.Must(l.t, conn.Exec(l.t.Context(), "select pg_sleep(0.05)").Close())
}

func (l linked) negotiatesVersions(near linkEnd) {
	conn, err := net.Dial("tcp", "127.0.0.1:"+near.port)
	pgtest.Must(l.t, err)
	defer conn.Close()
	body := "\x00\x03\x27\x0Fuser\x00postgres\x00_pq_.future\x00on\x00\x00" // version 3.9999
	_, err = conn.Write(append([]byte{0, 0, 0, byte(4 + len(body))}, body...))
	pgtest.Must(l.t, err)
	frontend := pgproto3.NewFrontend(conn, conn)
	for _, want := range []string{"_pq_.future", "[SCRAM-SHA-256]"} {
		if got, err := frontend.Receive(); !strings.Contains(fmt.Sprint(got), want) {
			l.t.Errorf("got %+v, want %s: %v", got, want, err)
		}
	}
}

func TestLinkRun(t *testing.T) {
	t.Parallel()
	l := startLinked(t, 0)
	far := l.startFar("")
	run := l.shell() + "PGHOSTADDR=127.0.0.1 PGPORT=1 pgcinch link run --server :" + far.port + " --key-file link.key "
	piped := l.shell() + fmt.Sprintf("pgcinch link run --exec 'pgcinch link server --stdio --upstream :%d' ", l.Port)
	want := l.ok("seq 50000")
	for _, start := range []string{run, piped, run + "--compression zstd:7 ", run + "--compression gzip --history query ", piped + "--compression lz4 "} {
		if l.want(success, start+"-- psql -Atc 'select generate_series(1, 50000)'", "pgcinch: saved ", "times fewer") != want {
			t.Errorf("%s changed the rows", start)
		}
	}
	l.ok(fmt.Sprintf("umask 077; printf '%%s\\n' 127.0.0.1:1:*:*:wrong other:*:*:*:wrong '127.0.0.1:%d:*:postgres:%s' >pgpass", l.Port, linkPassword))
	for _, start := range []string{run, piped} {
		l.ok(strings.Replace(start, "PGPASSWORD="+linkPassword, "PGPASSFILE=pgpass", 1) + "-- psql -wc 'select 1'")
	}
	l.want(3, run+"-- sh -c 'exit 3'", "no connection")
	l.want(128+ending(syscall.SIGPIPE), run+`-- sh -c 'kill -PIPE $$'`)
	l.want(127, run+"no-such-program", "not found")
	l.want(failure, "pgcinch link run --server :1 true", "needs a key")

	// An interrupt reaches psql, which needs the link to cancel its query.
	interrupted := l.command(strings.Replace(piped, "; pgcinch", "; exec pgcinch", 1) + "-- psql -c 'select pg_sleep(1000)' 2>stderr")
	interrupted.SysProcAttr.Setsid = true
	pgtest.Must(t, interrupted.Start())
	l.WaitUntil("select count(*) = 1 from pg_stat_activity where wait_event = 'PgSleep'")
	pgtest.Must(t, interrupted.Process.Signal(syscall.SIGINT))
	if got := endingOf(t, interrupted, interrupted.Wait()); got != failure {
		t.Errorf("an interrupted psql ended with %d", got)
	}
	wantPhrases(t, l.ok("cat stderr"), "canceling statement")
}

func TestLinkReportsAndDrains(t *testing.T) {
	t.Parallel()
	l := startLinked(t, 0)
	far := l.startEnd("server --listen 127.0.0.1:0 --upstream " + l.Command("psql").Dir + "/.s.PGSQL." + strconv.Itoa(l.Port))
	near := l.startNear(far, "")
	conn, err := pgconn.Connect(t.Context(), near.connInfo())
	pgtest.Must(t, err)
	get := func(path string) string {
		response, err := http.Get("http://" + near.metrics + path)
		pgtest.Must(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		pgtest.Must(t, err)
		return string(body)
	}
	wantPhrases(t, get("/metrics"), "pgcinch_link_open_connections 1\n", `pgcinch_link_connections_total{outcome="admitted"} 1`)
	wantPhrases(t, far.log(), "no password")

	pgtest.Must(t, near.Process.Signal(syscall.SIGTERM))
	pgtest.WaitFor(t, "the health check to fail", func() bool { return strings.Contains(get("/healthz"), "draining") })
	pgtest.Must(t, conn.Exec(t.Context(), "select 1").Close())
	pgtest.Must(t, conn.Close(t.Context()))
	pgtest.Must(t, near.Wait())
	if !regexp.MustCompile(`connection closed.* compression=auto plain_bytes=\d+ wire_bytes=\d+`).MatchString(near.log()) {
		t.Errorf("no summary in %s", near.log())
	}
}
