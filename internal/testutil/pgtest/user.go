package pgtest

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

// nobody is the user and group ID that servers get when the tests run as root.
const nobody = 65534

// Command prepares any program to run as the servers' user. It inherits no PG*
// variable, so it cannot reach a server or an archive of the developer's.
func Command(path string, args ...string) *exec.Cmd {
	cmd := exec.Command(path, args...)
	cmd.Dir = "/"
	for _, variable := range os.Environ() {
		if !strings.HasPrefix(variable, "PG") {
			cmd.Env = append(cmd.Env, variable)
		}
	}
	cmd.Env = append(cmd.Env, "LC_ALL=C")
	cmd.SysProcAttr = EndWithParent(syscall.SIGQUIT) // PostgreSQL's immediate shutdown
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		cmd.Env = append(cmd.Env, "HOME=/nonexistent")
	}
	return cmd
}

// TempDir returns a new folder that belongs to the servers' user, and whose
// path is short enough for a Unix socket. It is removed when the test ends.
func TempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "pgtest") //nolint:usetesting // t.TempDir is long, and closed to other users
	Must(t, err)
	t.Cleanup(func() { Must(t, os.RemoveAll(dir)) })
	giveToServerUser(t, dir)
	return dir
}

// WriteFile writes a file that belongs to the servers' user.
func WriteFile(t testing.TB, path string, content []byte) {
	t.Helper()
	Must(t, os.WriteFile(path, content, 0o600))
	giveToServerUser(t, path)
}

func giveToServerUser(t testing.TB, path string) {
	t.Helper()
	if os.Geteuid() == 0 {
		Must(t, os.Chown(path, nobody, nobody))
	}
}
