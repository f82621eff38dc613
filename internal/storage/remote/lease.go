package remote

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/pgcinch/pgcinch/internal/storage"
)

// A process that wants a lease writes a claim, an object NAME.MODE.ID in leaseFolder, and then
// lists the claims. It holds the lease if it finds none that conflicts and has not expired. Of two
// that race, at least one sees the other, so no conditional write is needed. One that does not
// get the lease withdraws its claim, and tries again under another ID.
//
// Only a holder renews its claim, so a claim whose time moves on has a live holder. Ages are
// differences between times that the store gave, so the clients' clocks need not agree.
const (
	leaseFolder = "pgcinch.leases"

	renewEvery = 3 * time.Second
	// holdFor is how long a holder goes on after the start of its last successful write.
	holdFor = 20 * time.Second
	// expireAfter leaves a holder that has lost its lease time to end its requests.
	expireAfter = 30 * time.Second
)

var errLeaseLost = errors.New("its lease could not be renewed in time")

// claim is one process's object in leaseFolder.
type claim struct {
	name    string
	content Content
	written time.Time // when the last successful write began
}

// valid asks both clocks: the monotonic one stands still while the machine is suspended.
func (c *claim) valid() bool {
	return time.Since(c.written) < holdFor && time.Since(c.written.Round(0)) < holdFor
}

// sighting is when a rival's claim was first seen, and the time that it had then.
type sighting struct{ at, stored time.Time }

func (s *store) Lease(ctx context.Context, lease storage.Lease) (context.Context, func() error, error) {
	c, err := s.acquire(ctx, lease)
	if err != nil {
		return nil, nil, err
	}
	held, release := s.hold(ctx, c)
	if s.FirstReleaseLock && lease.Name == storage.Upkeep {
		return s.excludeFirstRelease(held, lease, release)
	}
	return held, release, nil
}

func (s *store) acquire(ctx context.Context, lease storage.Lease) (*claim, error) {
	seen := map[string]sighting{}
	for start := time.Now(); time.Since(start) < 2*expireAfter; {
		c, rivals, err := s.tryClaim(ctx, lease, seen)
		if c != nil || err != nil {
			return c, err
		}
		for _, rival := range rivals {
			if !rival.Stored.Equal(seen[rival.Name].stored) {
				return nil, s.lockedBy(ctx, rival.Name)
			}
		}
		if err := sleep(ctx, renewEvery/10+mathrand.N(renewEvery/3)); err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("%s is %w by one process after another, or answers too slowly for a lease; try again", s.URL, storage.ErrLocked)
}

func (s *store) lockedBy(ctx context.Context, name string) error {
	holder, _ := storage.ReadSmall(ctx, s, name) // it may have just ended
	purpose, process, _ := strings.Cut(strings.TrimSpace(holder), "\n")
	return &storage.LockedError{Store: s.URL, Purpose: purpose, Process: process}
}

// tryClaim returns a claim if the lease is ours, and otherwise the claims that are in the way.
func (s *store) tryClaim(ctx context.Context, lease storage.Lease, seen map[string]sighting) (*claim, []Entry, error) {
	prefix, mode := leaseFolder+"/"+lease.Name+".", "exclusive."
	if lease.Shared {
		mode = "shared."
	}
	host, _ := os.Hostname() // only for messages
	text := fmt.Sprintf("%s\nprocess %d on %s\n", strings.ReplaceAll(lease.Purpose, "\n", " "), os.Getpid(), host)
	content, err := newContent(strings.NewReader(text), int64(len(text)))
	if err != nil {
		return nil, nil, err
	}
	c := &claim{name: prefix + mode + rand.Text(), content: content}
	err = s.retry(ctx, c.name, func() error {
		c.written = time.Now()
		return s.server.Put(ctx, c.name, content, Renew)
	})
	if err != nil && ctx.Err() == nil {
		return nil, nil, err
	}
	rivals, expired, err := s.findRivals(ctx, c, prefix, lease.Shared, seen)
	if len(rivals) == 0 {
		s.withdraw(ctx, expired...) // which takes time, so validity is checked after it
	}
	if err != nil || len(rivals) > 0 || !c.valid() {
		s.withdraw(ctx, c.name)
		return nil, rivals, err
	}
	return c, nil, nil
}

func (s *store) findRivals(ctx context.Context, own *claim, prefix string, shared bool, seen map[string]sighting) (rivals []Entry, expired []string, err error) {
	var others []Entry
	var storeNow time.Time
	listed := time.Now()
	for entry, err := range s.entries(ctx, prefix, "") {
		switch {
		case err != nil:
			return nil, nil, err
		case entry.Name == own.name:
			storeNow = entry.Stored
		default:
			others = append(others, entry)
		}
	}
	if storeNow.IsZero() && own.valid() {
		return nil, nil, fmt.Errorf("%s does not list a file that was just written, so it cannot keep a lease; use a server whose listings are consistent", s.URL)
	}
	for _, other := range others {
		first, known := seen[other.Name]
		if !known {
			first = sighting{time.Now(), other.Stored}
			seen[other.Name] = first
		}
		switch {
		// The second test is for a time in the future, as after the store's clock was set back.
		case storeNow.Sub(other.Stored) > expireAfter, other.Stored.Equal(first.stored) && listed.Sub(first.at) > expireAfter:
			expired = append(expired, other.Name)
		case !shared || !strings.HasPrefix(other.Name, prefix+"shared."):
			rivals = append(rivals, other)
		}
	}
	return rivals, expired, nil
}

// withdraw removes claims even if ctx has ended. A claim that stays expires, so a writer
// without the right to delete can still hold a lease.
func (s *store) withdraw(ctx context.Context, names ...string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), holdFor)
	defer cancel()
	if err := s.Remove(ctx, names...); err != nil {
		s.Logger().Warn("a lease is left to expire", "error", err)
	}
}

// hold renews a claim until release. It goes on after ctx has ended, since the holder may
// still be clearing up.
func (s *store) hold(ctx context.Context, c *claim) (held context.Context, release func() error) {
	held, endHeld := context.WithCancelCause(ctx)
	renewing, endRenewing := context.WithCancel(context.WithoutCancel(ctx))
	lose := func() {
		endHeld(fmt.Errorf("%s: %w after %v: %w", s.URL, storage.ErrUnreachable, holdFor, errLeaseLost))
		endRenewing()
	}
	expiry := time.AfterFunc(holdFor-time.Since(c.written), lose)
	// A renewal is not cut off by release, or it could arrive after the removal.
	pausing, endPausing := context.WithCancel(renewing)
	var renewer sync.WaitGroup
	renewer.Go(func() {
		for pause := renewEvery; sleep(pausing, pause) == nil; {
			began := time.Now()
			switch err := s.server.Put(renewing, c.name, c.content, Renew); {
			case !c.valid():
				lose()
			case err != nil:
				pause = renewEvery / 3 // Google Cloud Storage allows one write a second to a name
			default:
				c.written, pause = began, renewEvery
				expiry.Reset(holdFor - time.Since(began))
			}
		}
	})
	return held, sync.OnceValue(func() error {
		endHeld(nil)
		endPausing()
		renewer.Wait()
		expiry.Stop()
		endRenewing()
		s.withdraw(ctx, c.name)
		return nil
	})
}
