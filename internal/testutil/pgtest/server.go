package pgtest

import (
	"bytes"
	"cmp"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Options describe a new cluster. The zero value is the newest major with
// PostgreSQL's defaults, but for fsync and autovacuum, which are off.
type Options struct {
	Major      int
	SegmentMiB int      // wal_segment_size
	InitdbArgs []string // such as --data-checksums
	Config     []string // lines for postgresql.conf
	TCP        bool     // also listen on a free port of 127.0.0.1
}

// Server is one cluster, running or not. Its methods fail the test on any error.
type Server struct {
	Major   int
	DataDir string
	Port    int
	// Adjust, if set, may change the postmaster's arguments or environment before each start.
	Adjust func(*exec.Cmd)

	t          testing.TB
	root       string        // holds DataDir, the socket and the log
	postmaster *os.Process   // nil until the first start
	exited     chan struct{} // closed when postmaster has ended
}

// Start makes a cluster and starts it.
func Start(t testing.TB, opts Options) *Server {
	t.Helper()
	s := Init(t, opts)
	s.Start()
	return s
}

// Init makes a cluster and leaves it stopped.
func Init(t testing.TB, opts Options) *Server {
	t.Helper()
	s := newServer(t, cmp.Or(opts.Major, Newest(t)))
	s.Run("initdb", append([]string{
		"--pgdata", s.DataDir, "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync",
		"--wal-segsize=" + strconv.Itoa(cmp.Or(opts.SegmentMiB, 16)),
	}, opts.InitdbArgs...)...)
	s.Configure("listen_addresses = ''", "fsync = off", "autovacuum = off")
	if opts.TCP {
		s.Port = FreePort(t)
		s.Configure("listen_addresses = '127.0.0.1'")
	}
	s.Configure(opts.Config...)
	return s
}

// Empty returns a stopped server whose data directory the caller is to make.
func Empty(t testing.TB, major int) *Server { t.Helper(); return newServer(t, major) }

func newServer(t testing.TB, major int) *Server {
	t.Helper()
	if binDirs()[major] == "" {
		Missing(t, "PostgreSQL "+strconv.Itoa(major))
	}
	root := TempDir(t)
	s := &Server{Major: major, DataDir: filepath.Join(root, "data"), Port: 5432, t: t, root: root}
	t.Cleanup(func() {
		s.Crash()
		if log := s.Log(); t.Failed() {
			t.Logf("end of the log of %s:\n%s", s.DataDir, log[max(0, len(log)-4000):])
		}
	})
	return s
}

// BaseBackup copies the running server into a new, stopped one. The copy holds
// no WAL, so it can start only from an archive or a primary.
func (s *Server) BaseBackup() *Server {
	s.t.Helper()
	backup := newServer(s.t, s.Major)
	s.Run("pg_basebackup", "--pgdata", backup.DataDir, "--wal-method=none", "--checkpoint=fast", "--no-sync")
	return backup
}

// Blank returns a stopped cluster of the same major whose data directory is yet to be made.
func (s *Server) Blank() *Server {
	s.t.Helper()
	return newServer(s.t, s.Major)
}

// Copy returns another stopped cluster with the same files as this stopped one.
func (s *Server) Copy() *Server {
	s.t.Helper()
	other := newServer(s.t, s.Major)
	if out, err := Command("cp", "-a", s.DataDir, other.DataDir).CombinedOutput(); err != nil {
		s.t.Fatalf("%v: %s", err, out)
	}
	return other
}

// Configure appends lines to postgresql.conf. They hold from the next start.
func (s *Server) Configure(lines ...string) {
	s.t.Helper()
	path := filepath.Join(s.DataDir, "postgresql.conf")
	WriteFile(s.t, path, append(ReadFile(s.t, path), strings.Join(lines, "\n")+"\n"...))
}

// Start starts the server and waits until it accepts connections.
func (s *Server) Start() {
	s.t.Helper()
	s.Launch()
	WaitFor(s.t, "the server to accept connections", func() bool {
		if !s.Running() {
			s.t.Fatal("the server ended while it was starting")
		}
		return s.Command("pg_isready").Run() == nil
	})
}

// Launch starts the server and returns at once, for starts that are meant to fail.
func (s *Server) Launch() {
	s.t.Helper()
	log, err := os.OpenFile(s.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	Must(s.t, err)
	defer log.Close()
	cmd := s.Command("postgres", "-D", s.DataDir, "-k", s.root)
	if cmd.Stdout, cmd.Stderr = log, log; s.Adjust != nil {
		s.Adjust(cmd)
	}
	Must(s.t, cmd.Start())
	exited := make(chan struct{})
	s.postmaster, s.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // the log says why it ended
		close(exited)
	}()
}

// Running reports whether the postmaster is alive.
func (s *Server) Running() bool {
	select {
	case <-s.exited:
		return false
	default:
		return s.postmaster != nil
	}
}

// Stop shuts the server down cleanly, which includes archiving all finished WAL.
func (s *Server) Stop() { s.t.Helper(); s.end(syscall.SIGINT) }

// Crash ends the server with no checkpoint, so that its next start replays WAL.
func (s *Server) Crash() { s.t.Helper(); s.end(syscall.SIGQUIT) }

// Restart stops the server cleanly and starts it again.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	s.Start()
}

func (s *Server) end(signal syscall.Signal) {
	s.t.Helper()
	if s.Running() {
		_ = s.postmaster.Signal(signal) // fails only if it has just ended
		WaitFor(s.t, "the server to stop", func() bool { return !s.Running() })
	}
}

// SQL runs each statement in its own transaction, all in one session. It
// returns their rows as psql prints them unaligned, without the last newline.
func (s *Server) SQL(statements ...string) string {
	s.t.Helper()
	args := []string{"--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--set=ON_ERROR_STOP=1"}
	for _, statement := range statements {
		args = append(args, "--command", statement)
	}
	return strings.TrimSuffix(s.Run("psql", args...), "\n")
}

// WaitUntil polls a query until it returns true.
func (s *Server) WaitUntil(query string) {
	s.t.Helper()
	WaitFor(s.t, query, func() bool { return s.SQL(query) == "t" })
}

// Run runs one of PostgreSQL's programs and returns its standard output.
func (s *Server) Run(program string, args ...string) string {
	s.t.Helper()
	var stderr bytes.Buffer
	cmd := s.Command(program, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("%s %q: %v\n%s", program, args, err, &stderr)
	}
	return string(out)
}

// Command prepares one of PostgreSQL's programs, set to connect to this server.
func (s *Server) Command(program string, args ...string) *exec.Cmd {
	cmd := Command(filepath.Join(binDirs()[s.Major], program), args...)
	cmd.Dir = s.root
	cmd.Env = append(cmd.Env, "PGHOST="+s.root, "PGPORT="+strconv.Itoa(s.Port), "PGUSER=postgres", "PGDATABASE=postgres")
	return cmd
}

// ConnInfo returns a connection string for this server.
func (s *Server) ConnInfo() string {
	return "host=" + s.root + " port=" + strconv.Itoa(s.Port) + " user=postgres dbname=postgres"
}

// Log returns all that the server has logged.
func (s *Server) Log() string {
	log, _ := os.ReadFile(s.logPath()) // absent before the first start
	return string(log)
}

func (s *Server) logPath() string { return filepath.Join(s.root, "server.log") }

// FreePort returns a port of 127.0.0.1 that nothing listens on.
func FreePort(t testing.TB) int {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

// WaitFor polls until done is true. Its deadline only turns a hang into a message.
func WaitFor(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
