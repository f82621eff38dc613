package replication

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
)

// CopyWAL writes a timeline's WAL from one position up to another.
func (c *Conn) CopyWAL(ctx context.Context, timeline uint32, from, to walfile.LSN, dst io.Writer) error {
	if from >= to {
		return nil
	}
	return c.streamUntil(ctx, Point{from, timeline}, func(event Event) (bool, error) {
		n, err := dst.Write(event.WAL[:min(walfile.LSN(len(event.WAL)), to-from)])
		from += walfile.LSN(n)
		return from == to, err
	})
}

// Clock returns the server's time, which a replication connection learns only from a stream.
// The point is where the server's WAL ends.
func (c *Conn) Clock(ctx context.Context, end Point) (now time.Time, err error) {
	err = c.streamUntil(ctx, end, func(event Event) (bool, error) {
		now = event.ServerTime
		return true, nil
	})
	return now, err
}

// streamUntil passes WAL and keepalives to handle until that is done. It reports no position.
func (c *Conn) streamUntil(ctx context.Context, from Point, handle func(Event) (done bool, err error)) error {
	s, err := c.StartStream("", from.Timeline, from.LSN)
	if err != nil {
		return err
	}
	defer s.Close()
	for done, progressed := false, time.Now(); ctx.Err() == nil; {
		event, err := s.Next()
		switch {
		case done && (errors.Is(err, errEnded) || event.Kind == Ended):
			return nil
		case err != nil:
			return err
		case event.Kind == Ended:
			return fmt.Errorf("timeline %d ends at %s", from.Timeline, s.end)
		case event.Kind == Tick && time.Since(progressed) > c.options.Timeout:
			return fmt.Errorf("the server has sent no WAL after %s for %s", s.end, c.options.Timeout)
		case event.Kind == Began, event.ReplyRequested:
			err = s.Report(0, 0, event.Kind == Began)
		}
		if err == nil && (event.Kind == Data || event.Kind == Keepalive) {
			done, err = handle(event)
			s.ending = done
		}
		if err != nil {
			return err
		}
		if event.Kind == Data {
			progressed = time.Now()
		}
	}
	return ctx.Err()
}
