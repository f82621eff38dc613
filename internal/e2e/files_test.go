package e2e

import (
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/cli/demo"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
	"github.com/pgcinch/pgcinch/walcodec"
)

func TestFilesKeepTheirModeAndTime(t *testing.T) {
	w := newWorkspace(t)
	const mode fs.FileMode = 0o440
	modified := time.Date(2020, 2, 3, 4, 5, 6, 0, time.UTC)
	pgtest.Must(t, os.Chmod(w.path(sampleName), mode))
	pgtest.Must(t, os.Chtimes(w.path(sampleName), modified, modified))

	w.ok("pgcinch compress $SEG; mv $SEG original; pgcinch decompress $SEG.cinch; cmp $SEG original")
	w.wantFiles("", "$SEG $SEG.cinch original")
	for _, name := range pgtest.Files(t, w.dir) {
		info, err := os.Stat(w.path(name))
		pgtest.Must(t, err)
		if info.Mode() != mode || !info.ModTime().Equal(modified) {
			t.Errorf("%s: mode %v, time %v", name, info.Mode(), info.ModTime())
		}
	}
}

func TestHabitsOfGzip(t *testing.T) {
	for name, script := range map[string]string{
		"pipe":          "cat $SEG | pgcinch compress | pgcinch decompress | cmp - $SEG",
		"dash":          "pgcinch compress - <$SEG | pgcinch decompress -o - - | cmp - $SEG",
		"empty":         ": >e; pgcinch compress e; pgcinch decompress -o got e.cinch; cmp e got",
		"named output":  "pgcinch compress -o z <$SEG; pgcinch decompress z -o got; cmp got $SEG",
		"several":       "echo a >a; echo b >b; pgcinch compress -k a b; rm a b; pgcinch decompress a.cinch b.cinch; test $(cat a)$(cat b) = ab",
		"concatenated":  "echo a >a; cat a $SEG a >all; (pgcinch compress -c a $SEG; pgcinch compress <a) | pgcinch decompress | cmp - all",
		"force":         "echo old >$SEG.cinch; pgcinch compress -f $SEG; pgcinch decompress -c $SEG.cinch | cmp - $SEG",
		"remove":        "cp $SEG a; pgcinch compress --rm a; test ! -e a; pgcinch decompress --rm a.cinch; test ! -e a.cinch; cmp a $SEG",
		"keep wins":     "PGCINCH_RM=true pgcinch compress -k $SEG; test -e $SEG",
		"variables":     "PGCINCH_OUTPUT=z PGCINCH_LEVEL=max pgcinch compress $SEG; pgcinch compress --level max <$SEG | cmp - z",
		"threads":       "pgcinch compress --threads 1 $SEG; pgcinch compress -T3 <$SEG | cmp - $SEG.cinch",
		"null device":   "pgcinch compress -o /dev/null $SEG; test -c /dev/null",
		"/dev/stdout":   "pgcinch compress -o /dev/stdout $SEG >z; pgcinch decompress <z | cmp - $SEG",
		"FIFO":          "mkfifo p; pgcinch compress -o p $SEG & pgcinch decompress -o got p; wait $!; test -p p; cmp got $SEG",
		"odd names":     `for f in -x - 'a b' "$(printf 'caf\303\251')"; do echo x >"./$f"; pgcinch compress --rm "./$f"; pgcinch decompress -- "$f.cinch"; test -s "./$f"; done`,
		"reader leaves": "pgcinch compress $SEG; pgcinch decompress -c $SEG.cinch 2>log | head -c 1; test ! -s log",
	} {
		t.Run(name, func(t *testing.T) { newWorkspace(t).ok(script) })
	}
}

func TestDecompressReadsWhatTheZstdProgramWrites(t *testing.T) {
	if _, err := exec.LookPath("zstd"); err != nil {
		pgtest.Missing(t, "zstd")
	}
	w := newWorkspace(t)
	w.ok("zstd -q $SEG -o z.cinch; pgcinch decompress z.cinch; cmp z $SEG")
	w.want(failure, "pgcinch inspect z.cinch", "standard zstd")
}

func TestAFailureChangesNoFile(t *testing.T) {
	w := newWorkspace(t)
	w.ok(`pgcinch compress $SEG; head -c 9999 $SEG.cinch >cut.cinch; cat $SEG.cinch $SEG >tail.cinch; : >empty.cinch
		echo text >plain.cinch; ln $SEG hard; ln -s $SEG soft; mkdir folder`)
	const snapshot = "ls -A . folder; cksum 0* *.cinch hard soft"
	before := w.ok(snapshot)
	for script, phrase := range map[string]string{
		"pgcinch compress $SEG":                       "use -f",
		"pgcinch compress --rm $SEG":                  "use -f",
		"pgcinch decompress $SEG.cinch":               "use -f",
		"pgcinch compress -f -o $SEG $SEG":            "also the output",
		"pgcinch compress -f --rm -o hard $SEG":       "also the output",
		"pgcinch compress -f --rm -o $SEG soft":       "also the output",
		"pgcinch compress -f -o $SEG <$SEG":           "also the output",
		"pgcinch compress -c $SEG >>$SEG":             "also the output",
		"pgcinch compress --rm -c $SEG":               "--rm needs",
		"pgcinch compress --rm -o /dev/null $SEG":     "--rm needs",
		"pgcinch compress -o z $SEG hard":             "one input",
		"pgcinch compress -c -o z $SEG":               "both name the output",
		"pgcinch compress -f -o folder $SEG":          "is a folder",
		"pgcinch compress -o gone/z $SEG":             "cannot write gone/z",
		"pgcinch compress folder":                     "is a folder",
		"pgcinch compress gone":                       "no such file",
		"pgcinch compress --level 9 hard":             "--level",
		"PGCINCH_FORCE=perhaps pgcinch compress hard": "PGCINCH_FORCE",
		"ulimit -f 100; pgcinch compress --rm hard":   "file too large",
		"pgcinch decompress $SEG":                     "NAME.cinch",
		"pgcinch decompress --rm cut.cinch":           walcodec.ErrCorrupt.Error(),
		"pgcinch decompress -f -o $SEG cut.cinch":     walcodec.ErrCorrupt.Error(),
		"pgcinch decompress plain.cinch":              walcodec.ErrFormat.Error(),
		"pgcinch decompress tail.cinch":               "tail.cinch",
		"pgcinch decompress empty.cinch":              "empty.cinch",
		"pgcinch inspect cut.cinch":                   walcodec.ErrCorrupt.Error(),
		"pgcinch inspect":                             "FILE is missing",
	} {
		w.want(failure, script, phrase)
		if after := w.ok(snapshot); after != before {
			t.Fatalf("%s changed\n%s\nto\n%s", script, before, after)
		}
	}
}

func TestOneBadInputDoesNotStopTheOthers(t *testing.T) {
	w := newWorkspace(t)
	w.want(failure, "pgcinch compress gone $SEG", "gone")
	w.wantFiles("", "$SEG $SEG.cinch")
}

func TestKilledRemovalAlwaysLeavesACopy(t *testing.T) {
	w := newWorkspace(t)
	w.ok("cp $SEG a")
	w.killAtEachStep(" compress --rm a", func() {
		w.ok("test -e a || pgcinch decompress a.cinch; cmp a $SEG; rm -f a.cinch")
	})
}

func TestInspect(t *testing.T) {
	w := newWorkspace(t)
	var report walcodec.Report
	pgtest.Must(t, json.Unmarshal([]byte(w.ok("pgcinch compress -o z $SEG; pgcinch inspect --json - <z")), &report))
	if report.OriginalBytes != int64(len(sample)) || report.StoredBytes != int64(len(pgtest.ReadFile(t, w.path("z")))) {
		t.Errorf("got %+v", report)
	}
	wantPhrases(t, w.ok("pgcinch inspect z"), "4,194,304 bytes", report.Parts[0].Kind, "1663/", "main data: Heap/INSERT")
}

func TestDemo(t *testing.T) {
	w := newWorkspace(t)
	wantPhrases(t, w.ok("TMPDIR=$PWD pgcinch demo"), "PostgreSQL 18", "identical", "gzip", "lz4", "zstd")
	w.wantFiles("", "$SEG")

	var report demo.Report
	pgtest.Must(t, json.Unmarshal([]byte(w.ok("PGCINCH_JSON=1 pgcinch demo; pgcinch compress $SEG")), &report))
	ours, peers := report.Codecs[len(report.Codecs)-1], report.Codecs[:len(report.Codecs)-1]
	if size := len(pgtest.ReadFile(t, w.path(sampleName+".cinch"))); ours.StoredBytes != int64(size) {
		t.Errorf("the demo says %+v, but compress writes %d bytes", ours, size)
	}
	if b := report.Backups; len(b) != 2 || b[0].StoredBytes >= b[0].ZstdBytes || b[1].DeletedRows == 0 || b[1].StoredBytes >= b[1].ZstdBytes/2 {
		t.Errorf("the backups are %+v", b)
	}
	for _, peer := range peers {
		if peer.StoredBytes <= ours.StoredBytes {
			t.Errorf("%+v is no larger than %+v", peer, ours)
		}
	}
}

func TestVersionNamesTheFormats(t *testing.T) {
	w := workspace{t, pgtest.TempDir(t)}
	wantPhrases(t, w.ok("pgcinch version --json"), `"commit"`, `"wal_file": 1`, `"archive_layout": 2`, `"backup": 1`, `"journal": 1`, `"link_protocol": 1`, `"pack": 1`)
}
