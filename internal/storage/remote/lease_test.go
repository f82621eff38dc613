package remote

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pgcinch/pgcinch/internal/storage"
	st "github.com/pgcinch/pgcinch/internal/storage/storagetest"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

var (
	upkeep  = storage.Lease{Name: storage.Upkeep, Purpose: "prune"}
	errDown = errors.New("the network is down")
)

// cutOff returns a client whose requests fail once cut is set.
func cutOff(m *memory, cut *atomic.Bool) client {
	return client{memory: m, network: func(context.Context) error {
		if cut.Load() {
			return errDown
		}
		return nil
	}}
}

func wantWithin(t *testing.T, what string, since time.Time, least, most time.Duration) {
	t.Helper()
	if took := time.Since(since); took < least || took > most {
		t.Errorf("%s took %v, want %v to %v", what, took, least, most)
	}
}

func TestALiveHolderIsNamedAndADeadOneWaitedFor(t *testing.T) {
	for _, skew := range []time.Duration{0, time.Hour, -time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			m, killed := newMemory(skew), new(atomic.Bool)
			held, abandon, err := cutOff(m, killed).open().Lease(t.Context(), upkeep)
			pgtest.Must(t, err)
			time.Sleep(time.Hour)
			other, start := client{memory: m}.open(), time.Now()
			_, _, err = other.Lease(t.Context(), upkeep)
			host, _ := os.Hostname()
			st.WantErr(t, err, storage.ErrLocked)
			st.WantFault(t, err, `"prune"`)
			st.WantFault(t, err, host)
			wantWithin(t, "the refusal", start, 0, 5*time.Second)
			pgtest.Must(t, held.Err())

			killed.Store(true)
			start = time.Now()
			_, release, err := other.Lease(t.Context(), upkeep)
			pgtest.Must(t, err)
			wantWithin(t, "the wait", start, 26*time.Second, 33*time.Second)
			st.WantErr(t, context.Cause(held), errLeaseLost)
			pgtest.Must(t, errors.Join(abandon(), release()))
			if left := m.names(); len(left) > 0 {
				t.Errorf("%q are left", left)
			}
		})
	}
}

func TestAnOldClaimExpiresAtOnceAndOneFromTheFutureInTime(t *testing.T) {
	for age, most := range map[time.Duration]time.Duration{time.Minute: 0, -time.Hour: 33 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			m, start := newMemory(0), time.Now()
			m.objects[leaseFolder+"/upkeep.exclusive.X"] = memoryObject{stored: start.Add(-age)}
			_, release, err := client{memory: m}.open().Lease(t.Context(), upkeep)
			pgtest.Must(t, err)
			wantWithin(t, "the wait", start, 0, most)
			pgtest.Must(t, release())
		})
	}
}

func TestALeaseOutlastsAShortOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		down := new(atomic.Bool)
		held, release, err := cutOff(newMemory(0), down).open().Lease(t.Context(), upkeep)
		pgtest.Must(t, err)
		down.Store(true)
		time.Sleep(15 * time.Second)
		down.Store(false)
		time.Sleep(time.Minute)
		pgtest.Must(t, errors.Join(held.Err(), release()))
	})
}

func TestALeaseThatLapsesWhileOldClaimsAreRemovedIsNotGranted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, requests := newMemory(0), new(atomic.Int32)
		m.objects[leaseFolder+"/any.exclusive.X"] = memoryObject{stored: time.Now().Add(-time.Minute)}
		s := client{memory: m, network: func(context.Context) error {
			if requests.Add(1) == 3 { // after the claim and the listing
				time.Sleep(expireAfter)
			}
			return nil
		}}.open()
		held, release, err := s.Lease(t.Context(), storage.Lease{Name: "any"})
		pgtest.Must(t, err)
		synctest.Wait()
		pgtest.Must(t, errors.Join(context.Cause(held), release()))
	})
}

// TestConflictingLeasesNeverOverlap has processes contend over a network that delays, drops and hangs.
func TestConflictingLeasesNeverOverlap(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			var mu sync.Mutex // guards the rest
			random, holders, granted := rand.New(rand.NewPCG(seed, 0)), map[context.Context]bool{}, 0
			draw := func(limit time.Duration) time.Duration {
				mu.Lock()
				defer mu.Unlock()
				return time.Duration(random.Int64N(int64(limit)))
			}
			s := client{memory: newMemory(time.Minute), network: func(context.Context) error {
				switch draw(40) {
				case 0:
					time.Sleep(draw(45 * time.Second))
				case 1, 2, 3:
					return errDown
				}
				time.Sleep(draw(300 * time.Millisecond))
				return nil
			}}.open()
			var processes sync.WaitGroup
			for process := range 5 {
				lease := storage.Lease{Name: "any", Shared: process < 2}
				processes.Go(func() {
					for range 15 {
						time.Sleep(draw(20 * time.Second))
						held, release, err := s.Lease(t.Context(), lease)
						if err != nil {
							continue
						}
						mu.Lock()
						for other, shared := range holders {
							if other.Err() == nil && held.Err() == nil && (!shared || !lease.Shared) {
								t.Errorf("seed %d: two leases conflict", seed)
							}
						}
						holders[held] = lease.Shared
						granted++
						mu.Unlock()
						time.Sleep(draw(time.Minute))
						if err := release(); err != nil {
							t.Error(err)
						}
					}
				})
			}
			if processes.Wait(); granted < 3 {
				t.Errorf("seed %d: only %d leases were granted", seed, granted)
			}
		})
	}
}

func TestUpkeepAndTheFirstReleasesLockExcludeEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMemory(0)
		s := client{memory: m}.open()
		pgtest.Must(t, storage.Put(t.Context(), s, "pgcinch.lock", "convert to cinch"))
		_, _, err := s.Lease(t.Context(), upkeep)
		st.WantErr(t, err, storage.ErrLocked)
		st.WantFault(t, err, "convert to cinch")
		if got := m.names(); !slices.Equal(got, []string{"pgcinch.lock"}) {
			t.Errorf("the store holds %q", got)
		}
		pgtest.Must(t, s.Remove(t.Context(), "pgcinch.lock"))

		shared := storage.Lease{Name: storage.Upkeep, Shared: true}
		_, first, err := s.Lease(t.Context(), shared)
		pgtest.Must(t, err)
		_, second, err := s.Lease(t.Context(), shared)
		pgtest.Must(t, errors.Join(err, first()))
		st.WantContent(t, s, "pgcinch.lock", heldByLease)
		if pgtest.Must(t, second()); len(m.names()) > 0 {
			t.Errorf("%q are left", m.names())
		}
	})
}
