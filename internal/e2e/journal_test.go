package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/firstrelease"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
	"github.com/pgcinch/pgcinch/journal"
)

func TestJournalGivesLinesBack(t *testing.T) {
	w := newWorkspace(t)
	w.write("lines", []byte("\xEF\xBB\xBFfirst\r\n\n\x00\xff\n"+strings.Repeat("long ", 500_000)+"\nlast\n"))
	w.ok(`for codec in none snappy lz4 zstd-fastest zstd zstd-best gzip lzma; do
		cat lines | pgcinch journal append j --codec $codec; cat lines >>all
	done
	pgcinch journal cat j | cmp - all`)
	wantPhrases(t, w.ok("pgcinch journal verify j"), "Sound", "40 (1 to 40)")
	wantPhrases(t, w.ok("pgcinch journal stats j"), "zstd-best", "stream", "20,000,120 bytes")
	var report journal.Report
	if err := json.Unmarshal([]byte(w.ok("pgcinch journal stats --json j")), &report); err != nil || len(report.Segments) != 8 {
		t.Errorf("got %+v, %v", report, err)
	}
	w.want(success, "pgcinch journal cat j 2>err | head -1; test ! -s err")

	got := w.ok(`printf 'k\tv\tw\n\tend' | pgcinch journal append --keys --ack j
		pgcinch journal cat --from 41 -n --keys j; pgcinch journal cat --from 42 --json j`)
	if want := "41\n42\n41\tk\tv\tw\n42\t\tend\n" + `{"seq":42,"key":"","value":"ZW5k"}` + "\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFirstReleaseReadsOurJournal(t *testing.T) {
	w := newWorkspace(t)
	w.ok(`seq 3000 >short; (seq 900000 | tr '\n' ' '; echo; echo after) >long
		pgcinch journal append j <short; cat long | pgcinch journal append j; cat short long >all
		'` + firstrelease.Binary(t) + `' journal cat j | cmp - all
		pgcinch journal cat j | cmp - all`)
}

func TestJournalRefusesBadInput(t *testing.T) {
	w := workspace{t, pgtest.TempDir(t)}
	for _, command := range []string{"cat", "verify", "stats"} {
		w.want(failure, "pgcinch journal "+command+" j", "no journal")
	}
	w.want(failure, "pgcinch journal append --codec brotli j", "brotli", "zstd-best")
	w.wantFiles(".", "")
	w.want(failure, `printf 'a\t1\nb\nc\t3\n' | pgcinch journal append --keys j`, "no tab", "before that: 1")
	w.want(failure, "pgcinch journal cat --from 9 j", "beyond the last, 1")
	if !testing.Short() {
		w.want(failure, "(echo 2; cat /dev/zero) | pgcinch journal append j", "more than 268435456 bytes", "before that: 1")
		w.ok(`test "$(pgcinch journal cat j | xargs)" = "1 2"`)
	}
}

func TestJournalDamageIsNamedAndSalvaged(t *testing.T) {
	w := workspace{t, pgtest.TempDir(t)}
	const segment = "j/0000000001-00000000000000000001.seg"
	w.ok(`for line in one two three; do echo $line | pgcinch journal append --codec none j; done
		sed -i s/two/tw0/ ` + segment + `; cp -r j before`)
	for _, command := range []string{"cat", "verify", "stats", "append"} {
		out := w.want(failure, "pgcinch journal "+command+" j", segment+" is damaged at offset 58", "journal salvage")
		if command == "cat" && out != "one\n" {
			t.Errorf("cat printed %q", out)
		}
	}
	wantPhrases(t, w.ok("pgcinch journal salvage j new"), "Entries 2 to 2", "copied: 2")
	w.want(failure, "pgcinch journal salvage j new", "already holds")
	w.ok(`diff -r j before; test "$(pgcinch journal cat new | xargs)" = "one three"`)
}

// A line is committed, and reaches a follower, while the input stays open.
func TestJournalIsFollowedAcrossAKill(t *testing.T) {
	w := workspace{t, pgtest.TempDir(t)}
	w.ok("pgcinch journal append j")
	start := func(script string) (in io.Writer, out *bufio.Reader, kill func()) {
		cmd := w.command("exec " + script)
		in, _ = cmd.StdinPipe()
		pipe, _ := cmd.StdoutPipe()
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		kill = func() {
			_ = cmd.Process.Signal(syscall.SIGKILL)
			_ = cmd.Wait()
		}
		t.Cleanup(kill)
		return in, bufio.NewReader(pipe), kill
	}
	wantLine := func(r *bufio.Reader, want string) {
		if got, err := r.ReadString('\n'); got != want {
			t.Fatalf("got %q, %v, want %q", got, err, want)
		}
	}
	_, follower, _ := start("pgcinch journal cat --follow j")
	for n := 1; n <= 3; n++ {
		in, acks, kill := start("pgcinch journal append --ack j")
		fmt.Fprintf(in, "line %d\nhalf a li", n)
		wantLine(acks, fmt.Sprintln(n))
		wantLine(follower, fmt.Sprintln("line", n))
		w.want(failure, "pgcinch journal append j", "another writer")
		kill()
	}
	wantPhrases(t, w.ok("pgcinch journal verify j"), "3 (1 to 3)")
}
