package scratch

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

const logFile = "server.log"

// process is a run of the program postgres.
type process struct {
	cmd   *exec.Cmd
	ended chan struct{}
	err   error // set before ended is closed
}

// launch starts the log afresh.
func (s *Server) launch(ctx context.Context, input string, args ...string) (*process, error) {
	log, err := os.OpenFile(s.folder.path(logFile), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p := &process{cmd: s.Command(ctx, "postgres", args...), ended: make(chan struct{})}
	// SIGKILL would leave its children, and its shared memory.
	p.cmd.Stdin, p.cmd.Stderr, p.cmd.Cancel = strings.NewReader(input), log, func() error { return p.cmd.Process.Signal(syscall.SIGQUIT) }
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	fmt.Fprintln(s.folder.servers, p.cmd.Process.Pid)
	go func() {
		p.err = p.cmd.Wait()
		fmt.Fprintln(s.folder.servers)
		close(p.ended)
	}()
	return p, nil
}

func (p *process) abort() {
	_ = p.cmd.Cancel() // it may have ended
	<-p.ended
}

// start waits until the server is out of recovery. It ends when ctx does.
func (s *Server) start(ctx context.Context, failure string) (err error) {
	p, err := s.launch(ctx, "")
	if err != nil {
		return err
	}
	for s.postmaster = p; ; {
		select {
		case <-p.ended:
			return s.logged(failure)
		case <-time.After(pollInterval / 4):
		}
		const statusLine = 7
		content, _ := os.ReadFile(s.folder.path(dataFolder, "postmaster.pid")) // not there at first
		if lines := strings.Split(string(content), "\n"); len(lines) > statusLine && strings.HasPrefix(lines[statusLine], "ready") {
			return nil
		}
	}
}

// Stop shuts the server down cleanly, for programs that read its files.
func (s *Server) Stop() error {
	_ = s.postmaster.cmd.Process.Signal(syscall.SIGINT) // if it has ended, err says how
	if <-s.postmaster.ended; s.postmaster.err != nil {
		return s.logged("the server did not shut down cleanly")
	}
	return nil
}

// logged returns an error whose further lines are the end of the server's log.
func (s *Server) logged(failure string) error {
	const maxLines = 12
	content, _ := os.ReadFile(s.folder.path(logFile)) // the failure is worth telling without it
	lines := slices.DeleteFunc(slices.Collect(strings.Lines(string(content))), func(line string) bool { return strings.Contains(line, "restored log file") })
	return fmt.Errorf("%s\n%s", failure, strings.TrimSpace(strings.Join(lines[max(0, len(lines)-maxLines):], "")))
}
