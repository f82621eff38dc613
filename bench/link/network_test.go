package link

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

const (
	segmentSize = 1460
	// packetHeaders are those of Ethernet, IPv4, and TCP with timestamps.
	packetHeaders = 14 + 20 + 32
)

// network relays TCP connections, counts what they carry, and can slow them down.
type network struct {
	bitsPerSecond float64 // 0 for no limit
	roundTrip     time.Duration

	bytes, packets atomic.Int64
	open           sync.WaitGroup
}

// before returns a port that leads to another through the network.
func (n *network) before(b *testing.B, port int) int {
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_MAXSEG, segmentSize) })
	}}
	config.SetMultipathTCP(false)
	listener, err := config.Listen(context.Background(), "tcp", "127.0.0.1:0")
	pgtest.Must(b, err)
	b.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			n.open.Go(func() { n.relay(conn.(*net.TCPConn), port) })
		}
	}()
	return listener.Addr().(*net.TCPAddr).Port
}

func (n *network) relay(in *net.TCPConn, port int) {
	defer in.Close()
	time.Sleep(n.roundTrip) // TCP's handshake
	out, err := net.Dial("tcp", address(port))
	if err != nil {
		return
	}
	defer out.Close()
	var directions sync.WaitGroup
	directions.Go(func() { n.carry(out.(*net.TCPConn), in) })
	n.carry(in, out.(*net.TCPConn))
	directions.Wait()
	if raw, err := in.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
				n.packets.Add(int64(info.Segs_in + info.Segs_out))
			}
		})
	}
}

func (n *network) carry(dst, src *net.TCPConn) {
	type parcel struct {
		bytes   []byte
		arrives time.Time
	}
	readSize := 256 << 10
	if n.bitsPerSecond > 0 {
		// Loopback's buffers would hide the limit from the sender.
		readSize = 8 << 10
		_ = src.SetReadBuffer(64 << 10)
	}
	inFlight := make(chan parcel, 16)
	go func() {
		defer close(inFlight)
		var sent time.Time
		for buf := make([]byte, readSize); ; {
			size, err := src.Read(buf)
			if err != nil {
				return
			}
			if n.bytes.Add(int64(size)); n.bitsPerSecond > 0 {
				if now := time.Now(); sent.Before(now) {
					sent = now
				}
				sent = sent.Add(time.Duration(float64(8*size) / n.bitsPerSecond * float64(time.Second)))
			}
			inFlight <- parcel{append([]byte(nil), buf[:size]...), sent.Add(n.roundTrip / 2)}
		}
	}()
	for p := range inFlight {
		time.Sleep(time.Until(p.arrives))
		_, _ = dst.Write(p.bytes) // a peer that has left misses nothing
	}
	_ = dst.CloseWrite()
}

// totals waits for the connections to close, and returns their payload, and that with the packets' headers.
func (n *network) totals() (payload, wire float64) {
	n.open.Wait()
	return float64(n.bytes.Load()), float64(n.bytes.Load() + packetHeaders*n.packets.Load())
}
