package link

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pgcinch/pgcinch/internal/sys/gctune"
)

// maxOpening is how many connections may be open besides the admitted ones:
// those that have not authenticated yet, and cancel requests.
const maxOpening = 4096

// serve handles the listener's connections until ctx has ended and they have drained. It listens to the last, for cancel requests.
func (e *end) serve(ctx context.Context, listener net.Listener, open opener) {
	alive, cutOff := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cutOff(nil)
	defer context.AfterFunc(ctx, func() {
		cause := e.drain()
		_ = listener.Close()
		cutOff(cause)
	})()
	go e.trimWhenQuiet(alive)

	var sessions sync.WaitGroup
	var count atomic.Int64
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			break
		} else if err != nil {
			e.Log.Warn("cannot accept a connection; check the limit of open files", "cause", err)
			time.Sleep(time.Second)
			continue
		}
		if count.Load()-e.active.Load() >= maxOpening {
			e.refused.Add(1)
			_ = conn.Close()
			continue
		}
		count.Add(1)
		sessions.Go(func() {
			defer count.Add(-1)
			_ = e.handle(alive, conn, conn.RemoteAddr().String(), open) // it has logged any error
		})
	}
	sessions.Wait()
}

// trimWhenQuiet gives memory back once the connections have fallen idle and let
// go of their buffers.
func (e *end) trimWhenQuiet(ctx context.Context) {
	const period, quietBytes = 4 * time.Second, 16 << 10
	tick := time.NewTicker(period)
	defer tick.Stop()
	for before, quietTicks := e.plain.sum(), 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		now := e.plain.sum()
		if quietTicks++; now-before > quietBytes {
			quietTicks = 0
		}
		if before = now; quietTicks == 2 {
			gctune.GiveBack()
		}
	}
}
