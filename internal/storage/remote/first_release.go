package remote

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/pgcinch/pgcinch/internal/storage"
)

// The first release knows no leases. Its convert creates the object firstReleaseLock with its
// purpose in it, and stays out if that holds anything else. A holder of the lease Upkeep
// writes heldByLease there, which later holders take over: among them, the lease decides.
const (
	firstReleaseLock = "pgcinch.lock"
	heldByLease      = "the upkeep of a newer pgcinch"
)

// excludeFirstRelease adds the first release's lock to a lease that is held.
func (s *store) excludeFirstRelease(held context.Context, lease storage.Lease, release func() error) (context.Context, func() error, error) {
	if err := s.takeFirstReleaseLock(held); err != nil {
		return nil, nil, errors.Join(err, release())
	}
	ctx := context.WithoutCancel(held)
	return held, sync.OnceValue(func() error {
		err := release()
		if errors.Is(context.Cause(held), errLeaseLost) {
			return err
		}
		// The lock goes only under a fresh, exclusive claim. If that fails, the lease has another
		// holder, shared or new, who relies on the lock and removes it in turn.
		ctx, cancel := context.WithTimeout(ctx, holdFor)
		defer cancel()
		if c, _, _ := s.tryClaim(ctx, storage.Lease{Name: lease.Name, Purpose: lease.Purpose}, map[string]sighting{}); c != nil {
			defer s.withdraw(ctx, c.name)
			return errors.Join(err, s.Remove(ctx, firstReleaseLock))
		}
		return err
	}), nil
}

func (s *store) takeFirstReleaseLock(ctx context.Context) error {
	if err := storage.Put(ctx, s, firstReleaseLock, heldByLease); !errors.Is(err, storage.ErrExists) {
		return err
	}
	switch purpose, err := storage.ReadSmall(ctx, s, firstReleaseLock); {
	case errors.Is(err, storage.ErrNotFound):
		return fmt.Errorf("%s was %w by an older pgcinch a moment ago; try again", s.URL, storage.ErrLocked)
	case err != nil || purpose == heldByLease:
		return err
	default:
		return fmt.Errorf("%s is %w for %q by an older pgcinch, which is running or was killed; wait for it, or else remove %s",
			s.URL, storage.ErrLocked, purpose, s.Path(firstReleaseLock))
	}
}
