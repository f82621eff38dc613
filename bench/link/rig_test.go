// Package link measures pgcinch link with real programs and a real server. It runs on Linux, in the bench folder:
//
//	go test ./link -bench . -benchtime 1x
package link

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

const mega = 1e6

// rig is a database that listens on loopback, and the program to measure.
type rig struct {
	*pgtest.Server
	dir string
}

func newRig(b *testing.B, config ...string) rig {
	r := rig{pgtest.Start(b, pgtest.Options{TCP: true, Config: append(config, "shared_buffers = 512MB")}), pgtest.TempDir(b)}
	build := exec.Command("go", "build", "-o", r.path("pgcinch"), "github.com/pgcinch/pgcinch/cmd/pgcinch")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	run(b, build)
	pgtest.WriteFile(b, r.path("key"), []byte(run(b, exec.Command(r.path("pgcinch"), "link", "keygen"))))
	return r
}

func (r rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r rig) loadMixed(b *testing.B) { r.SQL(string(pgtest.ReadFile(b, "mixed-table.sql"))) }

func run(b *testing.B, cmd *exec.Cmd) string {
	b.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		b.Fatalf("%v: %v\n%s", cmd.Args, err, &stderr)
	}
	return string(out)
}

// client prepares one of PostgreSQL's programs to connect to a port.
func (r rig) client(port int, args ...string) *exec.Cmd {
	cmd := r.Command(args[0], args[1:]...)
	cmd.Env = append(cmd.Env, "PGHOST=127.0.0.1", "PGPORT="+strconv.Itoa(port))
	return cmd
}

// query returns the arguments that run one and drop its result.
func query(sql string) []string { return []string{"psql", "-XAt", "-o", "/dev/null", "-c", sql} }

// end is one end of a link, which stops with its benchmark.
type end struct {
	pid, port int
}

func (r rig) startEnd(b *testing.B, args ...string) end {
	cmd := pgtest.Command(r.path("pgcinch"), append(append([]string{"link"}, args...), "--listen", "127.0.0.1:0")...)
	log, err := cmd.StderrPipe()
	pgtest.Must(b, err)
	background(b, cmd)
	line, _ := bufio.NewReader(log).ReadString('\n')
	found := regexp.MustCompile(`address=127.0.0.1:(\d+)`).FindStringSubmatch(line)
	if found == nil {
		b.Fatal(line)
	}
	go func() { _, _ = io.Copy(io.Discard, log) }()
	port, _ := strconv.Atoi(found[1])
	return end{cmd.Process.Pid, port}
}

func background(b *testing.B, cmd *exec.Cmd) {
	pgtest.Must(b, cmd.Start())
	b.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
}

// pair starts both ends, with a network between them unless that is nil.
func (r rig) pair(b *testing.B, compression string, secure bool, between *network) (near, far end) {
	security := "--insecure-plaintext"
	if secure {
		security = "--key-file=" + r.path("key")
	}
	far = r.startEnd(b, "server", security, "--upstream", address(r.Port))
	port := far.port
	if between != nil {
		port = between.before(b, port)
	}
	return r.startEnd(b, "client", security, "--compression", compression, "--server", address(port)), far
}

func address(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

func (e end) cpu(b *testing.B) time.Duration {
	var total time.Duration
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", e.pid))
	for _, thread := range threads {
		var nanoseconds int64
		_, err := fmt.Sscan(string(pgtest.ReadFile(b, thread)), &nanoseconds)
		pgtest.Must(b, err)
		total += time.Duration(nanoseconds)
	}
	return total
}

// memory returns a field of the process's status, such as VmRSS, in bytes.
func (e end) memory(b *testing.B, field string) float64 {
	_, rest, _ := strings.Cut(string(pgtest.ReadFile(b, fmt.Sprintf("/proc/%d/status", e.pid))), field+":")
	var kibibytes float64
	_, err := fmt.Sscan(rest, &kibibytes)
	pgtest.Must(b, err)
	return 1024 * kibibytes
}

// measure runs a sub-benchmark once, and reports only its own metrics.
func measure(b *testing.B, name string, f func(b *testing.B)) {
	b.Run(name, func(b *testing.B) {
		f(b)
		b.ReportMetric(0, "ns/op")
	})
}
