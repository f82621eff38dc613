package link

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

var (
	backendKey = "pid." + strings.Repeat("k", 32)
	cancelled  = message('E', "SERROR\x00C57014\x00\x00")
)

// stopping runs a test for each end, with a session open and that end told to stop.
func stopping(t *testing.T, drain time.Duration, test func(t *testing.T, p *pair, app, database talker)) {
	for _, which := range []string{"client", "server"} {
		t.Run(which, func(t *testing.T) {
			p := newPair(t, func(c *ClientOptions, s *ServerOptions) { c.Drain, s.Drain = drain, drain })
			app, database := p.connect()
			pass(database, app, message('K', backendKey))
			var stopped sync.WaitGroup
			stopped.Go(map[string]func(){"client": p.stopClient, "server": p.stopServer}[which])
			p.log.await(t, "draining")
			test(t, p, app, database)
			_, _ = app.Close(), database.Close()
			stopped.Wait()
		})
	}
}

func (p *pair) expectCancel() {
	p.t.Helper()
	request := p.accept()
	request.expect(packetOf(cancelRequest, backendKey))
	pgtest.Must(p.t, request.Close())
}

func TestADrainPassesCancelRequestsAndRefusesNewSessions(t *testing.T) {
	stopping(t, time.Hour, func(_ *testing.T, p *pair, app, database talker) {
		p.begin().expectFatal("C57P03\x00Mthe database system is shutting down\x00")
		pass(app, database, message('Q', "insert"))
		p.dial(p.near).send(packetOf(cancelRequest, backendKey))
		p.expectCancel()
		pass(database, app, cancelled)
	})
}

func TestAnOverdueSessionIsCancelledUntilTheDatabaseEndsIt(t *testing.T) {
	stopping(t, 0, func(t *testing.T, p *pair, app, database talker) {
		if rest := database.rest(); rest != "" {
			t.Errorf("the database got %q", rest)
		}
		p.expectCancel()
		database.send(slices.Concat(message('C', "a commit that no standby has"), cancelled))
		p.expectCancel()
		pgtest.Must(t, database.Close())
		app.expectFatal("C57P01\x00Mterminating connection due to administrator command\x00")
	})
}

func TestRepliesAreFollowedHoweverTheyAreCut(t *testing.T) {
	before := slices.Concat(challenge, message('K', backendKey), message('D', "EK"))
	stream := slices.Concat(before, cancelled, message('Z', "I"))
	for size := 1; size <= len(stream); size++ {
		var r replies
		r.farewell.Store(errTerminated)
		var got []byte
		for piece := range slices.Chunk(stream, size) {
			got = append(got, piece[:r.pass(piece)]...)
		}
		if string(got) != string(before) || string(*r.cancel.Load()) != string(packetOf(cancelRequest, backendKey)) || r.lastWords(nil) == nil {
			t.Fatalf("in pieces of %d, %q passed", size, got)
		}
	}
}
