package wal

import (
	"bytes"
	"context"
	"errors"
	"io"
	"iter"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/testutil/faultfs"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
	"github.com/pgcinch/pgcinch/internal/wal/index"
)

// loose stores segments uncompressed, so that any pack of them gains.
var loose = settings{Codec: archive.None}

// withLoose returns an archive with the segments of timeline 1 from 1 to last.
func withLoose(t *testing.T, last uint64) *fixture {
	t.Helper()
	f := openFixture(t, t.TempDir(), loose)
	f.fill(1, 1, last)
	return f
}

func (f *fixture) tryPack() (*Packed, error) {
	return f.Pack(f.t.Context(), PackOptions{Before: time.Now().Add(time.Hour), AnyCodec: true})
}

// pack packs all that it can, and wants new packs of so many segments.
func (f *fixture) pack(want ...int64) *Packed {
	f.t.Helper()
	done, err := f.tryPack()
	pgtest.Must(f.t, err)
	if !slices.EqualFunc(done.Packs, want, func(r PackedRow, segments int64) bool { return r.Segments == segments }) {
		f.t.Fatalf("packed %+v, want packs of %d segments", done, want)
	}
	return done
}

func (f *fixture) packPaths() []string {
	paths, _ := filepath.Glob(f.dir + "/pgcinch.packs/*/*")
	return paths
}

func (f *fixture) wantSegments(timeline uint32, first, last uint64) {
	f.t.Helper()
	for number := first; number <= last; number++ {
		f.wantFile(nameOf(timeline, number), segmentOf(ourCluster, number))
	}
}

// wantSingles checks the files that are in no pack.
func (f *fixture) wantSingles(want ...string) {
	f.t.Helper()
	var got []string
	for e, err := range f.index.Entries(f.t.Context()) {
		if pgtest.Must(f.t, err); !e.Packed {
			got = append(got, e.Name.Text)
		}
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		f.t.Errorf("the single files are %q, want %q", got, want)
	}
}

func (f *fixture) copyTo(to *fixture, anew bool) (done Copied) {
	f.t.Helper()
	copier, err := NewCopier(f.t.Context(), f.Archive, to.Archive, anew)
	pgtest.Must(f.t, err)
	pgtest.Must(f.t, copier.CopyAll(f.t.Context(), &done))
	return done
}

func TestPacksEndAtHolesTimelinesAndSubfolders(t *testing.T) {
	onEachStore(t, func(t *testing.T, f *fixture) {
		f = f.with(loose)
		f.fill(1, 0xFFE, 0x1001) // across the wrap of the names
		f.fill(1, 0x1003, 0x1005)
		f.fill(2, 0xFFFE, 0x10002) // across 64 GiB
		partial := nameOf(1, 0x1004) + ".partial"
		pgtest.Must(t, f.push(partial, otherContent(0x1004)))
		before, err := f.List(t.Context())
		pgtest.Must(t, err)

		if young, err := f.Pack(t.Context(), PackOptions{Before: yesterday(), AnyCodec: true}); err != nil || len(young.Packs) > 0 {
			t.Errorf("packing what is older than a day gives %+v, %v", young, err)
		}
		planned, err := f.Pack(t.Context(), PackOptions{Before: time.Now().Add(time.Hour), AnyCodec: true, DryRun: true})
		if err != nil || len(planned.Packs) != 4 || planned.Packs[0].SingleBytes != 4<<20 {
			t.Errorf("a dry run gives %+v, %v", planned, err)
		}
		done := f.pack(4, 2, 2, 2)
		f.pack()
		f.wantSingles(partial, nameOf(1, 0x1005), nameOf(2, 0x10002))
		f.wantSegments(1, 0xFFE, 0x1001)
		f.wantSegments(1, 0x1003, 0x1005)
		f.wantSegments(2, 0xFFFE, 0x10002)
		f.wantFile(partial, otherContent(0x1004))
		f.wantAbsent(nameOf(2, 0x10003))
		between, _ := walfile.Parse("000000010000000000001000") // which no server with this size of segments writes
		if has, err := f.Has(t.Context(), between); has || err != nil {
			t.Errorf("a pack holds %s: %v", between.Text, err)
		}

		after, err := f.List(t.Context())
		pgtest.Must(t, err)
		stored := int64(3 << 20)
		for _, r := range done.Packs {
			stored += r.PackBytes
		}
		if after.Packs != 4 || after.Codecs["pack"] != 10 || after.StoredBytes != stored || !after.Oldest.Equal(before.Oldest) ||
			!slices.Equal(after.Timelines[0].Ranges, before.Timelines[0].Ranges) {
			t.Errorf("listed %+v, and before packing %+v", after, before)
		}

		f.convert(settings{Codec: archive.Zstd}, false, 13)
		if all, err := f.List(t.Context()); err != nil || all.Packs != 0 || all.Codecs["zstd"] != 13 {
			t.Errorf("after unpacking: %+v, %v", all, err)
		}
		f.wantSegments(1, 0xFFE, 0x1001)
	})
}

func TestPackingNeedsTheNewerLayout(t *testing.T) {
	t.Parallel()
	_, err := withFlatLayout(t).tryPack()
	wantFailure(t, err, "pgcinch upgrade")
}

func TestARowThatGainsNothingIsTriedOnce(t *testing.T) {
	t.Parallel()
	f := openFixture(t, t.TempDir(), loose)
	for number := uint64(1); number <= 3; number++ {
		noise := segmentOf(ourCluster, number)
		_, _ = rand.NewChaCha8([32]byte{byte(number)}).Read(noise[40:])
		pgtest.Must(t, f.push(nameOf(1, number), noise))
	}
	for _, want := range []int{1, 0} {
		if done := f.pack(); len(done.NoGain) != want {
			t.Errorf("got %+v, want %d rows without gain", done, want)
		}
	}
	f.fill(1, 4, 5)
	f.pack(2)
	f.wantSingles(segment1, segment2, nameOf(1, 5))
	_, err := f.Prune(t.Context(), Retention{OldestKept: new(nameOf(1, 3))})
	pgtest.Must(t, err)
	if f.pack(); slices.ContainsFunc(pgtest.Files(t, f.dir), func(file string) bool { return strings.HasPrefix(file, noGainFolder) }) {
		t.Error("the note has outlived its segments")
	}
}

func TestADamagedOrDoubledSegmentStaysOutOfPacks(t *testing.T) {
	t.Parallel()
	f := withLoose(t, 9)
	pgtest.Must(t, os.Truncate(f.path(nameOf(1, 3)), 99))
	pgtest.WriteFile(t, f.path(nameOf(1, 6)+".gz"), filter(t, "gzip", otherContent(6)))
	if done := f.pack(2, 2, 2); len(done.Problems) != 1 || done.Problems[0].File != nameOf(1, 3) {
		t.Errorf("the problems are %q", done.Problems)
	}
	f.wantSingles(nameOf(1, 3), nameOf(1, 6), nameOf(1, 6), nameOf(1, 9))
}

func TestPackAndUnpackWithAFaultAtEachStep(t *testing.T) {
	t.Parallel()
	f := openFixture(t, t.TempDir(), settings{Codec: archive.LZ4}) // which takes few writes, and leaves enough to gain
	f.fill(1, 1, 3)
	for step, ended := 1, false; !ended; step++ {
		calls := f.failFrom(step, 1000, true)
		failing := f.fs.Fault
		f.fs.Fault = func(op faultfs.Op, path string) error {
			if op == faultfs.Remove && filepath.Dir(path) == f.dir && !slices.ContainsFunc(f.packPaths(), f.fs.SurvivesPowerCut) {
				t.Errorf("step %d: %s goes before its pack is durable", step, path)
			}
			return failing(op, path)
		}
		_, _ = f.tryPack()
		ended = *calls < step
		f.wantIntactAfterFault()
		_, err := f.tryPack()
		pgtest.Must(t, err)
		f.wantSingles(nameOf(1, 3))

		calls = f.failFrom(step, 1000, true)
		failing = f.fs.Fault
		f.fs.Fault = func(op faultfs.Op, path string) error {
			if op == faultfs.Remove && strings.HasSuffix(path, ".pack") && (!f.fs.SurvivesPowerCut(f.path(segment1+".lz4")) || !f.fs.SurvivesPowerCut(f.path(segment2+".lz4"))) {
				t.Errorf("step %d: the pack goes before its segments are durable", step)
			}
			return failing(op, path)
		}
		_, _ = f.Convert(t.Context(), false)
		ended = ended && *calls < step
		f.wantIntactAfterFault()
		_, err = f.Convert(t.Context(), false)
		pgtest.Must(t, err)
		f.wantObjects(segment1+".lz4", segment2+".lz4", nameOf(1, 3)+".lz4")
	}
}

func (f *fixture) wantIntactAfterFault() {
	f.t.Helper()
	f.fs.Fault = nil
	f.wantSegments(1, 1, 2)
}

// corrupting changes a byte of what is written to packs.
type corrupting struct{ storage.Store }

type corruptUpload struct{ storage.Upload }

func (s corrupting) Create(ctx context.Context, name string) (storage.Upload, error) {
	upload, err := s.Store.Create(ctx, name)
	return corruptUpload{upload}, err
}

func (u corruptUpload) Write(p []byte) (int, error) {
	p = bytes.Clone(p)
	p[len(p)/2]++
	return u.Upload.Write(p)
}

func TestAPackThatFailsItsCheckReplacesNothing(t *testing.T) {
	t.Parallel()
	f := withLoose(t, 3)
	f.wrapStore(func(s storage.Store) storage.Store { return corrupting{s} })
	_, err := f.tryPack()
	wantFailure(t, err, "failed its check")
	f.wantObjects(segment1, segment2, nameOf(1, 3))
}

// beforeUpkeep acts just before the upkeep lease is taken.
type beforeUpkeep struct {
	storage.Store
	act func()
}

func (s beforeUpkeep) Lease(ctx context.Context, lease storage.Lease) (context.Context, func() error, error) {
	if lease.Name == storage.Upkeep {
		s.act()
	}
	return s.Store.Lease(ctx, lease)
}

func TestPackingGivesWayToOtherUpkeep(t *testing.T) {
	t.Parallel()
	f := withLoose(t, 4)
	other := f.with(loose)
	f.wrapStore(func(s storage.Store) storage.Store {
		return beforeUpkeep{s, func() {
			_, err := other.tryPack()
			wantFailure(t, err, "locked")
			other.convert(settings{Codec: archive.LZ4}, false, 4)
		}}
	})
	f.pack()
	f.wantObjects(segment1+".lz4", segment2+".lz4", nameOf(1, 3)+".lz4", nameOf(1, 4)+".lz4")
}

func TestOtherUpkeepWaitsForAPack(t *testing.T) {
	t.Parallel()
	f, tries := withLoose(t, 3), 0
	_, release, err := f.core.Store.Lease(t.Context(), storage.Lease{Name: storage.Upkeep, Purpose: packLease})
	pgtest.Must(t, err)
	f.wrapStore(func(s storage.Store) storage.Store {
		return beforeUpkeep{s, func() {
			if tries++; tries == 2 {
				pgtest.Must(t, release())
			}
		}}
	})
	_, err = f.Prune(t.Context(), Retention{OldestKept: new(segment2)})
	pgtest.Must(t, err)
	f.wantObjects(segment2, nameOf(1, 3))
}

func TestLeftoversGoOnlyWhileTheirPackHoldsThem(t *testing.T) {
	t.Parallel()
	f := withLoose(t, 4)
	f.pack(3)
	pgtest.WriteFile(t, f.path(segment1), segmentOf(ourCluster, 1))
	pgtest.WriteFile(t, f.path(segment2), otherContent(2))
	_, err := f.fetch(segment2)
	wantFailure(t, err, "holds other content", "a pack only once `pgcinch wal convert`")
	if done := f.pack(); done.Leftovers != 1 || len(done.Problems) != 1 {
		t.Errorf("got %+v", done)
	}
	f.wantSingles(segment2, nameOf(1, 4))

	pgtest.WriteFile(t, f.path(segment2), segmentOf(ourCluster, 2))
	other := f.with(loose)
	f.wrapStore(func(s storage.Store) storage.Store {
		return beforeUpkeep{s, func() { other.convert(loose, false, 3) }}
	})
	f.pack()
	f.wantSegments(1, 1, 4)
}

// interrupted acts once, before the call or the listed name at which a count runs out.
type interrupted struct {
	storage.Store
	asBucket bool
	left     *atomic.Int64
	act      func()
	mu       *sync.Mutex
}

func (s interrupted) step() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.left.Add(-1) == 0 {
		s.act()
	}
}

func (s interrupted) Capabilities() storage.Capabilities {
	return storage.Capabilities{Folders: !s.asBucket}
}

func (s interrupted) Stat(ctx context.Context, name string) (storage.Info, error) {
	if strings.HasSuffix(name, ".pack") || name == segment2 {
		s.step()
	}
	return s.Store.Stat(ctx, name)
}

func (s interrupted) Get(ctx context.Context, name string) (io.ReadCloser, error) {
	if strings.HasSuffix(name, ".pack") || name == segment2 {
		s.step()
	}
	return s.Store.Get(ctx, name)
}

func (s interrupted) GetRange(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	s.step()
	return s.Store.GetRange(ctx, name, offset, length)
}

func (s interrupted) List(ctx context.Context, prefix, after string) iter.Seq2[storage.Object, error] {
	return func(yield func(storage.Object, error) bool) {
		s.step()
		for o, err := range s.Store.List(ctx, prefix, after) {
			if strings.HasSuffix(o.Name, ".pack") || o.Name == segment2 {
				s.step()
			}
			if !yield(o, err) {
				return
			}
		}
	}
}

func TestNoReaderMissesASegmentThatIsBeingPackedOrUnpacked(t *testing.T) {
	t.Parallel()
	f, aside := withLoose(t, 3), t.TempDir()
	link := func(paths []string, from, to string) {
		for _, path := range paths {
			pgtest.Must(t, errors.Join(os.MkdirAll(filepath.Dir(to+path), 0o700), os.Link(from+path, to+path)))
		}
	}
	singles := []string{"/" + segment1, "/" + segment2}
	link(singles, f.dir, aside)
	f.pack(2)
	states := [2][]string{{strings.TrimPrefix(f.packPaths()[0], f.dir)}, singles}
	link(states[0], f.dir, aside)
	flip := func() {
		link(states[1], aside, f.dir)
		for _, path := range states[0] {
			pgtest.Must(t, os.Remove(f.dir+path))
		}
		states[0], states[1] = states[1], states[0]
	}
	second, _ := walfile.Parse(segment2)
	for name, read := range map[string]func(*fixture) error{
		"fetch": func(r *fixture) error { _, err := r.fetch(segment2); return err },
		"push":  func(r *fixture) error { return expect(errors.Is(r.push(segment2, otherContent(2)), ErrConflict), nil) },
		"has":   func(r *fixture) error { return expect(r.Has(t.Context(), second)) },
		"list": func(r *fixture) error {
			all, err := r.List(t.Context())
			return expect(err == nil && all.Segments == 3, err)
		},
		"outline": func(r *fixture) error {
			o, err := r.Outline(t.Context(), 1<<20)
			return expect(err == nil && o.has(second), err)
		},
		"copy": func(r *fixture) error {
			to := newFixture(t)
			r.copyTo(to, false)
			return expect(to.Has(t.Context(), second))
		},
	} {
		for i := range 4 { // in each direction, on each kind of store
			if name == "copy" && i >= 2 { // which is slow, and finds files as the others do
				break
			}
			for step, acted := int64(1), true; acted; step++ {
				r, store := f.with(settings{}), interrupted{asBucket: i/2 == 1, left: &atomic.Int64{}, act: flip, mu: &sync.Mutex{}}
				store.left.Store(step)
				r.wrapStore(func(s storage.Store) storage.Store { store.Store = s; return store })
				if err := read(r); err != nil {
					t.Errorf("%s, from %q at step %d: %v", name, states[1], step, err)
				}
				r.packs.Close()
				_ = os.Remove(f.path(segment2 + ".cinch")) // a push that has lost the race fails, and leaves its file
				if acted = store.left.Load() <= 0; acted {
					flip()
				}
			}
			flip()
		}
	}
}

func expect(holds bool, err error) error {
	if err == nil && !holds {
		return errors.New("the segment was missed")
	}
	return err
}

func TestAnEncryptedArchiveIsPacked(t *testing.T) {
	t.Parallel()
	keys, other := newKeyPair(t), newKeyPair(t)
	public := openFixture(t, t.TempDir(), settings{Codec: archive.None, Keys: keys.public})
	public.fill(1, 1, 4)
	mismatched, err := seal.Load([]string{other.recipient}, nil, []string{keys.file})
	pgtest.Must(t, err)
	for _, lacking := range []seal.Keys{{}, keys.public, keys.private, mismatched} {
		if _, err := public.with(settings{Keys: lacking}).tryPack(); !errors.Is(err, ErrPackKeys) {
			t.Errorf("got %v, want ErrPackKeys", err)
		}
	}
	if _, err := withLoose(t, 1).with(settings{Keys: keys.both}).tryPack(); !errors.Is(err, ErrNotEncrypted) {
		t.Errorf("got %v, want ErrNotEncrypted", err)
	}
	public.with(settings{Keys: keys.both}).pack(3)
	if !seal.IsSealed(pgtest.ReadFile(t, public.packPaths()[0])) {
		t.Error("the pack is not encrypted")
	}
	public.with(settings{Keys: keys.private}).wantSegments(1, 1, 4)
	_, err = public.fetch(segment2)
	wantFailure(t, err, "it is encrypted")

	// The public key is enough to tell a repeated segment from another, and to copy.
	public.fill(1, 2, 2)
	wantFailure(t, public.push(segment2, otherContent(2)), "is archived already")
	public.wantSingles(nameOf(1, 4))
	asStored := newFixture(t)
	if done := public.with(settings{}).copyTo(asStored, false); done.Files != 4 || done.Unchecked != 4 {
		t.Errorf("copied %+v", done)
	}
	asStored.with(settings{Keys: keys.private}).wantSegments(1, 1, 4)

	rekeyed := openFixture(t, t.TempDir(), settings{Keys: other.public})
	public.with(settings{Keys: keys.private}).copyTo(rekeyed, true)
	rekeyed.wantSingles(nameOf(1, 4))
	rekeyed.with(settings{Keys: other.private}).wantSegments(1, 1, 4)
	_, err = rekeyed.with(settings{Keys: keys.private}).fetch(segment2)
	wantFailure(t, err, "another key")

	public.convert(settings{Keys: keys.private}, true, 4)
	public.with(settings{}).wantSegments(1, 1, 4)
}

// withNoisyPack returns a pack of segments 1 to 4, each of which takes a quarter of it, and the fifth segment.
func withNoisyPack(t *testing.T, keys seal.Keys) (f *fixture, contents [][]byte) {
	t.Helper()
	f, contents = openFixture(t, t.TempDir(), settings{Codec: archive.None, Keys: keys}), make([][]byte, 6)
	for number := uint64(1); number <= 5; number++ {
		contents[number] = segmentOf(ourCluster, number)
		_, _ = rand.NewChaCha8([32]byte{byte(number)}).Read(contents[number][40 : 256<<10])
		pgtest.Must(t, f.push(nameOf(1, number), contents[number]))
	}
	f.pack(4)
	return f, contents
}

func TestDamageToAPackIsNamedAndCanBeMended(t *testing.T) {
	t.Parallel()
	keys := newKeyPair(t)
	for name, c := range map[string]struct {
		keys  seal.Keys
		spoil func([]byte) []byte
	}{
		"a changed byte":   {seal.Keys{}, func(b []byte) []byte { b[len(b)*5/8]++; return b }},
		"under encryption": {keys.both, func(b []byte) []byte { b[len(b)*5/8]++; return b }},
		"cut short":        {seal.Keys{}, func(b []byte) []byte { return b[:len(b)*5/8] }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, contents := withNoisyPack(t, c.keys)
			path := f.packPaths()[0]
			pgtest.WriteFile(t, path, c.spoil(pgtest.ReadFile(t, path)))
			f = f.with(settings{Keys: c.keys})
			f.wantFile(segment2, contents[2])
			_, err := f.fetch(nameOf(1, 4))
			wantFailure(t, err, "cannot be restored", "push "+nameOf(1, 4)+" from another copy")
			f.wantLost(nameOf(1, 3), nameOf(1, 4))

			to := openFixture(t, t.TempDir(), settings{Keys: c.keys})
			if done := f.copyTo(to, false); done.Files != 3 || len(done.Damaged) != 2 {
				t.Errorf("copied %+v", done)
			}
			pgtest.Must(t, f.push(nameOf(1, 3), contents[3]))
			f.wantLost(nameOf(1, 4))
			if done := f.pack(); done.Leftovers > 0 {
				t.Errorf("packing has removed the only good copy: %+v", done)
			}
			_, err = f.Convert(t.Context(), false)
			if pgtest.Must(t, err); len(f.packPaths()) != 1 {
				t.Error("the pack has gone with a segment that is nowhere else")
			}
			pgtest.Must(t, f.push(nameOf(1, 4), contents[4]))
			_, err = f.Convert(t.Context(), false)
			pgtest.Must(t, err)
			outcome, err := f.Verify(t.Context())
			wantOutcome(t, outcome, err, 5)
		})
	}
}

func TestAPushMendsADamagedPackThatHidesASoundOne(t *testing.T) {
	t.Parallel()
	short, long := withLoose(t, 3), withLoose(t, 4)
	short.pack(2)
	long.pack(3)
	long.copyTo(short, false)
	pgtest.Must(t, os.Truncate(short.packPaths()[0], 10))
	short.wantLost(segment1, segment2)
	short.fill(1, 1, 2)
	short.wantSegments(1, 1, 4)
}

func (f *fixture) wantLost(want ...string) {
	f.t.Helper()
	outcome, err := f.Verify(f.t.Context())
	pgtest.Must(f.t, err)
	var lost []string
	for _, p := range outcome.Problems {
		if strings.HasPrefix(p.Cause, "is lost") {
			lost = append(lost, p.File)
		}
	}
	if !slices.Equal(lost, want) {
		f.t.Errorf("verify finds %q, want %q lost", outcome.Problems, want)
	}
}

func TestADamagedTrailerLosesNothingAndIsNamed(t *testing.T) {
	t.Parallel()
	f := withLoose(t, 3)
	f.pack(2)
	path := f.packPaths()[0]
	stored := pgtest.ReadFile(t, path)
	stored[len(stored)-20]++
	pgtest.WriteFile(t, path, stored)
	f.wantSegments(1, 1, 3)
	wantFailure(t, f.push(segment2, otherContent(2)), "is archived already")
	outcome, err := f.Verify(t.Context())
	wantOutcome(t, outcome, err, 3, filepath.Base(path)+" cannot be restored: its end is damaged")
}

func TestAMissingPackIsAGap(t *testing.T) {
	t.Parallel()
	f := withLoose(t, 4)
	f.ageAll()
	f.pack(3)
	pgtest.Must(t, os.RemoveAll(f.dir+"/pgcinch.packs"))
	dest := newServerDir(t, ourCluster, "recovery.signal") + "/RECOVERYXLOG"
	for number := uint64(1); number <= 3; number++ {
		if err := f.fetchTo(nameOf(1, number), dest); !errors.Is(err, ErrGap) {
			t.Errorf("segment %d: got %v, want ErrGap", number, err)
		}
	}
}

func TestAPackGoesOnlyWhenAllOfItIsOld(t *testing.T) {
	t.Parallel()
	f := withLoose(t, 3)
	f.pack(2)
	f.fill(1, 4, 6)
	f.ageAll(nameOf(1, 5), nameOf(1, 6))
	f.pack(3)
	f.ageAll(nameOf(1, 6)) // which does not change when the packs' segments were stored
	for _, c := range []struct {
		keep  Retention
		packs int
	}{
		{Retention{Since: yesterday(), Trust: NoneWanted}, 2},
		{Retention{OldestKept: new(segment2)}, 2},
		{Retention{OldestKept: new(nameOf(1, 5))}, 1},
		{Retention{OldestKept: new(nameOf(1, 6))}, 0},
	} {
		if _, err := f.Prune(t.Context(), c.keep); err != nil || len(f.packPaths()) != c.packs {
			t.Fatalf("%+v leaves %q, %v; want %d packs", c.keep, f.packPaths(), err, c.packs)
		}
	}
}

func TestCopyBringsAPackOnlyForWhatIsMissing(t *testing.T) {
	t.Parallel()
	from, whole, partly := withLoose(t, 1), newFixture(t), newFixture(t)
	from.copyTo(partly, false)
	from.fill(1, 2, 4)
	from.copyTo(whole, false)
	from.pack(3)
	if done := from.copyTo(whole, false); done.Files > 0 {
		t.Errorf("copied %+v again", done)
	}
	from.copyTo(partly, false)
	partly.wantSegments(1, 1, 4)
	if done := partly.pack(); done.Leftovers != 1 {
		t.Errorf("got %+v, want one leftover", done)
	}

	diverged, foreign := newFixture(t), otherContent(2)
	foreign[0] = 0x99 // with a magic that we know, it would pass for the same WAL with another stale tail
	pgtest.Must(t, diverged.push(segment2, foreign))
	if err := CheckAgreement(t.Context(), []*Archive{from.Archive, diverged.Archive}); !errors.Is(err, ErrDiverged) {
		t.Errorf("got %v, want ErrDiverged", err)
	}
}

// countingStarts counts how often a pack is read from its start.
type countingStarts struct {
	storage.Store
	starts *atomic.Int64
}

func (s countingStarts) GetRange(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	if offset == 0 {
		s.starts.Add(1)
	}
	return s.Store.GetRange(ctx, name, offset, length)
}

func (f *fixture) countStarts(starts *atomic.Int64) {
	f.wrapStore(func(s storage.Store) storage.Store { return countingStarts{s, starts} })
}

func TestARecoveryDecodesAPackOnce(t *testing.T) {
	t.Parallel()
	for _, keys := range []keyPair{{}, newKeyPair(t)} {
		r := newRecovery(t, settings{Codec: archive.None, Keys: keys.both, FetchOptions: FetchOptions{Prefetch: 2}}, 1, 9)
		r.pack(8)
		var starts atomic.Int64
		var prefetchers sync.WaitGroup
		r.settings.Keys = keys.private
		r.settings.Detach = func(lock *os.File) error {
			other := r.with(r.settings)
			other.countStarts(&starts)
			return r.prefetchAs(other, lock, &prefetchers, func() {})
		}
		for number := uint64(3); number <= 9; number++ {
			process := recovery{r.with(r.settings), r.dest}
			process.countStarts(&starts)
			if process.wantSegment(number); number > 3 {
				continue
			}
			pgtest.WaitFor(t, "the window to fill", func() bool { return len(r.cached("copy")) == 2 })
			for _, path := range r.cached("copy") {
				if sealed := seal.IsSealed(pgtest.ReadFile(t, path)); sealed != keys.private.Decrypts() {
					t.Errorf("%s is encrypted: %v", path, sealed)
				}
			}
		}
		if prefetchers.Wait(); starts.Load() != 1 {
			t.Errorf("the pack was decoded %d times", starts.Load())
		}
	}
}

func TestRecordsAndVerifyDecodeAPackOnce(t *testing.T) {
	t.Parallel()
	log, f := makeLog(), openFixture(t, t.TempDir(), loose)
	segments := uint64(len(log.bytes) / mib)
	for number := uint64(1); number < segments; number++ {
		pgtest.Must(t, f.push(nameOf(1, number), log.segment(number)))
	}
	f.pack(int64(segments) - 2)
	var starts atomic.Int64
	f.countStarts(&starts)
	f.wantRecords(spanOf(1, "", mib, 0), log.between(mib, walfile.LSN(len(log.bytes))), nil)
	outcome, err := f.Verify(t.Context())
	if wantOutcome(t, outcome, err, int64(segments)-1); starts.Load() != 2 {
		t.Errorf("the pack was decoded %d times", starts.Load())
	}
}

func FuzzPackNames(f *testing.F) {
	const name = "pgcinch.packs/000000010000000/000000010000000000000FFF-000000010000000100000001-1M-1-2.pack"
	if p, ok := index.ParsePack(name); !ok || p.Segments() != 3 {
		f.Errorf("parsed %+v, %v", p, ok)
	}
	for _, object := range []string{name, name + ".age", name + ".gz", strings.Replace(name, "-1M", "-16M", 1), "pgcinch.packs/x"} {
		f.Add(object)
	}
	f.Fuzz(func(t *testing.T, object string) {
		if p, ok := index.ParsePack(object); ok && len(slices.Collect(p.Entries())) != p.Segments() {
			t.Errorf("%+v has other entries than it says", p)
		}
	})
}
