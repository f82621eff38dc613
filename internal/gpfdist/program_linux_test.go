package gpfdist

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/pgcinch/pgcinch/internal/gpfdist/segment"
)

// program is the real binary, linked as gpfdist in a folder of its own.
type program string

// process is a running program. Its fixture can only act as a client.
type process struct {
	*fixture
	cmd   *exec.Cmd
	ready string
}

// fixedAddress stands in for the listener of another process.
type fixedAddress struct {
	net.Listener
	port int
}

func (a fixedAddress) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: a.port} }

const anyPort = "-b 127.0.0.1 -p 21000 -P 22000"

func (p program) command(dir, script string) *exec.Cmd {
	cmd := exec.Command("/bin/sh", "-c", script)
	// With the default -t, a stall between connecting and sending would fail a test.
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "PGCINCH_GPFDIST_TIMEOUT=0", "PATH="+string(p)+":"+os.Getenv("PATH"))
	return cmd
}

// start runs a script that ends in an exec, and reads the port as gpload does.
func (p program) start(t *testing.T, dir, script string) process {
	t.Helper()
	cmd := p.command(dir, script)
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	ready, err := bufio.NewReader(out).ReadString('\n')
	must(t, err)
	var port int
	_, err = fmt.Sscanf(ready, "Serving HTTP on port %d,", &port)
	must(t, err)
	return process{&fixture{t: t, Server: &Server{config: Config{Dir: dir}, listener: fixedAddress{port: port}}}, cmd, ready}
}

// megabytes returns a figure of the process's memory.
func (p process) megabytes(name string) (n int) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	must(p.t, err)
	_, rest, _ := strings.Cut(string(status), name+":")
	_, err = fmt.Sscan(rest, &n)
	must(p.t, err)
	return n << 10 / 1e6
}

func TestProgram(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds the program")
	}
	p := program(t.TempDir())
	build := exec.Command("go", "build", "-o", string(p)+"/pgcinch", "../../cmd/pgcinch")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatal(err, string(out))
	}
	must(t, os.Symlink("pgcinch", string(p)+"/gpfdist"))
	t.Run("as gpload runs it", p.testGpload)
	t.Run("flags", p.testFlags)
	t.Run("refused flags", p.testRefusedFlags)
	t.Run("full disk", p.testFullDisk)
	t.Run("clean stop", p.testCleanStop)
	t.Run("memory after a long row", p.testLongRow)
	t.Run("500 connections", p.testManyConnections)
}

func (p program) testGpload(t *testing.T) {
	dir, elsewhere := t.TempDir(), t.TempDir()
	writeFile(t, elsewhere+"/1", "one\n")
	writeFile(t, elsewhere+"/2", "two\n")
	first := p.start(t, dir, "exec gpfdist "+anyPort)
	taken := first.Addr().Port
	second := p.start(t, dir, fmt.Sprintf(`exec gpfdist -b 127.0.0.1 -p %d -P 22000 -f "%s/1 %[2]s/2" -t 30 -V -m 1048576`, taken, elsewhere))
	if port := second.Addr().Port; port <= taken || second.ready != fmt.Sprintf("Serving HTTP on port %d, directory %s\n", port, dir) {
		t.Errorf("port %d was taken, and the ready line is %q", taken, second.ready)
	}
	second.wantLoad(fmt.Sprintf("/%s/1 %[1]s/2", elsewhere), nil, "one\ntwo\n")

	// A pipe with no writer, and one with no reader, must not delay the end.
	first.makePipe("in")
	first.makePipe("out")
	w := first.writer("/out", "scan", 0)
	w.sequence = 1
	_, err := first.dial().Write([]byte(w.request("", nil)))
	must(t, err)
	reply := first.get("/in", "scan", 0, nil)
	must(t, first.cmd.Process.Signal(syscall.SIGTERM))
	wantError(t, first.cmd.Wait(), "exit status 1")
	if _, err := reply.ReadAll(); err == nil {
		t.Error("the rows seemed to end")
	}
}

func (p program) testCleanStop(t *testing.T) {
	f := p.start(t, t.TempDir(), "exec pgcinch gpfdist --clean-stop "+anyPort)
	must(t, f.cmd.Process.Signal(syscall.SIGTERM))
	must(t, f.cmd.Wait())
	out, err := p.command(t.TempDir(), "gpfdist --clean-stop -d absent").CombinedOutput()
	wantError(t, err, "exit status 1")
	wantError(t, errors.New(string(out)), "give -d another folder")
}

func (p program) testFlags(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, dir+"/data/a", "one\n")
	for flags, want := range map[string]string{
		"-S -w 1 -k 400 -z 16 -t 0 --sslclean 5 --ssl_verify_peer off --multiline-rows": "", "--compress": "1", "--multi_thread 2": "1", "--compress-level=auto -g 1": "1",
	} {
		f := p.start(t, dir, "exec pgcinch gpfdist -d data -l log "+flags+" "+anyPort)
		reply := f.get("/a", "scan", 0, withZstd)
		blocks, err := reply.ReadAll()
		must(t, err)
		wantText(t, reply.Headers["X-GP-ZSTD"]+joined(blocks), want+"one\n")
	}
	log, err := os.ReadFile(dir + "/data/log")
	if must(t, err); bytes.Count(log, []byte("msg=read path="+dir+"/data/a")) != 4 {
		t.Errorf("the log is\n%s", log)
	}
	for script, want := range map[string]string{"gpfdist --version": `gpfdist version "pgcinch `, "gpfdist '-?'": "--compress-level", "gpfdist --help": "-d, --dir"} {
		if out, err := p.command(dir, script).Output(); err != nil || !strings.Contains(string(out), want) {
			t.Errorf("%s: %v\n%s", script, err, out)
		}
	}
}

func (p program) testRefusedFlags(t *testing.T) {
	for flags, want := range map[string]string{
		"-h": "retired", "-q": "retired", "-x": "retired", "stray": "stray", "--nope": "unknown flag", "-p 0": "1 to 65535", "-P 20": "below",
		"-t 1": "2 to 7200", "-m 100": "32768", "-k 10": "300", "--compress-level 10": "1 to 9, or auto", "--ssl_verify_peer no": "on or off",
		"-d /": "every file", "-d absent": "no such file", "-d /dev/null": "not a directory", "--ssl .": "server.crt", "-c absent": "absent",
		"-d a -d b": "more than once", "--ssl /": "give --ssl another folder", "-l absent/log": "cannot open the log", "--metrics nonsense": "cannot serve metrics",
	} {
		// The watchdog ends a server that should not have started.
		out, err := p.command(t.TempDir(), "GPFDIST_WATCHDOG_TIMER=1 PGCINCH_PORT=21000 PGCINCH_LAST_PORT=22000 gpfdist -b 127.0.0.1 "+flags).CombinedOutput()
		if wantError(t, err, "exit status 1"); !strings.Contains(string(out), want) || strings.Contains(string(out), "Serving") {
			t.Errorf("%s: %s", flags, out)
		}
	}
}

func (p program) testFullDisk(t *testing.T) {
	f := p.start(t, t.TempDir(), "ulimit -f 10; exec gpfdist "+anyPort)
	w := f.writer("/out", "scan", 0)
	wantError(t, w.insert("fits\n", numbered(5000)), "500 cannot write into file out: file too large")
	wantError(t, w.done(), "500 session error")
	f.wantLoad("/out", nil, "fits\n")
}

func (p program) testLongRow(t *testing.T) {
	dir, rows := t.TempDir(), strings.Repeat("x", 50_000_000)+"\n"
	writeFile(t, dir+"/a", rows)
	f := p.start(t, dir, "exec gpfdist --compress "+anyPort)
	before := f.megabytes("RssAnon")
	for _, headers := range []segment.Headers{nil, withZstd} {
		f.wantLoad("/a", headers, rows)
		eventually(t, "the memory was returned", func() bool { return f.megabytes("RssAnon") < before+20 })
	}
}

func (p program) testManyConnections(t *testing.T) {
	dir, rows := t.TempDir(), strings.Repeat(numbered(10_000), 700)
	writeFile(t, dir+"/a", rows)
	f := p.start(t, dir, "exec gpfdist --compress "+anyPort)
	var replies []*segment.Reply
	for id := range 500 {
		replies = append(replies, f.get("/a", "scan", id, segment.Headers{"X-GP-CSVOPT": segment.CSV, "X-GP-ZSTD": strconv.Itoa(id % 2)}))
	}
	wantText(t, joined(readTogether(t, replies)), rows)
	if peak := f.megabytes("VmHWM"); peak >= 300 {
		t.Errorf("the server took %d MB", peak)
	}
}
