package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/pgcinch/pgcinch/internal/gpfdist/segment"
	"github.com/pgcinch/pgcinch/internal/sys/simd"
)

// scan is one reading of a table.
type scan struct {
	table   table
	clients int
	// megabits limits all clients together; 0 is no limit.
	megabits int
	// skipDecoding stands for segments whose CPU is another machine's. It checks
	// the frames' layout and the sum of their announced lengths, but not the rows.
	skipDecoding bool
	// pause is the time between connecting and reading.
	pause time.Duration
}

type result struct {
	elapsed, cpu           time.Duration
	bytes, rows, wireBytes int64
	// waits has, for each block, the time from asking for it to holding its rows.
	waits []time.Duration
}

func (r result) speed() float64 { return float64(r.bytes) / 1e6 / r.elapsed.Seconds() }

func (r result) ratio() float64 { return float64(r.bytes) / float64(r.wireBytes) }

func (r result) cpuPerGB() float64 { return r.cpu.Seconds() / (float64(r.bytes) / 1e9) }

// wait returns a percentile in milliseconds.
func (r result) wait(percent int) float64 {
	return r.waits[(len(r.waits)-1)*percent/100].Seconds() * 1e3
}

// link counts what a client reads, and holds it to a shared rate.
type link struct {
	net.Conn
	limit *rate.Limiter
	bytes int64
}

const (
	// linkWindow stands for the receive window of a LAN. Loopback's grows to
	// megabytes, which would hide the limit from the server.
	linkWindow = 128 << 10
	// linkBurst is how far a client that was kept from the CPU may catch up.
	linkBurst = 20 * time.Millisecond
)

func (l *link) Read(buf []byte) (int, error) {
	if l.limit != nil {
		buf = buf[:min(len(buf), l.limit.Burst())]
	}
	n, err := l.Conn.Read(buf)
	if l.bytes += int64(n); l.limit != nil && err == nil {
		err = l.limit.WaitN(context.Background(), n)
	}
	return n, err
}

func (s scan) from(addr string) (total result, _ error) {
	var limit *rate.Limiter
	if perSecond := float64(s.megabits) * 1e6 / 8; perSecond > 0 {
		limit = rate.NewLimiter(rate.Limit(perSecond), int(perSecond*linkBurst.Seconds()))
	}
	results, errs := make([]result, s.clients), make([]error, s.clients)
	var clients sync.WaitGroup
	started := time.Now()
	for id := range s.clients {
		clients.Go(func() { results[id], errs[id] = s.client(addr, id, limit) })
	}
	clients.Wait()
	total.elapsed = time.Since(started)
	for _, r := range results {
		total.bytes, total.rows, total.wireBytes = total.bytes+r.bytes, total.rows+r.rows, total.wireBytes+r.wireBytes
		total.waits = append(total.waits, r.waits...)
	}
	slices.Sort(total.waits)
	if err := errors.Join(errs...); err != nil {
		return total, err
	}
	if total.bytes != s.table.bytes || total.rows != s.table.rows && !s.skipDecoding {
		return total, fmt.Errorf("got %d rows in %d bytes, and the file has %d in %d", total.rows, total.bytes, s.table.rows, s.table.bytes)
	}
	return total, nil
}

func (s scan) client(addr string, id int, limit *rate.Limiter) (r result, _ error) {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return r, err
	}
	defer conn.Close()
	if tcp, ok := conn.(*net.TCPConn); ok && limit != nil {
		if err := tcp.SetReadBuffer(linkWindow); err != nil {
			return r, err
		}
	}
	wire := &link{Conn: conn, limit: limit}
	reply, err := segment.Send(wire, segment.Request("GET", "/"+filepath.Base(s.table.path), "bench", id,
		segment.Headers{"X-GP-CSVOPT": s.table.csvopt, "X-GP-ZSTD": "1", "X-GP-SEGMENT-COUNT": fmt.Sprint(s.clients)}))
	if err != nil {
		return r, err
	}
	reply.SkipDecoding = s.skipDecoding
	time.Sleep(s.pause)
	csv := simd.CSV{Quote: '"', Escape: '"', End: '\n'}
	for {
		asked := time.Now()
		block, err := reply.Next()
		if r.wireBytes = wire.bytes; errors.Is(err, io.EOF) {
			return r, nil
		} else if err != nil {
			return r, err
		}
		r.waits = append(r.waits, time.Since(asked))
		var rows int
		if s.table.csvopt == segment.CSV {
			rows, _ = csv.Scan(block.Rows)
		} else {
			rows = bytes.Count(block.Rows, []byte("\n"))
		}
		r.bytes, r.rows = r.bytes+int64(block.Length), r.rows+int64(rows)
	}
}
