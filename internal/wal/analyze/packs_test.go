package analyze

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/compress/pack"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestPacksAreForetold(t *testing.T) {
	t.Parallel()
	s := startServer(t, pgtest.Newest(t))
	s.SQL("CREATE TABLE t AS SELECT n, md5(n::text), 0 AS count FROM generate_series(1, 12000) n", "VACUUM FREEZE t")
	for _, c := range []struct {
		checkpoints int
		advice      string
	}{{1, "wal pack would gain little"}, {6, "Pack old WAL"}} {
		const switchWAL = "SELECT pg_walfile_name(pg_switch_wal())"
		s.SQL("SELECT txid_current()") // a switch does nothing in an empty segment
		before := s.SQL(switchWAL)
		for i := range c.checkpoints {
			s.SQL("CHECKPOINT", fmt.Sprint("UPDATE t SET count = count + 1 WHERE n % 100 = ", 10*c.checkpoints+i))
		}
		last, w := s.SQL(switchWAL), pack.NewWriter(io.Discard)
		var paths []string
		for _, name := range pgtest.Files(t, s.DataDir+"/pg_wal") {
			if len(name) == len(last) && name > before && name <= last {
				paths = append(paths, s.DataDir+"/pg_wal/"+name)
				pgtest.Must(t, w.Add(name, bytes.NewReader(pgtest.ReadFile(t, paths[len(paths)-1]))))
			}
		}
		pgtest.Must(t, w.Close())
		r := mustRun(t, Config{}, paths...)
		wantNear(t, "the pack", r.Packs.Bytes, w.Size(), 0.2)
		if !slices.ContainsFunc(r.Recommendations, func(advice string) bool { return strings.Contains(advice, c.advice) }) {
			t.Errorf("after %d checkpoints the advice is %q", c.checkpoints, r.Recommendations)
		}
	}
}
