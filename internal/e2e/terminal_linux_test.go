package e2e

import (
	"io"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// openTerminal returns the two ends of a new pseudo-terminal.
func openTerminal(t *testing.T) (screen, device *os.File) {
	t.Helper()
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	pgtest.Must(t, err)
	screen = os.NewFile(uintptr(fd), "screen")
	t.Cleanup(func() { _ = screen.Close() })
	pgtest.Must(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	pgtest.Must(t, unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 80}))
	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	pgtest.Must(t, err)
	device, err = os.OpenFile("/dev/pts/"+strconv.Itoa(number), os.O_RDWR|unix.O_NOCTTY, 0)
	pgtest.Must(t, err)
	pgtest.Must(t, screen.SetReadDeadline(time.Now().Add(3*time.Minute))) // turns a hang into a failure
	return screen, device
}

// onTerminal runs a script with a terminal for all three streams, and returns
// what it showed. Once the screen shows cue, if there is one, it calls react.
func (w workspace) onTerminal(want ending, script, cue string, react func()) string {
	w.t.Helper()
	screen, device := openTerminal(w.t)
	cmd := w.command(script)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = device, device, device
	pgtest.Must(w.t, cmd.Start())
	pgtest.Must(w.t, device.Close())

	var shown strings.Builder
	for !strings.Contains(shown.String(), cue) {
		_, err := io.CopyN(&shown, screen, 1)
		pgtest.Must(w.t, err)
	}
	if react != nil {
		react()
	}
	_, _ = io.Copy(&shown, screen) // ends with EIO when the script closes its end
	if got := endingOf(w.t, cmd, cmd.Wait()); got != want {
		w.t.Errorf("%s\nended with %d, want %d: %.500q", script, got, want, &shown)
	}
	return shown.String()
}

func TestNoBinaryDataOnATerminal(t *testing.T) {
	w := newWorkspace(t)
	w.ok("echo readable >text; pgcinch compress $SEG text")
	for script, c := range map[string]struct {
		want   ending
		phrase string
	}{
		"pgcinch compress":                 {failure, "not written to a terminal"},
		"pgcinch compress -c text":         {failure, "not written to a terminal"},
		"pgcinch decompress -c $SEG.cinch": {failure, "not written to a terminal"},
		"pgcinch decompress":               {failure, "not read from a terminal"},
		"pgcinch inspect -":                {failure, "not read from a terminal"},
		"pgcinch decompress -c text.cinch": {success, "readable"},
		"pgcinch compress -cf text":        {success, string(pgtest.ReadFile(t, w.path("text.cinch"))[:4])},
	} {
		wantPhrases(t, w.onTerminal(c.want, script, "", nil), c.phrase)
	}
}

func TestProgressShowsOnlyOnATerminal(t *testing.T) {
	w := newWorkspace(t)
	// The input stays open until the bar has shown. The test binary is built with -race when the tests are.
	w.onTerminal(success, "(cat $SEG; until [ -e seen ]; do sleep 0.1; done) | "+faulty("none", 0)+" compress -o z", "4.0 MiB", func() { w.write("seen", nil) })
	w.ok("pgcinch decompress <z | cmp - $SEG")

	const slow = "(cat $SEG; sleep 1) | pgcinch compress -o /dev/null"
	if shown := w.onTerminal(success, slow+" -q", "", nil) + w.ok(slow+" 2>&1"); shown != "" {
		t.Errorf("with -q, or with no terminal, it showed %q", shown)
	}
}
