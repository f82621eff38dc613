package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
	"github.com/pgcinch/pgcinch/internal/wal/analyze"
)

func TestAnalyzeReadsAnArchive(t *testing.T) {
	w := newWorkspace(t)
	out := w.ok(`mkdir a; pgcinch wal push --archive a $SEG; ls -lRA --full-time a >before
		pgcinch wal analyze --json a; ls -lRA --full-time a | cmp - before`)
	var r analyze.Report
	pgtest.Must(t, json.Unmarshal([]byte(out), &r))
	for _, form := range r.Archive {
		if form.Name == "pgcinch default" && form.Bytes == int64(len(pgtest.ReadFile(t, w.path("a/"+storedAs(sampleName))))) {
			return
		}
	}
	t.Errorf("the archive's size is not among %+v", r.Archive)
}

func TestAnalyzeTreatsNamesAsText(t *testing.T) {
	w := newWorkspace(t)
	w.write("<script>x\x1b[2J", sample[:1<<20])
	w.write("<img src=y>", []byte("no WAL"))
	text := w.ok("pgcinch wal analyze --html page.html ./'<'*")
	page := string(pgtest.ReadFile(t, w.path("page.html")))
	wantPhrases(t, text, `<script>x\x1b[2J`, "Warning: ./<img src=y> is left out", "Heap/INSERT", "pgcinch max", "RECOMMENDATION")
	wantPhrases(t, page, `&lt;script&gt;x\x1b[2J`, "&lt;img src=y&gt; is left out", "Heap/INSERT", "pgcinch max", "<svg")
	if strings.Contains(text+page, "\x1b") || strings.Contains(page, "<script") || strings.Contains(page, "<img") {
		t.Errorf("a name got through:\n%s\n%s", text, page)
	}
}

func TestAnalyzeRefusesBadInput(t *testing.T) {
	w := newWorkspace(t)
	w.want(failure, "pgcinch wal analyze", "name a pg_wal folder")
	w.want(failure, "mkdir empty; pgcinch wal analyze empty", "found no WAL")
	w.want(failure, "pgcinch wal analyze --price NaN $SEG", "the price must")
	w.want(failure, "pgcinch wal analyze --html $SEG other", "would overwrite")
	w.want(failure, "cp $SEG copy; pgcinch wal analyze --html ./copy copy", "would overwrite")
	w.want(failure, "chmod 0 $SEG; pgcinch wal analyze .", "the user who owns")
}

func TestAnalyzeAsksForTheKey(t *testing.T) {
	w := newWorkspace(t)
	identity, err := age.GenerateX25519Identity()
	pgtest.Must(t, err)
	w.ok("mkdir a; pgcinch wal push --archive a --recipient " + identity.Recipient().String() + " $SEG")
	w.want(failure, "pgcinch wal analyze a", "it is encrypted", "--identity")
}
