package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/pgcinch/pgcinch/internal/sys/sockets"
)

const (
	postgresPort = "5432"
	socketPrefix = ".s.PGSQL."
	dialTimeout  = 15 * time.Second
)

// An Address is a TCP host and port, or a Unix socket.
type Address struct{ network, host, target string }

// ParseAddress reads HOST:PORT, :PORT or PORT, the last two meaning defaultHost;
// HOST, meaning PostgreSQL's port; or the path of a Unix socket, or of a folder
// with PostgreSQL's socket in it. A path has a slash or starts with "unix:".
func ParseAddress(text, defaultHost string) (Address, error) {
	if strings.Contains(text, "://") {
		return Address{}, errors.New("give HOST:PORT or the path of a Unix socket, not a URL")
	}
	if path, marked := strings.CutPrefix(text, "unix:"); marked || strings.Contains(text, "/") {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			path = filepath.Join(path, socketPrefix+postgresPort)
		}
		return Address{network: "unix", target: path}, nil
	}
	host, port, err := net.SplitHostPort(text)
	if _, notNumber := strconv.Atoi(text); notNumber == nil {
		host, port = "", text
	} else if err != nil {
		host, port = strings.Trim(text, "[]"), postgresPort
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil || text == "" {
		return Address{}, fmt.Errorf("%q is no address; give HOST:PORT or the path of a Unix socket", text)
	}
	host = cmp.Or(host, defaultHost)
	return Address{network: "tcp", host: host, target: net.JoinHostPort(host, port)}, nil
}

func (a Address) String() string { return a.target }

func (a Address) place() place {
	if a.network == "unix" {
		return place{filepath.Dir(a.target), strings.TrimPrefix(filepath.Base(a.target), socketPrefix)}
	}
	_, port, _ := net.SplitHostPort(a.target) // ParseAddress has joined them
	return place{a.host, port}
}

// ErrListen is in every error of Listen.
var ErrListen = errors.New("cannot open the address")

// Listen opens the address. It replaces a socket file that nothing listens on.
func (a Address) Listen() (net.Listener, error) {
	listener, err := net.Listen(a.network, a.target)
	if errors.Is(err, syscall.EADDRINUSE) && a.isStaleSocket() && os.Remove(a.target) == nil {
		listener, err = net.Listen(a.network, a.target)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrListen, err)
	}
	return listener, nil
}

func (a Address) isStaleSocket() bool {
	if info, err := os.Lstat(a.target); a.network != "unix" || err != nil || info.Mode()&fs.ModeSocket == 0 {
		return false
	}
	conn, err := net.Dial(a.network, a.target)
	if err == nil {
		_ = conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

func (a Address) dial(ctx context.Context, source net.IP) (net.Conn, error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	if source != nil && a.network == "tcp" {
		dialer.LocalAddr = &net.TCPAddr{IP: source}
	}
	for deadline := time.Now().Add(dialTimeout); ; time.Sleep(10 * time.Millisecond) {
		// A Unix socket whose queue is full refuses where TCP would wait.
		conn, err := dialer.DialContext(ctx, a.network, a.target)
		if !errors.Is(err, syscall.EAGAIN) || time.Now().After(deadline) {
			return conn, err
		}
	}
}

// setSocketOptions sets up a TCP connection between the ends. It works without either option, so errors do not count.
func setSocketOptions(conn *net.TCPConn, keepalive time.Duration) {
	// TCP sends no probes while data is unacknowledged, so they must finish before our next keepalive frame.
	_ = conn.SetKeepAliveConfig(net.KeepAliveConfig{
		Enable: keepalive > 0, Idle: max(keepalive/3, 5*time.Second), Interval: max(keepalive/8, 5*time.Second), Count: 4,
	})
	// A short queue lets the encoder see soon that the network is the bottleneck.
	sockets.LimitUnsent(conn)
}
