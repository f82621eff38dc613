package link

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Run starts program with its PG* variables pointing at a socket that only this
// user can reach, and serves that until the program has ended. The program is sent the signals that arrive.
func (c *Client) Run(program *exec.Cmd, signals <-chan os.Signal) error {
	const longestFolder = 60 // a socket's path has about 100 bytes
	parent := os.TempDir()
	if len(parent) > longestFolder || !filepath.IsAbs(parent) || strings.Contains(parent, ",") {
		parent = "/tmp"
	}
	folder, err := os.MkdirTemp(parent, "pgcinch-")
	if err != nil {
		return fmt.Errorf("cannot make a folder for the socket: %w; set TMPDIR", err)
	}
	defer os.RemoveAll(folder)
	listener, err := Address{network: "unix", target: filepath.Join(folder, socketPrefix+postgresPort)}.Listen()
	if err != nil {
		return err
	}
	defer listener.Close()

	// PGHOSTADDR would lead past the socket.
	program.Env = slices.DeleteFunc(program.Environ(), func(setting string) bool { return strings.HasPrefix(setting, "PGHOSTADDR=") })
	program.Env = append(program.Env, "PGHOST="+folder, "PGPORT="+postgresPort)
	if passfile, err := c.copyPassfile(folder); err != nil {
		return fmt.Errorf("cannot copy the password file: %w; set TMPDIR", err)
	} else if passfile != "" {
		program.Env = append(program.Env, "PGPASSFILE="+passfile)
	}
	c.abandons = true // what a program leaves running would go on without the link, too
	if err := program.Start(); err != nil {
		return err
	}
	running, ended := context.WithCancel(context.Background())
	go func() {
		defer ended()
		_ = program.Wait() // its state says how it ended
	}()
	go func() {
		for {
			select {
			case signal := <-signals:
				_ = program.Process.Signal(signal) // fails only if it has ended
			case <-running.Done():
				return
			}
		}
	}()
	c.Serve(running, listener)
	return nil
}
