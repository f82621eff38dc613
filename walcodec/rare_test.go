package walcodec

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/pg/imagelz"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// TestRecordRareFixture stores what the other fixtures lack. It starts from real
// WAL, and changes it to be as from an arm64 server with distant xids.
func TestRecordRareFixture(t *testing.T) {
	if !*recordFixtures {
		t.Skip("needs -record")
	}
	s := startWALServer(t, 18, 16, "wal_compression = pglz")
	wal := s.read(s.record(func() {
		s.SQL("CREATE TABLE t (id int PRIMARY KEY, word text) WITH (fillfactor = 10)", "INSERT INTO t SELECT generate_series(1, 5600), 'été'")
		for i := range 10 { // more widths of row than a relation has groups for
			s.SQL(fmt.Sprintf("ALTER TABLE t ADD c%d int", i), fmt.Sprintf("INSERT INTO t VALUES (%d)", -i))
		}
		// The first update leaves rows that point to another page, and the images of the second show them.
		s.SQL("UPDATE t SET word = (SELECT string_agg(g::text, '') FROM generate_series(1, 500) g) WHERE id < 9", "CHECKPOINT",
			"UPDATE t SET id = -id - 99 WHERE id % 15 = 0")
	})[0])

	stream, pages := xlog.Unpage(wal, nil)
	header, _ := xlog.ParsePageHeader(pages[1].Header[:])
	var scanner xlog.Scanner
	var compressor imagelz.Compressor
	out := xlog.Writer{Magic: header.Magic}
	for scanner.Reset(stream, pages); scanner.Scan(); {
		r := &scanner.Record
		r.Xid += r.Xid % 2 << 30
		for i := range r.Blocks {
			b := &r.Blocks[i]
			if page := make([]byte, xlog.PageSize-int(b.HoleLength)); b.Compressed && imagelz.DecompressPglz(page, b.Image) {
				if b.HoleLength > 4 { // it gets an unused line pointer
					page = slices.Insert(page, int(b.HoleOffset), 0, 0, 0, 0)
					b.HoleOffset, b.HoleLength = b.HoleOffset+4, b.HoleLength-4
					le.PutUint16(page[12:], b.HoleOffset)
				}
				b.Image = compressor.Append(nil, page, imagelz.PglzUnsigned)
			}
		}
		out.Append(r)
	}
	zeros := make([]byte, levelSettings[Default].frameSize-len(out.Log))
	wal = slices.Concat(out.Log, zeros, []byte(strings.Repeat("A second frame, which is not WAL. ", 20)))
	pgtest.Must(t, os.WriteFile(fmt.Sprintf("testdata/rare/v%d%s", FormatVersion, fingerprint(wal)), roundTrip(t, wal), 0o644))
}
