package datadir

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestARunningServerIsReadFromItsFolder(t *testing.T) {
	pgtest.ForEachMajor(t, func(t *testing.T, major int) {
		t.Parallel()
		s := pgtest.Start(t, pgtest.Options{Major: major, SegmentMiB: 2, Config: []string{
			"max_connections = 21", "max_worker_processes = 3", "max_wal_senders = 4", "max_prepared_transactions = 5", "max_locks_per_transaction = 66",
		}})
		dir, ok := Above(s.DataDir + "/pg_wal")
		if _, parent := At(s.DataDir + "/.."); !ok || parent || dir.InArchiveRecovery() || dir.Postmaster() < 2 {
			t.Fatalf("found %q, %v, with process %d", dir, ok, dir.Postmaster())
		}
		c, err := dir.Control()
		pgtest.Must(t, err)
		if fmt.Sprint(c.SystemID) != s.SQL("SELECT system_identifier FROM pg_control_system()") || c.Timeline != 1 || c.SegmentSize != 2<<20 ||
			c.Limits != (xlog.Limits{21, 3, 4, 5, 66}) || bytes.Count(c.Secret[:], []byte{0}) > 8 {
			t.Errorf("read %+v", c)
		}
		s.SQL("CREATE TABLE t ()", "CHECKPOINT", "ALTER SYSTEM SET primary_conninfo = 'host=elsewhere'")
		if later, err := dir.Control(); err != nil || later != c {
			t.Errorf("after a checkpoint it reads %+v, %v", later, err)
		}
		if got, err := dir.Setting(t.Context(), "primary_conninfo"); got != "host=elsewhere" {
			t.Errorf("primary_conninfo is %q, %v", got, err)
		}

		content := pgtest.ReadFile(t, dir.Path(ControlPath))
		for i := range 288 {
			content[i] ^= 1
			_, flipErr := ParseControl(content)
			content[i] ^= 1
			if _, cutErr := ParseControl(content[:i]); flipErr == nil || cutErr == nil {
				t.Errorf("a flip or a cut at byte %d goes unnoticed", i)
			}
		}
	})
}
