package datafile

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// The index has entries, a posting tree and a pending list, which is then merged into them.
func TestGinOfARealServer(t *testing.T) {
	t.Parallel()
	s := pgtest.Start(t, pgtest.Options{Major: pgtest.Newest(t), InitdbArgs: []string{"--data-checksums"}})
	insert := func(rows int) string {
		return fmt.Sprintf("INSERT INTO t SELECT i, ARRAY['all', 'w' || floor(random() ^ 4 * 3000), 'w' || floor(random() ^ 4 * 3000)] FROM generate_series(1, %d) i", rows)
	}
	random := rand.New(rand.NewPCG(8, 8))
	var c Coder
	var previous []byte
	for i, step := range []struct {
		statements []string
		gain       float64 // over zstd, of the changed pages
	}{
		{[]string{"CREATE TABLE t (id int, words text[]) WITH (autovacuum_enabled = off)", insert(20000), "CREATE INDEX words ON t USING gin (words)"}, 1.6},
		{[]string{insert(2000)}, 2},
		{[]string{"DELETE FROM t WHERE id % 97 = 0", "VACUUM t"}, 4},
		{[]string{insert(300), "VACUUM t"}, 10},
	} {
		s.SQL(slices.Concat([]string{fmt.Sprint("SELECT setseed(0.", i, ")")}, step.statements, []string{"CHECKPOINT"})...)
		data := pgtest.ReadFile(t, filepath.Join(s.DataDir, s.SQL("SELECT pg_relation_filepath('words')")))
		ours, zstds := len(roundTrip(t, &c, Chunk{Data: data}, previous)), zstdSize(changedPages(data, previous))
		if t.Logf("step %d: %d bytes, and %d with zstd", i, ours, zstds); float64(zstds) < step.gain*float64(ours) {
			t.Errorf("step %d gains less than %v", i, step.gain)
		}
		for range 60 {
			chunk, old := somePages(random, []fixture{{data: data, previous: previous}}, 2)
			damage(random, chunk.Data, random.IntN(8))
			damage(random, old, random.IntN(8))
			coded := roundTrip(t, &c, chunk, old)
			for range 4 {
				damage(random, coded, 1)
				survive(t, &c, old[:len(old)/page.Size*page.Size], coded)
			}
		}
		previous = data
	}
}
