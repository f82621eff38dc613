package backup

import (
	"strings"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/storage/location"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestLastDrillIsTheOneThatStartedLast(t *testing.T) {
	t.Parallel()
	store, err := location.Open(t.Context(), t.TempDir(), location.Options{Disk: durable.NewDisk(durable.OS{})})
	pgtest.Must(t, err)
	a := New(archive.New(store, archive.Config{}))
	if last, err := a.LastDrill(t.Context()); last != nil || err != nil {
		t.Fatalf("an empty archive has the drill %v, %v", last, err)
	}
	now := time.Date(2026, 3, 1, 2, 0, 0, 0, time.UTC)
	for _, d := range []Drill{
		{Started: now, OK: true},
		{Started: now, Backup: 1 << 46, Error: strings.Repeat("<", 5000), CheckSeconds: 2},
		{Started: now.Add(-time.Hour), OK: true},
	} {
		pgtest.Must(t, a.RecordDrill(t.Context(), d))
	}
	last, err := a.LastDrill(t.Context())
	if pgtest.Must(t, err); last.OK || last.Backup != 1<<46 || last.CheckSeconds != 2 || !last.Started.Equal(now) || !strings.HasPrefix(last.Error, "<<") {
		t.Errorf("the last drill is %+v", last)
	}
}
