package backup

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/cache"
	"github.com/pgcinch/pgcinch/internal/archive/retention"
	"github.com/pgcinch/pgcinch/internal/backup/bundle"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/compress/datafile"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/wal"
	"github.com/pgcinch/pgcinch/internal/wal/index"
)

// The simulation runs the real writer, reader, expire and delete on a store in memory. Its model knows no
// positions and no history files: a server is the list of the segments that it has replayed or written,
// and a backup leads to a moment if its list begins that moment's, and the segments in between are there.

var (
	histories = flag.Int("histories", 60, "how many histories the simulation runs")
	firstSeed = flag.Uint64("first-seed", 0, "the seed of the first of them")
)

const (
	simulatedSegment = 1 << 20
	simulatedCluster = 7
	day              = 24 * time.Hour
)

// noCache cannot be made, so that no history leaves anything on a disk.
var noCache = cache.Place{Disk: durable.NewDisk(durable.OS{}), Dir: os.DevNull + "/cache"}

type server struct {
	timeline uint32
	history  string
	segments []string // the objects, one for each segment from the first on
	files    tree
}

// moment is the state of the real server from a time on.
type moment struct {
	server
	time time.Time
}

type modelBackup struct {
	moment
	summary *manifest.Summary
	start   int // in segments
	pinned  bool
}

type simulation struct {
	*rand.Rand
	ctx   context.Context
	store *memory
	// One host writes, one reads, and one expires with no key.
	writer, reader *Archive
	expirer        *wal.Archive
	sealed         bool

	live      server
	timelines uint32
	moments   []moment
	backups   []*modelBackup
	// damaged means that a backup has lost a bundle by accident.
	damaged map[*modelBackup]bool
	story   []string
}

// fault is a flaw that is planted between expire and its store.
type fault func(*memory) storage.Store

// violation is what a simulation panics with.
type violation string

func (s *simulation) require(holds bool, format string, args ...any) {
	if !holds {
		panic(violation(fmt.Sprintf(format, args...)))
	}
}

func (s *simulation) must(err error) { s.require(err == nil, "%v", err) }

// simulate returns what went wrong in one history, or nothing.
func simulate(ctx context.Context, seed uint64, keys keyPair, planted fault) (report string) {
	s := &simulation{Rand: rand.New(rand.NewPCG(seed, 0)), ctx: ctx, timelines: 1, damaged: map[*modelBackup]bool{}}
	s.store = &memory{now: time.Date(2026, 1, 20, 0, 0, 0, 0, time.UTC), objects: map[string]memoryObject{}, leases: map[*storage.Lease]bool{}}
	if s.sealed = s.IntN(3) == 0; !s.sealed {
		keys = keyPair{}
	}
	log := slog.New(slog.DiscardHandler)
	s.writer = New(archive.New(s.store, archive.Config{Log: log, Keys: keys.public, Threads: 1}))
	s.reader = New(archive.New(s.store, archive.Config{Log: log, Keys: keys.private, Threads: 1}))
	s.expirer = wal.New(archive.New(planted(s.store), archive.Config{Log: log}), wal.Config{})
	s.writer.encode = func(_ *datafile.Coder, dst []byte, c datafile.Chunk, _ datafile.Previous) ([]byte, error) {
		return datafile.EncodePlain(dst, c.Data), nil // the model's tables would take most of the time
	}
	defer func() {
		switch failure := recover().(type) {
		case nil:
		case violation:
			report = fmt.Sprintf("seed %d: %s\n%s", seed, failure, strings.Join(s.story, "\n"))
		default:
			panic(failure)
		}
	}()
	_, err := wal.New(s.writer.core, wal.Config{}).Bind(ctx, simulatedCluster)
	s.must(err)
	s.live = server{timeline: 1, segments: []string{""}, files: tree{}}
	s.commit()
	s.backUp()
	// A second archive takes a step here, and its own checks in expire.
	steps := []func(){s.commit, s.commit, s.backUp, s.backUp, s.backUp, s.backUp, s.expire, s.expire, s.pin, s.delete}
	if s.IntN(4) > 0 {
		steps = append(steps, s.promote, s.recoverEarlier, s.stray, s.damage)
	}
	for range 30 {
		s.pass(2*time.Hour + time.Duration(s.Int64N(int64(day))))
		if s.IntN(12) == 0 {
			s.pass(9 * day)
		}
		steps[s.IntN(len(steps))]()
	}
	return ""
}

func (s *simulation) pass(d time.Duration) { s.store.now = s.store.now.Add(d) }

func (s *simulation) tell(format string, args ...any) {
	s.story = append(s.story, s.store.now.Format(time.DateTime)+" "+fmt.Sprintf(format, args...))
}

// push needs no true segments, since expire reads none. An encrypted history file is one that it cannot read.
func (s *simulation) push(name walfile.Name, content string) string {
	s.pass(time.Second)
	object := index.For(name, archive.Form{Codec: archive.None, Sealed: s.sealed}, archive.NestedLayout).Object
	s.must(storage.Put(s.ctx, s.store, object, content))
	return object
}

func position(segment int) walfile.LSN { return walfile.LSN(segment * simulatedSegment) }

func (s *simulation) write(on *server) {
	on.segments = append(slices.Clip(on.segments), s.push(walfile.SegmentAt(on.timeline, position(len(on.segments)), simulatedSegment), "WAL"))
	on.files = maps.Clone(on.files)
	on.files[fmt.Sprint("base/", s.IntN(1+s.IntN(6)))] = noise(s.Uint64(), 1+s.IntN(6000))
	if on == &s.live {
		s.moments = append(s.moments, moment{s.live, s.store.now})
	}
}

func (s *simulation) commit() {
	for range 1 + s.IntN(3) {
		s.write(&s.live)
	}
	s.tell("timeline %d has %d segments", s.live.timeline, len(s.live.segments))
}

// mayFail makes the store fail at some step of what follows, once or for good.
func (s *simulation) mayFail(steps int) {
	if s.store.mend(); s.IntN(3) == 0 {
		s.store.failAt, s.store.crashes = 1+s.IntN(steps), s.IntN(2) == 0
	}
}

func (s *simulation) backUp() { s.backUpOf(&s.live) }

func (s *simulation) backUpOf(on *server) {
	b := &modelBackup{start: len(on.segments), pinned: s.IntN(10) == 0}
	for range 1 + s.IntN(2) {
		s.write(on)
	}
	b.moment = moment{*on, s.store.now}
	s.mayFail(25)
	err := s.writer.Exclusively(s.ctx, func(ctx context.Context) error {
		w, err := s.writer.Begin(ctx, Options{Cache: noCache, Control: func(context.Context) ([]byte, error) { return control(1), nil }})
		if err != nil {
			return err
		}
		defer w.Abandon()
		for _, path := range slices.Sorted(maps.Keys(b.files)) {
			if err := w.Add(InputOf(path, manifest.Regular, io.NewSectionReader(bytes.NewReader(b.files[path]), 0, int64(len(b.files[path]))))); err != nil {
				return err
			}
		}
		b.summary, err = w.Finish(manifest.Facts{
			SystemID: simulatedCluster, SegmentSize: simulatedSegment, StartTimeline: on.timeline, EndTimeline: on.timeline,
			Start: position(b.start) + 40, End: position(len(on.segments)), Ended: b.time,
		}, &manifest.Root{Control: string(control(1))})
		if err != nil {
			return err
		}
		_, _ = Expire(ctx, s.expirer, Expiry{Policy: retention.Policy{Since: s.store.now}}) // from another host, and kept out
		return s.writer.Publish(ctx, b.summary, b.pinned)
	})
	s.require(err == nil || s.store.failed, "the backup failed: %v", err)
	s.store.mend()
	if s.tell("backup on timeline %d from segment %d, pinned %v: %v", on.timeline, b.start, b.pinned, err); b.summary != nil {
		s.backups = append(s.backups, b)
	}
}

func (s *simulation) fork(from server) server {
	s.timelines++
	from.history += fmt.Sprintf("%d\t%s\tno reason\n", from.timeline, position(len(from.segments)))
	s.tell("timeline %d leaves %d at segment %d", s.timelines, from.timeline, len(from.segments))
	from.timeline = s.timelines
	s.push(walfile.HistoryOf(from.timeline), from.history)
	return from
}

func (s *simulation) promote() {
	s.live = s.fork(s.live)
	s.commit()
}

// restored returns a server that has recovered to any moment that can be reached.
func (s *simulation) restored() server {
	reachable := slices.DeleteFunc(slices.Clone(s.moments), func(m moment) bool { return !s.isRecoverable(m) })
	if len(reachable) == 0 {
		return s.live
	}
	return reachable[s.IntN(len(reachable))].server
}

func (s *simulation) recoverEarlier() {
	s.live = s.fork(s.restored())
	s.commit()
}

// stray is a trial with archiving on. It may be backed up, and may have the last word.
func (s *simulation) stray() {
	trial := s.fork(s.restored())
	s.tell("that one is a stray")
	s.commit()
	if s.IntN(3) == 0 {
		s.backUpOf(&trial)
	} else if s.IntN(2) == 0 {
		s.write(&trial)
	}
}

func (s *simulation) listed() []*modelBackup {
	return slices.DeleteFunc(slices.Clone(s.backups), func(b *modelBackup) bool { return !s.store.has(summaryObject(b.summary.ID)) })
}

// damage loses the bundle with the last backup's root, which no other uses yet.
func (s *simulation) damage() {
	if listed := s.listed(); len(listed) > 0 && s.IntN(2) == 0 && listed[len(listed)-1] == s.backups[len(s.backups)-1] {
		lost := listed[len(listed)-1].summary.Root.Bundle
		for _, b := range listed {
			s.damaged[b] = s.damaged[b] || slices.Contains(slices.Collect(b.summary.Bundles.All()), lost)
		}
		s.must(s.store.Remove(s.ctx, bundle.Object(lost)))
		s.tell("%s is lost", lost)
	}
}

func (s *simulation) isRecoverable(m moment) bool {
	return slices.ContainsFunc(s.listed(), func(b *modelBackup) bool {
		end := len(b.segments)
		return !s.damaged[b] && !b.time.After(m.time) && end <= len(m.segments) && m.segments[end-1] == b.segments[end-1] &&
			!slices.ContainsFunc(m.segments[b.start:], func(object string) bool { return !s.store.has(object) })
	})
}

func (s *simulation) pin() {
	for _, b := range s.listed() {
		if s.IntN(5) == 0 {
			b.pinned = !b.pinned
			s.must(s.writer.SetPinned(s.ctx, b.summary.ID, b.pinned))
			s.tell("the backup of %v is pinned: %v", b.time, b.pinned)
		}
	}
}

func (s *simulation) delete() {
	before := s.listed()
	if len(before) == 0 {
		return
	}
	victim := before[s.IntN(len(before))]
	s.mayFail(40)
	_, err := Delete(s.ctx, s.expirer, victim.summary.ID, false)
	s.store.mend()
	s.tell("delete the backup of %v: %v", victim.time, err)
	s.require(err == nil || errors.Is(err, errInjected) || errors.Is(err, ErrPinned) || errors.Is(err, ErrLastUsable), "delete failed")
	s.require(err != nil || len(s.listed()) == len(before)-1, "delete has left %d of %d", len(s.listed()), len(before))
	s.checkBackups(before, func(b *modelBackup) bool { return b != victim })
}

func (s *simulation) expire() {
	e := Expiry{Policy: retention.Policy{Since: s.store.now.Add(-time.Duration(s.Int64N(int64(6 * day)))), Daily: s.IntN(2) * s.IntN(5), Monthly: s.IntN(3)}, DryRun: s.IntN(10) == 0}
	var promised []moment
	for i, m := range s.moments {
		if (i == len(s.moments)-1 || s.moments[i+1].time.After(e.Since)) && s.isRecoverable(m) {
			promised = append(promised, m)
		}
	}
	before, objects, isRead := s.listed(), s.store.names(), s.IntN(10) == 0
	if isRead {
		release, err := s.reader.Hold(s.ctx, "restore")
		s.must(err)
		defer release()
	}
	s.mayFail(60)
	report, err := Expire(s.ctx, s.expirer, e)
	harmless := s.store.listingFailed || e.DryRun || isRead
	s.store.mend()
	s.tell("expire %+v: %v, %+v", e, err, report.Backups)
	s.require(err == nil || errors.Is(err, errInjected) || errors.Is(err, ErrNoneUsable) || isRead && errors.Is(err, storage.ErrLocked), "expire failed")
	for _, m := range promised {
		s.require(s.isRecoverable(m), "the moment %v on timeline %d is lost", m.time, m.timeline)
	}
	tiered := map[*modelBackup]bool{}
	for layout, count := range map[string]int{time.DateOnly: e.Daily, "2006-01": e.Monthly} {
		last := map[string]*modelBackup{}
		for _, b := range before {
			last[b.time.Format(layout)] = b
		}
		for _, period := range slices.Sorted(maps.Keys(last))[max(len(last)-count, 0):] {
			tiered[last[period]] = true
		}
	}
	s.checkBackups(before, func(b *modelBackup) bool { return tiered[b] || !b.time.Before(e.Since) })
	s.require(!harmless || slices.Equal(objects, s.store.names()), "the store has changed")
	expired, listErr := s.expirer.Expired(s.ctx)
	s.must(listErr)
	for _, object := range objects {
		entry, isWAL := index.Parse(object)
		s.require(!isWAL || s.store.has(object) || entry.Name.HoldsWAL() && expired.Has(entry.Name.Place), "%s has gone without a record", object)
	}
	if err == nil && !e.DryRun {
		s.checkFreed(e.Since, tiered)
	}
}

// checkBackups makes sure that those stay that must, and that all that are listed restore and start.
func (s *simulation) checkBackups(before []*modelBackup, mustStay func(*modelBackup) bool) {
	after, isSound := s.listed(), func(b *modelBackup) bool { return !s.damaged[b] }
	s.require(slices.ContainsFunc(after, isSound) || !slices.ContainsFunc(before, isSound), "the last usable backup has gone")
	for _, b := range before {
		if !slices.Contains(after, b) {
			s.require(!b.pinned && !mustStay(b), "the backup of %v has gone", b.time)
			s.require(s.store.has(markOf(b.summary.ID, expiredSuffix)), "the backup of %v has gone without a record", b.time)
		} else if isSound(b) {
			s.checkRestores(b)
		}
	}
}

func (s *simulation) checkRestores(b *modelBackup) {
	for _, object := range b.segments[b.start:] {
		s.require(s.store.has(object), "the backup of %v has lost %s", b.time, object)
	}
	opened, err := s.reader.Open(s.ctx, b.summary)
	s.must(err)
	files, err := opened.Files(s.ctx)
	s.must(err)
	got := &smallFiles{files: tree{}}
	s.must(opened.Read(s.ctx, files, got))
	s.require(maps.EqualFunc(got.files, b.files, bytes.Equal), "the backup of %v restores other bytes", b.time)
}

type smallFiles struct {
	sync.Mutex
	files tree
}

func (*smallFiles) Has(Extent, []byte) bool { return false }

func (f *smallFiles) Write(e Extent, content []byte) error {
	f.Lock()
	defer f.Unlock()
	f.files[e.File.Path] = bytes.Clone(content)
	return nil
}

// checkFreed keeps an expire that removes nothing from passing. With one timeline, the model knows exactly what stays.
func (s *simulation) checkFreed(since time.Time, tiered map[*modelBackup]bool) {
	listed, needed := s.listed(), map[string]bool{}
	var base *modelBackup
	for _, b := range listed {
		for used := range b.summary.Bundles.All() {
			needed[bundle.Object(used)], needed[keyObject(used.Run)] = true, true
		}
		for _, object := range b.segments[b.start:] {
			needed[object] = true
		}
		if b.time.Before(since) {
			base = b
		}
	}
	for _, name := range s.store.names() {
		for _, folder := range []string{bundle.Folder, keyFolder} {
			s.require(needed[name] || !strings.HasPrefix(name, folder) || name > folder+listed[len(listed)-1].summary.ID.String(), "%s is left over", name)
		}
	}
	if s.timelines > 1 || len(s.damaged) > 0 || base == nil {
		return
	}
	for _, b := range listed {
		s.require(b.pinned || tiered[b] || !b.time.Before(base.time), "the backup of %v is left over", b.time)
	}
	for _, object := range base.segments[:base.start] {
		s.require(needed[object] || !s.store.has(object), "%s is left over", object)
	}
}

func TestSimulatedHistoriesKeepEveryPromise(t *testing.T) {
	t.Parallel()
	checkHistories(t, *histories)
}

func checkHistories(t *testing.T, count int) {
	keys := newKeyPair(t)
	for n := range uint64(count) {
		if report := simulate(t.Context(), *firstSeed+n, keys, func(m *memory) storage.Store { return m }); report != "" {
			t.Fatal(report)
		}
	}
}

// hiding leaves some names out of its listings, and their failures too if swallows is set.
type hiding struct {
	*memory
	hides    func(name string) bool
	swallows bool
}

func (h hiding) List(ctx context.Context, prefix, after string) iter.Seq2[storage.Object, error] {
	return func(yield func(storage.Object, error) bool) {
		for o, err := range h.memory.List(ctx, prefix, after) {
			if err != nil && h.swallows || err == nil && h.hides(o.Name) {
				continue
			}
			if !yield(o, err) {
				return
			}
		}
	}
}

// unpublishingLast removes summaries only after the next thing that is removed.
type unpublishingLast struct {
	*memory
	put []string
}

func (u *unpublishingLast) Remove(ctx context.Context, names ...string) error {
	if len(names) > 0 && strings.HasSuffix(names[0], summarySuffix) {
		u.put = names
		return nil
	}
	names, u.put = slices.Concat(names, u.put), nil
	return u.memory.Remove(ctx, names...)
}

type leaseless struct{ *memory }

func (leaseless) Lease(ctx context.Context, _ storage.Lease) (context.Context, func() error, error) {
	return ctx, func() error { return nil }, nil
}

func TestTheSimulationFindsPlantedFaults(t *testing.T) {
	t.Parallel()
	keys := newKeyPair(t)
	blindTo := func(part string) fault {
		return func(m *memory) storage.Store {
			return hiding{memory: m, hides: func(name string) bool { return strings.Contains(name, part) }}
		}
	}
	for name, planted := range map[string]fault{
		"pins are overlooked":           blindTo(pinSuffix),
		"a failed listing is empty":     func(m *memory) storage.Store { return hiding{m, func(string) bool { return false }, true} },
		"bundles go before the summary": func(m *memory) storage.Store { return &unpublishingLast{memory: m} },
		"no lease is taken":             func(m *memory) storage.Store { return leaseless{m} },
	} {
		report := ""
		for seed := uint64(0); seed < 2000 && report == ""; seed++ {
			report = simulate(t.Context(), seed, keys, planted)
		}
		if found, _, _ := strings.Cut(report, "\n"); found == "" {
			t.Errorf("%s, and no history shows it", name)
		} else {
			t.Logf("%s: %s", name, found)
		}
	}
}
