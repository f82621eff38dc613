package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

const fetchMissing = " wal fetch --archive archive 00000009.history out/dest"

func TestPushAndFetch(t *testing.T) {
	w := withArchive(t)
	if out := w.ok(`for level in fast default max; do pgcinch wal push --archive "file://$PWD/archive" --level $level $SEG 2>&1; done
		PGCINCH_ARCHIVE=archive pgcinch wal fetch $SEG out/dest 2>&1; cmp $SEG out/dest; rm out/dest`); out != "" {
		t.Errorf("success is not silent: %s", out)
	}
	w.want(absent, "pgcinch"+fetchMissing, "00000009.history is not in the archive")
	w.ok("PGCINCH_ARCHIVE=elsewhere PGCINCH_THREADS=many PGCINCH_HELP=1 pgcinch --threads 1" + fetch + "; cmp $SEG out/dest")
}

func TestFetchesInOrderAreServedByAProcessInTheBackground(t *testing.T) {
	w := withVariables(t, "PGCINCH_ARCHIVE=archive", "PGCINCH_CACHE_DIR=cache")
	const stem = "00000001000000000000000"
	for number := uint64(1); number <= 6; number++ {
		w.write(fmt.Sprint(stem, number), pgtest.FakeSegment{SystemID: 1, LSN: number << 20, Size: 1 << 20}.Bytes())
	}
	w.ok(`mkdir archive out; for file in 0*; do pgcinch wal push $file; done`)
	// The later fetches can write no file, and so succeed only by taking a copy.
	w.ok(`get() { pgcinch wal fetch -- ` + stem + `$1 out/dest; cmp out/dest ` + stem + `$1; }
		get 1; get 2; ulimit -f 0; get 3; get 4; get 5; get 6`)
	w.want(absent, "pgcinch"+fetchMissing)
	w.wantFiles("cache", "")
}

func TestOnlyAbsenceEndsAFetchWithStatus1(t *testing.T) {
	w := withArchive(t)
	w.ok(`mkdir empty; for copy in closed unlisted private; do cp -r archive $copy; done; chmod 0 closed private/$STORED; chmod 300 unlisted`)
	defer w.ok("chmod 700 closed unlisted")
	for script, phrase := range map[string]string{
		"pgcinch":     "a command is missing",
		"pgcinch wal": "a command is missing",
		"pgcinch wal --archive archive $SEG out/dest":                    "unknown command",
		"pgcinch wal fecth --archive archive $SEG out/dest":              `did you mean "fetch"`,
		"pgcinch wall fetch --archive archive $SEG out/dest":             `did you mean "wal"`,
		"pgcinch fetch --archive archive $SEG out/dest":                  `did you mean "wal fetch"`,
		"pgcinch --bogus" + fetch:                                        "unknown",
		"pgcinch --bogus=1" + fetch:                                      "unknown flag",
		"pgcinch --version" + fetch:                                      "unknown",
		"pgcinch --help" + fetch:                                         "only help was shown",
		"pgcinch" + fetch + " -h":                                        "only help was shown",
		"pgcinch" + fetch + " -x":                                        "unknown shorthand",
		"pgcinch" + fetch + " --threads":                                 "needs an argument",
		"pgcinch" + fetch + " --threads -1":                              "a whole number from 0",
		"pgcinch" + fetch + " extra":                                     `"extra" is one too many`,
		"PGCINCH_THREADS=many pgcinch" + fetch:                           "PGCINCH_THREADS",
		"PGCINCH_AS_PREFETCHER=1 pgcinch" + fetch:                        "no fetch has asked",
		"pgcinch wal --bogus fetch --archive archive $SEG out/dest":      "unknown",
		"pgcinch wal fetch":                                              "NAME is missing",
		"pgcinch wal fetch --archive archive $SEG":                       "DEST is missing",
		"pgcinch wal fetch $SEG out/dest":                                "name the archive",
		"pgcinch wal fetch --archive archive out/dest $SEG":              "is not the name",
		"pgcinch wal fetch --archive archive $SEG gone/dest":             "cannot write gone/dest",
		"pgcinch wal fetch --archive gone $SEG out/dest":                 "does not exist",
		"pgcinch wal fetch --archive $SEG $SEG out/dest":                 "not a folder",
		"pgcinch wal fetch --archive empty $SEG out/dest":                "not an archive",
		"pgcinch wal fetch --archive closed $SEG out/dest":               "permission denied",
		"pgcinch wal fetch --archive private $SEG out/dest":              "permission denied",
		"pgcinch wal fetch --archive unlisted 00000009.history out/dest": "permission denied",
		"ulimit -f 100; pgcinch" + fetch:                                 "file too large",
	} {
		w.want(abort, script, phrase)
		w.wantFiles("out", "")
	}
	wantPhrases(t, w.ok("pgcinch wal fetch --help"), "restore_command")
}

func TestALostStandardErrorChangesNoStatus(t *testing.T) {
	w := withArchive(t)
	for args, want := range map[string]ending{fetch: success, fetchMissing: absent, fetch + " --bogus": abort} {
		w.want(want, "exec pgcinch"+args+" <&- >&- 2>&-")

		unread, stderr, err := os.Pipe()
		pgtest.Must(t, err)
		pgtest.Must(t, unread.Close())
		cmd := w.command("exec pgcinch" + args)
		cmd.Stderr = stderr
		if got := endingOf(t, cmd, cmd.Run()); got != want {
			t.Errorf("%s, with a broken pipe: ended with %d, want %d", args, got, want)
		}
		pgtest.Must(t, stderr.Close())
	}
	w.ok("cmp $SEG out/dest")
}

func TestPushFailsWithStatus1(t *testing.T) {
	w := newWorkspace(t)
	w.ok("mkdir archive; mkdir -m 500 readonly; mkfifo 00000003.history")
	for script, phrase := range map[string]string{
		"pgcinch wal push --archive gone $SEG":                "does not exist",
		"pgcinch wal push --archive readonly $SEG":            "permission denied",
		"pgcinch wal push --archive archive 00000002.history": "no such file",
		"pgcinch wal push --archive archive 00000003.history": "not a regular file",
		"pgcinch wal push --archive archive":                  "PATH is missing",
		"pgcinch" + push + " --bogus":                         "unknown flag",
		"pgcinch" + push + " --help":                          "only help was shown",
		"PGCINCH_LEVEL=9 pgcinch" + push:                      "PGCINCH_LEVEL",
	} {
		w.want(failure, script, phrase)
	}
	w.want(failure, "ulimit -f 100; pgcinch"+push, "file too large")
	w.wantFiles("archive", "pgcinch.archive pgcinch.cluster")
	w.ok("test ! -e gone")
}

func TestTheLargestSegmentNeedsBoundedMemory(t *testing.T) {
	if testing.Short() || runtime.GOOS != "linux" {
		t.Skip("writes 1 GiB, and needs GNU time")
	}
	if _, err := exec.LookPath("time"); err != nil {
		pgtest.Missing(t, "GNU time")
	}
	const name, limitKiB = "000000010000000000000000", 300_000_000 >> 10
	w := newWorkspace(t)
	head := pgtest.FakeSegment{Size: 1 << 20}.Bytes()
	head[34], head[35] = 0, 0x40 // a segment size of 1 GiB
	w.write(name, head)
	w.ok("mkdir archive; for i in $(seq 40); do cat $SEG; done >>" + name)
	pgtest.Must(t, os.Truncate(w.path(name), 1<<30))

	for _, args := range []string{"push " + name, "push " + name, "fetch " + name + " dest"} {
		peak, err := strconv.Atoi(strings.TrimSpace(w.ok("env time --format=%M pgcinch wal " + args + " --archive archive 2>&1")))
		if err != nil || peak > limitKiB {
			t.Errorf("%s: peak of %d KiB, %v", args, peak, err)
		}
	}
	w.ok("cmp dest " + name)
}
