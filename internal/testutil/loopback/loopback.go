// Package loopback runs a server's program for the length of a test, on a free port of 127.0.0.1.
package loopback

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// Host is the only address on which the servers listen.
const Host = "127.0.0.1"

// Find returns the first of the programs that is installed, or ends the test.
func Find(t testing.TB, what string, programs ...string) string {
	t.Helper()
	if testing.Short() {
		t.Skipf("needs %s, which -short leaves out", what)
	}
	for _, program := range programs {
		if path, err := exec.LookPath(program); err == nil {
			return path
		}
	}
	pgtest.Missing(t, what)
	return ""
}

// Start runs the command for a port, calls prepare until that succeeds, and returns host:port.
func Start(t testing.TB, command func(port string) *exec.Cmd, prepare func(ctx context.Context, address string) error) string {
	t.Helper()
	var err error
	for range 3 { // another process may take the port first
		port := strconv.Itoa(pgtest.FreePort(t))
		address := net.JoinHostPort(Host, port)
		var stop func()
		if stop, err = launch(command(port), func(ctx context.Context) error { return prepare(ctx, address) }); err == nil {
			t.Cleanup(stop)
			return address
		}
	}
	t.Fatal(err)
	return ""
}

func launch(cmd *exec.Cmd, prepare func(context.Context) error) (stop func(), err error) {
	var log strings.Builder
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &log, &log, time.Second
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = pgtest.EndWithParent(syscall.SIGKILL)
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // the log says why it ended
		cancel()
		close(exited)
	}()
	stop = func() {
		_ = cmd.Process.Kill() // fails only if it has ended
		<-exited
	}
	for ctx.Err() == nil {
		if err = prepare(ctx); err == nil {
			return stop, nil
		}
		time.Sleep(30 * time.Millisecond)
	}
	stop()
	return nil, fmt.Errorf("%s did not start: %w\n%s", cmd.Path, err, &log)
}
