package walcodec

import (
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// The server shrinks these pages so much that a frame has room for only some of them.
func TestMaxOpensMoreImages(t *testing.T) {
	t.Parallel()
	s := startWALServer(t, pgtest.Newest(t), 1, "wal_compression = zstd")
	s.SQL("CREATE TABLE t AS SELECT i, repeat(' ', 200) FROM generate_series(1, 10000) i", "VACUUM FREEZE t", "CHECKPOINT")
	wal := s.read(s.record(func() { s.SQL("DELETE FROM t WHERE i % 30 = 0") })[0])
	closed := func(opts ...Option) int64 { return valuesOf(inspect(t, roundTrip(t, wal, opts...)), "unopened images") }
	all, usual, least := closed(WithLevel(Max), firstKinds), closed(), closed(WithLevel(Max))
	if opened := all - usual; opened == 0 || all-least < 2*opened {
		t.Errorf("of %d images, the default level leaves %d closed and max %d", all, usual, least)
	}
}
