package gpfdist

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/pgcinch/pgcinch/internal/compress/general"
	"github.com/pgcinch/pgcinch/internal/gpfdist/segment"
)

// patience is the limit on anything that should happen at once.
const patience = 60 * time.Second

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil { // the command line can still choose another
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Cleanup(func())
	Errorf(string, ...any)
	Fatal(...any)
	Fatalf(string, ...any)
}

// fixture is a running server.
type fixture struct {
	*Server
	t     tester
	stop  func() error
	scans atomic.Int64
}

// start serves a new folder, unless config names one, that holds the given files.
func start(t *testing.T, config Config, contents map[string]string) *fixture {
	t.Helper()
	if config.Dir == "" {
		config.Dir = t.TempDir()
	}
	return startIn(t, config, contents)
}

func startIn(t tester, config Config, contents map[string]string) *fixture {
	t.Helper()
	for name, content := range contents {
		writeFile(t, filepath.Join(config.Dir, name), content)
	}
	config.Bind, config.Version = "127.0.0.1", "test"
	server, err := Listen(config)
	must(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		err = server.Serve(ctx)
	}()
	f := &fixture{Server: server, t: t, stop: func() error {
		cancel()
		<-done
		return err
	}}
	t.Cleanup(func() {
		_ = f.stop()
		if n := server.stats.openSessions.Load(); n != 0 {
			t.Errorf("%d sessions are still open", n)
		}
	})
	return f
}

func must(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFile(t tester, path, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(content), 0o600))
}

func compressed(t tester, format general.FileFormat, content string) string {
	t.Helper()
	var out bytes.Buffer
	w, err := format.NewWriter(&out)
	must(t, err)
	_, err = w.Write([]byte(content))
	must(t, err)
	must(t, w.Close())
	return out.String()
}

// numbered returns n different rows.
func numbered(n int) string {
	var rows strings.Builder
	for i := range n {
		fmt.Fprintf(&rows, "%d|row number %d\n", i, i*7919)
	}
	return rows.String()
}

func eventually(t tester, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never happened that %s", what)
		}
	}
}

func wantError(t tester, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got the error %v, want one with %q", err, phrase)
		}
	}
}

func wantText(t tester, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got %d bytes, %.200q; want %d bytes, %.200q", len(got), got, len(want), want)
	}
}

func joined(blocks []segment.Block) string {
	var rows strings.Builder
	for _, block := range blocks {
		rows.Write(block.Rows)
	}
	return rows.String()
}

func (f *fixture) path(name string) string { return filepath.Join(f.config.Dir, name) }

func (f *fixture) file(name string) string {
	f.t.Helper()
	content, err := os.ReadFile(f.path(name))
	must(f.t, err)
	return string(content)
}

func (f *fixture) makePipe(name string) {
	f.t.Helper()
	must(f.t, syscall.Mkfifo(f.path(name), 0o600))
}

func (f *fixture) dial() *net.TCPConn {
	f.t.Helper()
	conn, err := net.DialTCP("tcp", nil, f.Addr())
	must(f.t, err)
	must(f.t, conn.SetDeadline(time.Now().Add(patience)))
	f.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// send leaves the connection open until the test ends.
func (f *fixture) send(request string) *segment.Reply {
	f.t.Helper()
	reply, err := segment.Send(f.dial(), request)
	must(f.t, err)
	if strings.Contains(reply.Reason, f.config.Dir) {
		f.t.Errorf("a refusal shows the served folder: %s", reply.Reason)
	}
	return reply
}

func (f *fixture) get(path, scan string, id int, headers segment.Headers) *segment.Reply {
	f.t.Helper()
	return f.send(segment.Request("GET", path, scan, id, headers))
}

// load is a whole scan by one segment.
func (f *fixture) load(path string, headers segment.Headers) (string, error) {
	f.t.Helper()
	blocks, err := f.get(path, fmt.Sprint("load", f.scans.Add(1)), 0, headers).ReadAll()
	return joined(blocks), err
}

func (f *fixture) wantLoad(path string, headers segment.Headers, want string) {
	f.t.Helper()
	got, err := f.load(path, headers)
	if err != nil {
		f.t.Errorf("%s: %v", path, err)
	}
	wantText(f.t, got, want)
}

func (f *fixture) wantLoadError(path string, headers segment.Headers, phrases ...string) {
	f.t.Helper()
	_, err := f.load(path, headers)
	wantError(f.t, err, phrases...)
}

// passTime acts as if every idle session's time were up.
func (f *fixture) passTime() {
	f.t.Helper()
	eventually(f.t, "all requests ended", func() bool { return f.stats.connections.Load() == 0 })
	f.sessions.mu.Lock()
	defer f.sessions.mu.Unlock()
	for _, s := range f.sessions.byKey {
		s.timer.Reset(0)
	}
}

func (f *fixture) awaitNoOpenSession() {
	f.t.Helper()
	eventually(f.t, "all sessions closed", func() bool { return f.stats.openSessions.Load() == 0 })
}
