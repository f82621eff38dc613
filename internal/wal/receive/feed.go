package receive

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pgcinch/pgcinch/internal/pg/replication"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
)

// feed carries one timeline's stream into the sink, and decides when to flush and report.
type feed struct {
	*receiver
	stream *replication.Stream
	sink   *sink

	serverEnd       walfile.LSN
	reported        walfile.LSN // sink.flushed at the last report
	heard, lastSent time.Time
	askedForReply   bool // since the server was last heard
}

// streamTimeline receives from r.next on. It returns the timeline that follows, or 0 when it is time to stop.
func (r *receiver) streamTimeline(ctx context.Context, c *replication.Conn) (nextTimeline uint32, err error) {
	f := &feed{receiver: r, sink: r.newSink(), heard: time.Now(), lastSent: time.Now()}
	if f.stream, err = c.StartStream(r.Slot.Name, r.next.Timeline, f.sink.end); err != nil {
		return 0, err
	}
	defer func() {
		f.stream.Close()
		r.stats.streaming.set(errNotStreaming)
		if closeErr := f.sink.close(); closeErr != nil {
			if lost, ok := errors.AsType[streamError](err); ok {
				err = lost.error
			}
			err = errors.Join(closeErr, err)
		}
	}()
	for ctx.Err() == nil && !f.reachedEndPos() {
		event, err := f.stream.Next()
		if err != nil || event.Kind == replication.Ended {
			return event.NextTimeline, ofStream(err)
		}
		if err := f.handle(ctx, event); err != nil {
			return 0, err
		}
	}
	if err := f.sink.flush(); err != nil {
		return 0, err
	}
	_ = f.report(false) // it only lets the slot move on
	r.Log.Info("stopping", "position", f.sink.end)
	return 0, nil
}

// streamError is a failure of the connection alone: all that came over it is on disk.
type streamError struct{ error }

func (e streamError) Unwrap() error { return e.error }

func ofStream(err error) error {
	if err == nil {
		return nil
	}
	return streamError{err}
}

func (f *feed) reachedEndPos() bool { return f.EndPos != 0 && f.sink.end >= f.EndPos }

func (f *feed) handle(ctx context.Context, event replication.Event) error {
	if event.Kind == replication.Tick {
		return f.onTick()
	}
	f.heard, f.askedForReply = time.Now(), false
	switch event.Kind {
	case replication.Began:
		return f.begin(ctx)
	case replication.Ending:
		return f.report(false)
	}
	f.serverEnd = event.ServerEnd
	f.stats.serverEnd.Set(float64(f.serverEnd))
	f.stats.received.Add(len(event.WAL))
	segment := f.next
	switch err := f.sink.add(event.WAL); {
	case err != nil:
		return err
	case f.next != segment:
		if err := f.report(false); err != nil || f.reachedEndPos() {
			return err
		}
		return f.waitForShipper(ctx)
	case event.ReplyRequested:
		return f.report(false)
	}
	return f.afterMessage()
}

func (f *feed) begin(ctx context.Context) error {
	if err := f.waitForShipper(ctx); err != nil || ctx.Err() != nil {
		return err
	}
	if err := f.sink.openSegment(); err != nil {
		return err
	}
	f.Log.Info("streaming", "timeline", f.next.Timeline, "from", f.sink.end)
	f.stats.timeline.Set(float64(f.next.Timeline))
	f.stats.streaming.set(nil)
	f.streamed = true
	return f.report(false) // without one, the server does not count us as synchronous
}

func (f *feed) onTick() error {
	switch silence := time.Since(f.heard); {
	case silence > f.Timeout && (f.askedForReply || !f.stream.Copying()):
		return fmt.Errorf("the server has been silent for %s", f.Timeout)
	case silence > f.Timeout/2 && !f.askedForReply:
		f.heard, f.askedForReply = time.Now().Add(-f.Timeout/2), true // the time may have gone into our own disk
		return f.report(true)
	case f.StatusInterval > 0 && time.Since(f.lastSent) >= f.StatusInterval:
		return f.report(false)
	}
	return nil
}

// afterMessage lets a batch grow while more of it is known to be on its way.
func (f *feed) afterMessage() error {
	switch more := f.stream.HasUnread() || f.sink.end < f.serverEnd; {
	case more && len(f.sink.batch) < maxBatch:
		return nil
	case f.Synchronous && f.sink.end > f.reported:
		return f.report(false)
	}
	return f.sink.write()
}

// report flushes, and tells the server how far.
func (f *feed) report(wantReply bool) error {
	if err := f.sink.flush(); err != nil {
		return err
	}
	f.reported, f.lastSent = f.sink.flushed, time.Now()
	if f.Slot.Name == "" && !f.Synchronous {
		// A flush position would make us a candidate for synchronous standby, and commits would wait for our next report.
		return ofStream(f.stream.Report(f.sink.end, 0, wantReply))
	}
	return ofStream(f.stream.Report(f.sink.end, f.reported, wantReply))
}
