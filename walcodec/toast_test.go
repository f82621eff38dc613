package walcodec

import (
	"slices"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestCompressedValuesAreOpened(t *testing.T) {
	t.Parallel()
	s := startWALServer(t, pgtest.Newest(t), 1)
	var wal []byte
	for _, segment := range s.recordScript("testdata/toast.sql", 1200, "off") {
		wal = append(wal, s.read(segment)...)
	}
	// Each relation has to gain, or one method, or the values in rows, could stay closed unnoticed.
	closed, opened := inspect(t, roundTrip(t, wal, firstKinds)), inspect(t, roundTripLevels(t, wal))
	for _, name := range []string{"toasted.pglz", "toasted.lz4"} {
		for _, oid := range []string{"oid", "reltoastrelid"} {
			relation := s.SQL("SELECT '1663/' || d.oid || '/' || pg_relation_filenode(c." + oid + ") FROM pg_class c, pg_database d " +
				"WHERE c.oid = '" + name + "'::regclass AND datname = current_database()")
			rows := func(r *Report) int64 {
				return r.Parts[slices.IndexFunc(r.Parts, func(p Part) bool { return p.Relation == relation && p.Kind == "heap rows" })].StoredBytes
			}
			if 6*rows(opened) > 5*rows(closed) {
				t.Errorf("%s, %s: %d bytes when opened, and %d when closed", name, oid, rows(opened), rows(closed))
			}
		}
	}
}
