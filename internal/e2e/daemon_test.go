package e2e

import (
	"bytes"
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// daemon is a command that runs in the background, until its test ends at the latest.
type daemon struct {
	t      *testing.T
	cmd    *exec.Cmd
	exited chan struct{}

	mu     sync.Mutex
	stderr bytes.Buffer
}

func (w workspace) start(command string) *daemon {
	w.t.Helper()
	d := &daemon{t: w.t, cmd: w.command("exec " + command), exited: make(chan struct{})}
	d.cmd.Stderr = d
	pgtest.Must(w.t, d.cmd.Start())
	go func() {
		_ = d.cmd.Wait() // ProcessState says how it ended
		close(d.exited)
	}()
	w.t.Cleanup(func() {
		if d.end(syscall.SIGKILL); w.t.Failed() {
			w.t.Logf("%s\n%.4000s", command, d.log())
		}
	})
	return d
}

func (d *daemon) Write(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.stderr.Write(p)
}

func (d *daemon) log() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.stderr.String()
}

func (d *daemon) running() bool {
	select {
	case <-d.exited:
		return false
	default:
		return true
	}
}

// waitFor also notices an early end.
func (d *daemon) waitFor(what string, done func() bool) {
	d.t.Helper()
	pgtest.WaitFor(d.t, what, func() bool {
		running, ok := d.running(), done()
		if !running && !ok {
			d.t.Fatalf("it ended while we waited for %s", what)
		}
		return ok
	})
}

func (d *daemon) waitForLog(phrase string) {
	d.t.Helper()
	d.waitFor(phrase, func() bool { return strings.Contains(d.log(), phrase) })
}

func (d *daemon) end(signal syscall.Signal) {
	_ = d.cmd.Process.Signal(signal) // fails only if it has ended
	pgtest.WaitFor(d.t, "the daemon to end", func() bool { return !d.running() })
}

func (d *daemon) wantEnding(want ending, phrases ...string) {
	d.t.Helper()
	d.end(0)
	if got := endingOf(d.t, d.cmd, nil); got != want {
		d.t.Errorf("it ended with %d, want %d", got, want)
	}
	wantPhrases(d.t, d.log(), phrases...)
}

func (d *daemon) stop() {
	d.t.Helper()
	d.end(syscall.SIGTERM)
	d.wantEnding(success)
}

// waitForPage polls a daemon that was started with --metrics 127.0.0.1:0, until
// the status and the text of a page match a pattern.
func (d *daemon) waitForPage(path, pattern string) {
	d.t.Helper()
	d.waitForLog("serving metrics")
	address := regexp.MustCompile(`address=(\S+)`).FindStringSubmatch(d.log())[1]
	d.waitFor(pattern, func() bool {
		reply, err := http.Get("http://" + address + path)
		pgtest.Must(d.t, err)
		defer reply.Body.Close()
		text, err := io.ReadAll(reply.Body)
		pgtest.Must(d.t, err)
		return regexp.MustCompile(pattern).MatchString(reply.Status + "\n" + string(text))
	})
}
