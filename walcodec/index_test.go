package walcodec

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestIndexesAndRelatedColumns(t *testing.T) {
	t.Parallel()
	checkIndexes(t, pgtest.Newest(t))
}

func checkIndexes(t *testing.T, major int) {
	s := startWALServer(t, major, 1)
	var wal []byte
	for _, segment := range s.recordScript("testdata/indexes.sql", 2400, "off") {
		wal = append(wal, s.read(segment)...)
	}
	first, second := inspect(t, roundTrip(t, wal, firstKinds)), inspect(t, roundTrip(t, wal))
	// The most that the second kind of frame may take, in percent of the first.
	for name, percent := range map[string]int64{"pending": 75, "direct": 75, "built": 80, "places": 50, "parcels": 70, "vectors": 95, "counters": 70} {
		filenode := "/" + s.SQL("SELECT pg_relation_filenode('indexed."+name+"')")
		size := func(r *Report) (total int64) {
			for _, p := range r.Parts {
				if strings.HasSuffix(p.Relation, filenode) {
					total += p.StoredBytes
				}
			}
			return total
		}
		if t.Logf("%s: %d bytes, and %d in the first kind", name, size(second), size(first)); 100*size(second) >= percent*size(first) {
			t.Errorf("%s gains too little", name)
		}
	}
	for _, kind := range []string{"GIN posting lists", "GIN posting tree pages", "GIN pending lists", "steps of counters"} {
		if valuesOf(second, kind) == 0 || valuesOf(first, kind) > 0 {
			t.Errorf("%s: %d values, and %d in the first kind", kind, valuesOf(second, kind), valuesOf(first, kind))
		}
	}

	random, rigs := rand.New(rand.NewPCG(7, 7)), newRigs()
	for i := range 120 {
		const pages = 12
		piece := slices.Clone(wal[random.IntN(len(wal)/xlog.PageSize-pages)*xlog.PageSize:][:pages*xlog.PageSize])
		damage(random, piece, random.IntN(1<<random.IntN(10)))
		reseal(piece)
		r := rigs[2*i%len(rigs)]
		f := r.roundTrip(t, piece)
		for sound, tries := f.Payload, 20; tries > 0 && len(sound) > 0; tries-- {
			f.Payload = slices.Clone(sound)
			damage(random, f.Payload, 1+random.IntN(3))
			r.survive(t, f)
		}
	}
}
