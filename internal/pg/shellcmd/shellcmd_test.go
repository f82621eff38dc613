package shellcmd

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

var awkward = []string{"", "two words", "it's", `"$HOME" \ ` + "`id`", "100%f %p %%", "a\nb\r", "*", "~", "a=b", "é;#", `\'`}

// inEachShell runs a restore_command as the server does, with no variables.
func inEachShell(t *testing.T, command string, check func(shell, stdout string, status int)) {
	t.Helper()
	command = strings.NewReplacer("%%", "%", "%f", "NAME", "%p", "DEST").Replace(command)
	for _, shell := range []string{"sh", "dash", "bash"} {
		path, err := exec.LookPath(shell)
		if err != nil {
			pgtest.Missing(t, shell)
		}
		cmd := pgtest.Command(path, "-c", command)
		cmd.Args[0], cmd.Env = "sh", []string{}
		out, err := cmd.Output()
		if cmd.ProcessState == nil {
			t.Fatal(err)
		}
		check(shell, string(out), cmd.ProcessState.ExitCode())
	}
}

func TestArgumentsReachTheProgramUnchanged(t *testing.T) {
	want := strings.Join(awkward, "|") + "|NAME|DEST|"
	inEachShell(t, RestoreCommand("/usr/bin/printf", append([]string{"%s|"}, awkward...)...), func(shell, got string, status int) {
		if got != want || status != 0 {
			t.Errorf("%s: got %q with status %d, want %q", shell, got, status, want)
		}
	})
}

func TestOnlyStatus1EndsRecovery(t *testing.T) {
	for script, want := range map[string]int{
		"exit 0": 0, "exit 1": 1, "kill -TERM $$": 143,
		"exit 2": 200, "exit 4": 200, "exit 125": 200, "exit 200": 200, "kill -KILL $$": 200,
	} {
		inEachShell(t, RestoreCommand("/bin/sh", "-c", script), func(shell, _ string, got int) {
			if got != want {
				t.Errorf("%s, %s: got %d, want %d", shell, script, got, want)
			}
		})
	}
	for _, program := range []string{"/no/such/program", "a=b", "/"} {
		inEachShell(t, RestoreCommand(program), func(shell, _ string, got int) {
			if got != 200 {
				t.Errorf("%s, %s: got %d", shell, program, got)
			}
		})
	}
}

func TestAShellThatCannotForkAborts(t *testing.T) {
	// Only dash gives up at once, and its own status for that is 2.
	cmd := pgtest.Command("dash", "-c", "ulimit -p 0; "+RestoreCommand("/bin/true"))
	if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != 200 {
		t.Errorf("%v: %s", cmd.ProcessState, out)
	}
}

func TestTheServerReadsQuotedSettingsBack(t *testing.T) {
	server := pgtest.Init(t, pgtest.Options{SegmentMiB: 1})
	want := RestoreCommand("/opt/my tools/pgcinch", awkward...) + `\`
	pgtest.WriteFile(t, filepath.Join(server.DataDir, "postgresql.auto.conf"), []byte("restore_command = "+QuoteSetting(want)+"\n"))
	if got := server.Run("postgres", "-D", server.DataDir, "-C", "restore_command"); got != want+"\n" {
		t.Errorf("got %q, want %q", got, want)
	}
}
