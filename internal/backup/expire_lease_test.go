package backup

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

type readOnly struct{ storage.Store }

func (readOnly) Lease(context.Context, storage.Lease) (context.Context, func() error, error) {
	return nil, nil, os.ErrPermission
}

func TestAReaderWaitsForExpireAndDoesWithoutALeaseThatItCannotWrite(t *testing.T) {
	t.Parallel()
	f := newFixture(t, seal.Keys{})
	pgtest.Must(t, f.core.RaiseLayout(t.Context()))
	pgtest.Must(t, f.whileIdle(t.Context(), false, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
		defer cancel()
		if _, err := f.Hold(ctx, "restore"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("beside an expire: %v", err)
		}
		return nil
	}))
	release, err := New(archive.New(readOnly{f.core.Store}, f.core.Config)).Hold(t.Context(), "restore")
	pgtest.Must(t, err)
	release()
	f.wantLog("without a lease")
}
