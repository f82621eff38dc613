// Package e2e tests the pgcinch program from outside, as shells and PostgreSQL
// servers run it. Under root it runs the program as nobody.
package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/pgcinch/pgcinch/internal/cli/demo"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// Set by TestMain.
var (
	pgcinchPath string // the real program
	faultyPath  string // a copy of this test binary; see fault_test.go
	sampleName  string
	sample      []byte // a real segment
)

func TestMain(m *testing.M) {
	if fault := os.Getenv(faultVariable); fault != "" {
		os.Exit(runWithFault(fault))
	}
	dir, err := os.MkdirTemp("", "e2e") // short, for the sockets under it
	if err != nil {
		log.Fatal(err)
	}
	status := 1
	if err := install(dir); err != nil {
		log.Print(err)
	} else {
		status = m.Run()
	}
	_ = os.RemoveAll(dir)
	os.Exit(status)
}

// install puts the programs where the servers' user can run them.
func install(dir string) error {
	pgcinchPath, faultyPath = filepath.Join(dir, "pgcinch"), filepath.Join(dir, "faulty")
	build := exec.Command("go", "build", "-o", pgcinchPath, "../../cmd/pgcinch")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	binary, err := os.ReadFile(self)
	if err != nil {
		return err
	}
	sampleName, sample, err = demo.Sample()
	// The default cache is to go with dir.
	return errors.Join(err, os.WriteFile(faultyPath, binary, 0o700), os.Setenv("TMPDIR", dir),
		os.Chmod(dir, os.ModeSticky|0o777), os.Chmod(pgcinchPath, 0o755), os.Chmod(faultyPath, 0o755))
}

// workspace is a folder in which commands run.
type workspace struct {
	t   *testing.T
	dir string
}

// newWorkspace returns a folder that holds the sample, under its own name.
func newWorkspace(t *testing.T) workspace {
	t.Helper()
	w := workspace{t, pgtest.TempDir(t)}
	w.write(sampleName, sample)
	return w
}

func (w workspace) path(name string) string { return filepath.Join(w.dir, name) }

func (w workspace) write(name string, content []byte) {
	w.t.Helper()
	pgtest.WriteFile(w.t, w.path(name), content)
}

// withVariables returns an empty folder whose commands have the variables, given as NAME=value.
func withVariables(t *testing.T, variables ...string) workspace {
	t.Helper()
	w := workspace{t, pgtest.TempDir(t)}
	w.write(".variables", []byte("export "+strings.Join(variables, " ")))
	return w
}

// command prepares a shell script, in which $SEG is the sample's name, and $STORED its path in an archive.
func (w workspace) command(script string) *exec.Cmd {
	cmd := pgtest.Command("/bin/sh", "-c", "ulimit -c 0; [ ! -e .variables ] || . ./.variables; "+script)
	cmd.Dir = w.dir
	cmd.Env = append(cmd.Env, "PATH="+filepath.Dir(pgcinchPath)+":"+os.Getenv("PATH"), "SEG="+sampleName, "STORED="+storedAs(sampleName))
	return cmd
}

// storedAs returns the path of a file in a new archive.
func storedAs(name string) string {
	if strings.HasSuffix(name, ".history") || strings.HasSuffix(name, ".backup") {
		return name + ".cinch"
	}
	return name[:16] + "/" + name + ".cinch"
}

// ending is how a process ended: its exit status, or minus the signal that killed it.
type ending int

const (
	success ending = 0
	failure ending = 1
	absent  ending = 1
	abort   ending = 200
)

func killedBy(sig syscall.Signal) ending { return -ending(sig) }

func endingOf(t *testing.T, cmd *exec.Cmd, err error) ending {
	t.Helper()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	if status, _ := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return killedBy(status.Signal())
	}
	return ending(cmd.ProcessState.ExitCode())
}

// want runs a script, checks how it ends and what its standard error holds, and
// returns its standard output.
func (w workspace) want(want ending, script string, phrases ...string) string {
	w.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := w.command(script)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if got := endingOf(w.t, cmd, cmd.Run()); got != want {
		w.t.Errorf("%s\nended with %d, want %d: %s", script, got, want, &stderr)
	}
	wantPhrases(w.t, stderr.String(), phrases...)
	return stdout.String()
}

// ok runs a script in which every command must succeed.
func (w workspace) ok(script string) string {
	w.t.Helper()
	return w.want(success, "set -e; "+script)
}

// wantFiles checks all that a folder holds. $SEG stands for the sample's name.
func (w workspace) wantFiles(folder, want string) {
	w.t.Helper()
	if got := strings.Join(pgtest.Files(w.t, w.path(folder)), " "); got != strings.ReplaceAll(want, "$SEG", sampleName) {
		w.t.Errorf("%s holds %q, want %q", folder, got, want)
	}
}

func wantPhrases(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is missing from:\n%.2000s", phrase, text)
		}
	}
}
