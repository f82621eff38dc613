package remote

import (
	"context"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/pgcinch/pgcinch/internal/storage"
)

// retry repeats a request about an object, with growing pauses, until it has a definite
// answer or the time for retries is over.
func (s *store) retry(ctx context.Context, name string, try func() error) error {
	var past failures
	for ctx.Err() == nil {
		err := try()
		if err == nil {
			return nil
		}
		if err := s.pause(ctx, name, &past, err); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// failures is a run of failed tries. A download keeps it from one Read to the next.
type failures struct {
	count    int
	deadline time.Time
	pauses   backoff.ExponentialBackOff
}

// pause waits until the next try after a failure, or returns the error to give up with.
func (s *store) pause(ctx context.Context, name string, past *failures, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if isFinal(err) {
		return fmt.Errorf("%s: %w", s.Path(name), err)
	}
	if past.count++; past.count == 1 {
		past.deadline = time.Now().Add(s.RetryFor)
		past.pauses = backoff.ExponentialBackOff{
			InitialInterval: 75 * time.Millisecond, MaxInterval: 4 * time.Second, Multiplier: 2, RandomizationFactor: 0.3,
		}
	}
	left := time.Until(past.deadline)
	if left <= 0 {
		return fmt.Errorf("%s: %w after %d tries at %s: %w", s.Path(name), storage.ErrUnreachable, past.count, s.Endpoint, err)
	}
	return sleep(ctx, min(left, past.pauses.NextBackOff()))
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
