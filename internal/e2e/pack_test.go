package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/firstrelease"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

const packAll = "pgcinch wal pack --older-than 0s"

// relog fills segments with images of the ledger's pages, each time with a row more, and returns their names.
func (c cluster) relog(segments int) (names []string) {
	c.t.Helper()
	for range segments {
		c.SQL("CHECKPOINT", "UPDATE ledger SET n = n + 50000 WHERE n % 50 = 0")
		c.write(1)
		names = append(names, c.archiveAll())
	}
	return names
}

func TestRecoveryThroughPacks(t *testing.T) {
	t.Parallel()
	primary := startSmall(t, 0)
	w := primary.shell()
	primary.SQL("INSERT INTO ledger (filler) SELECT md5(i::text) FROM generate_series(1, 5000) i")
	primary.take("")
	primary.relog(3)
	middle := primary.ledger()
	primary.SQL("SELECT pg_create_restore_point('middle')")
	primary.relog(2)
	standby := primary.backup()
	standby.follow(primary)
	primary.Crash()
	standby.SQL("SELECT pg_promote()")
	second := standby.relog(4)
	want := standby.ledger()
	standby.Crash()

	w.want(failure, "pgcinch wal pack", "--older-than")
	wantPhrases(t, w.ok(packAll+" --dry-run; test ! -e $PGCINCH_ARCHIVE/pgcinch.packs"), "would be packed")
	wantPhrases(t, w.ok(packAll+"; pgcinch wal list"), "times smaller", " pack\n")
	packs, _ := filepath.Glob(primary.archive + "/pgcinch.packs/*/*")
	if len(packs) != 2 || len(primary.stored(strings.Repeat("?", 24))) != 2 {
		t.Fatalf("want a pack and a segment of each timeline, not %q", pgtest.Files(t, primary.archive))
	}
	w.ok("pgcinch status; pgcinch verify; pgcinch wal verify; pgcinch events; pgcinch wal fetch " + second[0] + " " + second[0] + "; pgcinch wal push " + second[0])
	var analyzed map[string]json.RawMessage
	pgtest.Must(t, json.Unmarshal([]byte(w.ok("pgcinch wal analyze --json --sample 8 $PGCINCH_ARCHIVE")), &analyzed))
	if read := numberIn(t, string(analyzed["input"]), "segments_read"); read != 8 {
		t.Errorf("analyze has read %d segments", read)
	}
	w.want(abort, firstrelease.Binary(t)+" wal fetch "+second[1]+" got", "newer pgcinch")
	primary.restore("").recovers(want)
	primary.restore("--to-name middle --timeline 1").recovers(middle)

	unlucky := primary.restore("--timeline 2")
	stored := pgtest.ReadFile(t, packs[1])
	stored[len(stored)/3]++
	pgtest.WriteFile(t, packs[1], stored)
	wantPhrases(t, w.want(failure, "pgcinch verify"), second[2]+" is lost")
	unlucky.wantAbortAt("00000002", "cannot be restored")
	w.ok("rm " + packs[1])
	w.want(abort, "pgcinch wal fetch "+second[1]+" got", "is missing from the archive")
}

// withLooseSegments returns an archive of uncompressed segments, of which any pack is smaller.
func withLooseSegments(t *testing.T, segments int) workspace {
	t.Helper()
	w := withBacklog(t, segments)
	w.ok("export PGCINCH_CODEC=none; " + pushAll)
	return w
}

func TestKilledPack(t *testing.T) {
	t.Parallel()
	w := withLooseSegments(t, 3)
	w.ok("cp -R archive loose")
	w.killAtEachStep(strings.TrimPrefix(packAll, "pgcinch"), func() {
		wantPhrases(t, w.ok("pgcinch wal fetch "+fakeName(1)+" got; cmp got "+fakeName(1)+"; "+packAll+"; pgcinch wal list; rm -r archive; cp -R loose archive"), " 1 none, 2 pack\n")
	})
}

func TestPackAndUnpackBesidePushesAndFetches(t *testing.T) {
	t.Parallel()
	w := withLooseSegments(t, 5)
	packer := w.start(fmt.Sprintf(`sh -ec 'until [ -e stop ]; do %s >&2; pgcinch wal convert --codec none >&2; done'`, packAll))
	w.ok("export PGCINCH_CODEC=none; " + fetchAll + "; " + pushAll + "; pgcinch wal verify; " + fetchAll + "; touch stop")
	packer.wantEnding(success)
	wantPhrases(t, w.ok(packAll+"; pgcinch wal verify"), "4 segments were packed", "5 files verified")
}
