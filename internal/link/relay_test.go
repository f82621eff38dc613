package link

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func copyStream(rows int) (stream []byte) {
	random := rand.New(rand.NewPCG(7, 8))
	for i := range rows {
		stream = append(stream, message('d', fmt.Sprintf("%d\t%x\n", i, random.Uint64()))...)
	}
	return stream
}

func TestBothDirectionsFlowAtOnceAndEndApart(t *testing.T) {
	p, stream := newPair(t, nil), copyStream(200_000)
	app, database := p.connect()
	var writers sync.WaitGroup
	writers.Go(func() {
		_, _ = app.Write(stream)
		app.closeWrite()
	})
	writers.Go(func() {
		_, _ = io.Copy(database, database)
		_, _ = database.Write(message('E', "the last word"))
		_ = database.Close()
	})
	if got := app.rest(); got != string(stream)+string(message('E', "the last word")) {
		t.Errorf("%d bytes came back as %d", len(stream), len(got))
	}
	writers.Wait()
	pgtest.Must(t, app.Close())
	pgtest.WaitFor(t, "both summaries", func() bool { return strings.Count(p.log.String(), "connection closed") == 2 })
	if log := p.log.String(); strings.Contains(log, "hunter2") || strings.Contains(log, "ann") || !strings.Contains(log, "ratio=") {
		t.Errorf("the log is %s", log)
	}
}

func TestPartsOfMessagesAreNotHeldBack(t *testing.T) {
	app, database := newPair(t, nil).connect()
	for _, b := range message('H', "") {
		pass(app, database, []byte{b})
	}
	rows := copyStream(1000)
	pass(database, app, rows[:len(rows)-5])
	pass(database, app, rows[len(rows)-5:])
}

func TestTheLastErrorReachesAClientThatIsStillWriting(t *testing.T) {
	app, database := newPair(t, nil).connect()
	fatal := message('E', "SFATAL\x00Mterminating\x00\x00")
	database.send(fatal)
	database.closeWrite()
	go func() { _, _ = app.Write(copyStream(100_000)) }()
	app.expect(fatal)
}

func TestAClientThatStaysAfterTheDatabaseLeftIsNoFailure(t *testing.T) {
	p := newPair(t, nil)
	_, database := p.connect()
	pgtest.Must(t, database.Close())
	pgtest.WaitFor(t, "both summaries", func() bool { return strings.Count(p.log.String(), `msg="connection`) == 2 })
	if strings.Contains(p.log.String(), "failed") {
		t.Error(p.log)
	}
}

func TestAMalformedFrameEndsItsConnectionAlone(t *testing.T) {
	p := newPair(t, plaintextLink)
	app, database := p.connect()
	link := p.dial(p.far)
	link.send(slices.Concat(appendHandshake(nil, hello{Versions: []int{Version}}), startup, bytes.Repeat([]byte{0xFF}, 9)))
	victim := p.accept()
	victim.send(challenge)
	if got := victim.rest(); got != string(startup) {
		t.Errorf("the database got %q", got)
	}
	p.log.await(t, "malformed frame: its length is over the limit")
	pass(app, database, message('Q', "select 1"))
}

func TestALostLinkIsReportedOnlyBetweenMessages(t *testing.T) {
	p := newPair(t, nil)
	between, _ := p.connect()
	amid, database := p.connect()
	pass(database, amid, message('D', "a row")[:7])
	p.server.abandons = true
	p.stopServer()
	between.expectFatal("the link to the other end broke")
	if rest := amid.rest() + database.rest(); rest != "" {
		t.Errorf("%q was added to a message", rest)
	}
}

func TestAnIdleLinkIsProbedAndStaysOpen(t *testing.T) {
	p := newPair(t, func(c *ClientOptions, _ *ServerOptions) { c.Keepalive = 5 * time.Millisecond })
	app, database := p.connect()
	before := p.server.wire.in.Value()
	pgtest.WaitFor(t, "probes", func() bool { return p.server.wire.in.Value() > before+200 })
	pass(app, database, message('Q', "select 1"))
}

func heapInUse() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestAStalledReaderStopsTheWriterAndLeaksNothing(t *testing.T) {
	p, rows := newPair(t, nil), copyStream(20_000)
	descriptors := func() int { entries, _ := os.ReadDir("/dev/fd"); return len(entries) }
	memory, files, goroutines := heapInUse(), descriptors(), runtime.NumGoroutine()
	for _, clientDies := range []bool{true, false} {
		app, database := p.connect()
		var err error
		for sent := 0; err == nil; sent += len(rows) {
			if sent > 256<<20 {
				t.Fatal("the pair went on reading")
			}
			pgtest.Must(t, database.SetWriteDeadline(time.Now().Add(300*time.Millisecond)))
			_, err = database.Write(rows)
		}
		if !os.IsTimeout(err) {
			t.Fatal(err)
		}
		// The coders may still be at work, with the memory that all connections share.
		pgtest.WaitFor(t, "the stalled connection to hold little", func() bool { return heapInUse()-memory < 8<<20 })
		dies, survives := app, database
		if !clientDies {
			dies, survives = database, app
		}
		pgtest.Must(t, dies.Close())
		survives.rest()
		pgtest.Must(t, survives.Close())
	}
	pgtest.WaitFor(t, "all to be released", func() bool { return descriptors() <= files && runtime.NumGoroutine() <= goroutines+2 })
}

func TestIdleConnectionsHoldLittle(t *testing.T) {
	const connections = 50
	p := newPair(t, nil)
	p.connect()
	before := heapInUse()
	for range connections {
		app, database := p.connect()
		pass(app, database, message('Q', "select 1"))
		pass(database, app, message('Z', "I"))
	}
	if each := (heapInUse() - before) / connections / 2; each > 60_000 {
		t.Errorf("a connection holds %d bytes at each end", each)
	}
}
