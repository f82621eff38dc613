// Package datadir reads the state of a server from its data directory.
package datadir

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/pgcinch/pgcinch/internal/sys/durable"
)

// Dir is the absolute path of a data directory, free of links.
type Dir string

// At returns the data directory at path, if there is one.
func At(path string) (Dir, bool) {
	resolved, err := durable.RealPath(path)
	if err != nil || !Dir(resolved).Has("PG_VERSION") {
		return "", false
	}
	return Dir(resolved), true
}

// Above returns the data directory that holds a folder such as pg_wal, which may itself be a link.
func Above(folder string) (Dir, bool) { return At(filepath.Dir(filepath.Clean(folder))) }

// Path returns the path of a file in d.
func (d Dir) Path(name string) string { return filepath.Join(string(d), name) }

// Has reports whether d holds a file.
func (d Dir) Has(name string) bool {
	_, err := os.Lstat(d.Path(name))
	return err == nil
}

// IsStandby reports whether the server waits for more WAL when it finds none.
func (d Dir) IsStandby() bool { return d.Has("standby.signal") }

// IsPromoting reports whether a standby has been told to stop waiting.
func (d Dir) IsPromoting() bool { return d.Has("promote") }

// InArchiveRecovery reports whether the server runs its restore_command.
func (d Dir) InArchiveRecovery() bool { return d.IsStandby() || d.Has("recovery.signal") }

// Postmaster returns the process that postmaster.pid names, or 0. It may have been killed since.
func (d Dir) Postmaster() int {
	content, _ := os.ReadFile(d.Path("postmaster.pid")) // a stopped server has none
	line, _, _ := strings.Cut(string(content), "\n")
	pid, _ := strconv.Atoi(strings.TrimSpace(line))
	return max(pid, -pid) // a single-user server writes it negated
}

// Setting returns a setting's value as the server's files and command line give it now.
// It asks the server's own program, since only that knows all the files.
func (d Dir) Setting(ctx context.Context, name string) (string, error) {
	content, err := os.ReadFile(d.Path("postmaster.opts"))
	if err != nil {
		return "", err
	}
	// The line is the program, and then each argument in double quotes, with no escapes.
	program, quoted, hasArgs := strings.Cut(strings.TrimSuffix(string(content), "\n"), ` "`)
	if !filepath.IsAbs(program) {
		return "", errors.New("postmaster.opts names no program")
	}
	args := []string{"-C", name}
	if hasArgs {
		args = append(args, strings.Split(strings.TrimSuffix(quoted, `"`), `" "`)...)
	}
	// A relative -D, or none, meant something only where the server was started.
	if !strings.Contains(string(content), `"-D" "/`) {
		args = append(args, "-D", string(d))
	}
	value, err := exec.CommandContext(ctx, program, args...).Output()
	if err != nil {
		return "", fmt.Errorf("%s -C %s: %w", program, name, err)
	}
	return strings.TrimSuffix(string(value), "\n"), nil
}
