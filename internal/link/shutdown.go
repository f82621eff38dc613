package link

import (
	"bytes"
	"errors"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/pgcinch/pgcinch/internal/link/wirecodec"
)

// An end stops as PostgreSQL does: first as in a smart shutdown, and when the time is up as in a fast one.

var (
	errDraining   = &refusal{Code: cannotConnectNow, Message: "the database system is shutting down"}
	errTerminated = &refusal{Code: adminShutdown, Message: "terminating connection due to administrator command"}
)

const (
	// cancelPause lets an idle session leave, and a short statement be answered, before a cancel request is sent.
	cancelPause = 200 * time.Millisecond
	// terminationTime is how long the database may take to end a session.
	terminationTime = 5 * time.Second
)

// drain returns when the admitted connections have ended, or have had their time.
func (e *end) drain() error {
	e.draining.Store(true)
	if n := e.active.Load(); n > 0 {
		e.Log.Info("draining", "connections", n, "timeout", e.Drain)
	}
	if e.idleWithin(e.Drain) {
		return nil
	}
	if !e.abandons {
		e.terminateAll()
		if e.idleWithin(terminationTime + 2*partingTime) {
			return nil
		}
	}
	return errors.New("this end was stopped, and the time to drain ran out")
}

func (e *end) idleWithin(limit time.Duration) bool {
	for began := time.Now(); e.active.Load() > 0; time.Sleep(5 * time.Millisecond) {
		if time.Since(began) >= limit {
			return false
		}
	}
	return true
}

// terminate makes the database end the session. Closing would not do: a backend
// notices that only when it next writes, which is after its statement has committed.
func (s *session) terminate() {
	s.replies.farewell.Store(errTerminated)
	database := io.Closer(s.link)
	if s.side == wirecodec.Server {
		database = s.peer.socket
		s.peer.socket.stopWriting()
	} else {
		s.peer.socket.stopReading()
	}
	defer time.AfterFunc(terminationTime, func() { _ = database.Close() }).Stop()
	for { // a pipeline has a statement after each that is cancelled
		select {
		case <-s.ctx.Done():
			return
		case <-time.After(cancelPause):
		}
		// A cancelled wait for a synchronous standby is answered as a commit, which the client must not hear.
		s.replies.muted.Store(true)
		if request := s.replies.cancel.Load(); request != nil {
			s.interrupt(*request)
		}
	}
}

// replies follows the database's messages, so that an end can cancel the session and have the last word.
type replies struct {
	framing wirecodec.Framing
	key     []byte // the BackendKeyData that is arriving, or nil

	cancel atomic.Pointer[packet]
	// farewell, once set, takes the place of any error and ends the stream.
	farewell atomic.Pointer[refusal]
	muted    atomic.Bool
}

// pass returns how many bytes of p go on to the client.
func (r *replies) pass(p []byte) (passed int) {
	for passed < len(p) {
		if r.framing.Between() {
			if p[passed] == 'E' && r.farewell.Load() != nil {
				r.muted.Store(true)
			}
			if r.muted.Load() {
				break
			}
			if p[passed] == 'K' {
				r.key = []byte{}
			}
		}
		n := r.framing.Consume(p[passed:])
		if r.key != nil {
			r.addToKey(p[passed:][:n])
		}
		passed += n
	}
	return passed
}

func (r *replies) addToKey(p []byte) {
	if len(r.key)+len(p) > maxPacket {
		r.key = nil
	} else if r.key = append(r.key, p...); r.framing.Between() {
		r.cancel.Store(new(newCancelRequest(r.key[messageHeaderSize:])))
		r.key = nil
	}
}

// lastWords returns the error message for a stream that has ended for a cause, which may be nil. None can stand within another message.
func (r *replies) lastWords(cause error) []byte {
	if farewell := r.farewell.Load(); farewell != nil {
		cause = farewell
	}
	if cause == nil || !r.framing.Between() {
		return nil
	}
	return fatal(cause)
}

// repliesSource is the database as the server end reads it.
type repliesSource struct {
	database wirecodec.Source
	replies  *replies
	last     *bytes.Reader
}

func (s *repliesSource) ReadWithin(p []byte, patience time.Duration) (int, error) {
	for s.last == nil {
		n, err := s.database.ReadWithin(p, patience)
		n = s.replies.pass(p[:n])
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			s.last, err = bytes.NewReader(s.replies.lastWords(nil)), nil
		}
		if n > 0 || err != nil {
			return n, err
		}
	}
	return s.last.Read(p)
}
