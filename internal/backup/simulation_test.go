package backup_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/cache"
	"github.com/pgcinch/pgcinch/internal/archive/retention"
	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/backup"
	"github.com/pgcinch/pgcinch/internal/backup/bundle"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/wal"
	"github.com/pgcinch/pgcinch/internal/wal/index"
)

// The simulation runs the real writer, reader, expire, delete, copy and status on stores in memory. Its model knows no
// positions and no history files: a server is the list of the segments that it has replayed or written,
// and a backup leads to a moment if its list begins that moment's, and the segments in between are there.

var (
	histories = flag.Int("histories", 24, "how many histories the simulation runs")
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
}

type tree map[string][]byte

type keyPair struct{ public, private, both seal.Keys }

func newKeyPair(t *testing.T) (k keyPair) {
	k.public, k.private, k.both = backup.NewKeys(t)
	return k
}

// site is one archive.
type site struct {
	store *memory
	// One host writes, one reads, and one expires with no key.
	writer, reader *backup.Archive
	expirer        *wal.Archive
	// damaged means that a backup has lost a bundle or its own WAL by accident.
	damaged map[*modelBackup]bool
	pinned  map[*modelBackup]bool
	// lost are the objects that went by accident, and removed those that went on purpose.
	lost, removed map[string]bool
}

type simulation struct {
	*rand.Rand
	ctx context.Context
	// site is the one at which the present step works.
	*site
	first, second *site
	keys          keyPair
	planted       fault

	live      server
	servers   map[uint32]server // the last state of each timeline
	timelines uint32
	moments   []moment
	backups   []*modelBackup
	story     []string
}

// flaw comes between a command and its store.
type flaw func(*memory) storage.Store

// fault is the flaw that is planted in each command, if any.
type fault struct{ expire, status, copyFrom, copyTo flaw }

func (f fault) isNone() bool {
	return f.expire == nil && f.status == nil && f.copyFrom == nil && f.copyTo == nil
}

func (at *site) open(f flaw, keys seal.Keys) *wal.Archive {
	var store storage.Store = at.store
	if f != nil {
		store = f(at.store)
	}
	return wal.New(archive.New(store, archive.Config{Log: slog.New(slog.DiscardHandler), Keys: keys, Threads: 1, Parallel: 1}), wal.Config{Disk: noCache.Disk, CacheDir: noCache.Dir})
}

func (s *simulation) newSite(name string) *site {
	at := &site{pinned: map[*modelBackup]bool{}, damaged: map[*modelBackup]bool{}, lost: map[string]bool{}, removed: map[string]bool{}}
	at.store = &memory{name: name, now: time.Date(2026, 1, 20, 0, 0, 0, 0, time.UTC), objects: map[string]memoryObject{}, leases: map[*storage.Lease]bool{}}
	at.writer, at.reader = backup.New(at.open(nil, s.keys.public).Core()), backup.New(at.open(nil, s.keys.private).Core())
	at.expirer = at.open(s.planted.expire, seal.Keys{})
	at.writer.StorePlain()
	return at
}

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
	s := &simulation{Rand: rand.New(rand.NewPCG(seed, 0)), ctx: ctx, planted: planted, timelines: 1, servers: map[uint32]server{}}
	if s.IntN(3) == 0 {
		s.keys = keys
	}
	s.first, s.second = s.newSite("first"), s.newSite("second")
	s.site = s.first
	defer func() {
		switch failure := recover().(type) {
		case nil:
		case violation:
			report = fmt.Sprintf("seed %d: %s\n%s", seed, failure, strings.Join(s.story, "\n"))
		default:
			panic(failure)
		}
	}()
	_, err := s.open(nil, s.keys.public).Bind(ctx, simulatedCluster)
	s.must(err)
	s.live = server{timeline: 1, segments: []string{""}, files: tree{}}
	s.commit()
	s.backUp()
	steps := []func(){s.commit, s.commit, s.backUp, s.backUp, s.backUp, s.backUp, s.expire, s.expire, s.pin, s.delete}
	if s.IntN(4) > 0 {
		steps = append(steps, s.promote, s.recoverEarlier, s.stray, s.damage, s.loseSegment)
	}
	if seed%packingShare == 0 && planted.isNone() {
		steps = append(steps, s.pack, s.pack, s.pack)
	}
	for range 30 {
		s.pass(2*time.Hour + time.Duration(s.Int64N(int64(day))))
		if s.IntN(12) == 0 {
			s.pass(9 * day)
		}
		steps[s.IntN(len(steps))]()
		if planted.expire != nil {
			continue // the first archive shows those faults, and sooner
		}
		if s.IntN(3) == 0 {
			s.workAtSecond()
		}
		if s.IntN(8) == 0 {
			s.checkStatus()
		}
	}
	s.checkStatus()
	return ""
}

func (s *simulation) pass(d time.Duration) {
	s.first.store.now = s.first.store.now.Add(d)
	s.second.store.now = s.first.store.now
}

func (s *simulation) tell(format string, args ...any) {
	s.story = append(s.story, s.store.now.Format(time.DateTime)+" "+s.store.name+": "+fmt.Sprintf(format, args...))
}

// push takes a file's zstd frames.
func (s *simulation) push(name walfile.Name, frames []byte) string {
	s.pass(time.Second)
	form := archive.Form{Codec: archive.Zstd, Sealed: s.keys.public.Encrypts()}
	if form.Sealed {
		var sealed bytes.Buffer
		key, err := seal.KeyOf(bytes.NewReader(frames))
		s.must(err)
		w, err := s.keys.public.Encrypt(&sealed, key)
		s.must(err)
		_, err = w.Write(frames)
		s.must(errors.Join(err, w.Close()))
		frames = sealed.Bytes()
	}
	object := index.For(name, form, archive.NestedLayout).Object
	s.must(storage.Put(s.ctx, s.store, object, string(frames)))
	return object
}

var (
	packer, _ = zstd.NewWriter(nil, zstd.WithEncoderCRC(false), zstd.WithWindowSize(1<<16), zstd.WithEncoderConcurrency(1))
	// ballast is a frame that decoders skip, so that a pack gains.
	ballast     = append([]byte{0x50, 0x2A, 0x4D, 0x18, 0, 4, 0, 0}, make([]byte, 1024)...)
	afterHeader = packer.EncodeAll(make([]byte, simulatedSegment-xlog.LongHeaderSize), nil)
)

// emptySegment has a true header, which copy checks, and no records.
func emptySegment(start walfile.LSN) []byte {
	head, le := make([]byte, xlog.LongHeaderSize), binary.LittleEndian
	le.PutUint16(head, 0xD118)
	le.PutUint16(head[2:], 2) // a long header
	le.PutUint64(head[8:], uint64(start))
	le.PutUint64(head[24:], simulatedCluster)
	le.PutUint32(head[32:], simulatedSegment)
	le.PutUint32(head[36:], xlog.PageSize)
	return slices.Concat(packer.EncodeAll(head, nil), afterHeader, ballast)
}

func position(segment int) walfile.LSN { return walfile.LSN(segment * simulatedSegment) }

func (s *simulation) write(on *server) {
	start := position(len(on.segments))
	on.segments = append(slices.Clip(on.segments), s.push(walfile.SegmentAt(on.timeline, start, simulatedSegment), emptySegment(start)))
	on.files = maps.Clone(on.files)
	on.files[fmt.Sprint("base/", s.IntN(1+s.IntN(6)))] = backup.Noise(s.Uint64(), 1+s.IntN(6000))
	if s.servers[on.timeline] = *on; on == &s.live {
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
	b, pinned := &modelBackup{start: len(on.segments)}, s.IntN(10) == 0
	s.pinned[b] = pinned
	for range 1 + s.IntN(2) {
		s.write(on)
	}
	b.moment = moment{*on, s.store.now}
	s.mayFail(25)
	err := s.writer.Exclusively(s.ctx, func(ctx context.Context) error {
		w, err := s.writer.Begin(ctx, backup.Options{Cache: noCache, Control: func(context.Context) ([]byte, error) { return backup.ControlFile(), nil }})
		if err != nil {
			return err
		}
		defer w.Abandon()
		for _, path := range slices.Sorted(maps.Keys(b.files)) {
			if err := w.Add(backup.InputOf(path, manifest.Regular, io.NewSectionReader(bytes.NewReader(b.files[path]), 0, int64(len(b.files[path]))))); err != nil {
				return err
			}
		}
		b.summary, err = w.Finish(manifest.Facts{
			SystemID: simulatedCluster, SegmentSize: simulatedSegment, StartTimeline: on.timeline, EndTimeline: on.timeline,
			Start: position(b.start) + 40, End: position(len(on.segments)), Ended: b.time,
		}, &manifest.Root{Control: string(backup.ControlFile())})
		if err != nil {
			return err
		}
		_, _ = backup.Expire(ctx, s.expirer, backup.Expiry{Policy: retention.Policy{Since: s.store.now}}) // from another host, and kept out
		return s.writer.Publish(ctx, b.summary, s.pinned[b])
	})
	s.require(err == nil || s.store.failed, "the backup failed: %v", err)
	s.store.mend()
	if s.tell("backup on timeline %d from segment %d, pinned %v: %v", on.timeline, b.start, s.pinned[b], err); b.summary != nil {
		s.backups = append(s.backups, b)
	}
}

func (s *simulation) fork(from server) server {
	s.timelines++
	from.history += fmt.Sprintf("%d\t%s\tno reason\n", from.timeline, position(len(from.segments)))
	s.tell("timeline %d leaves %d at segment %d", s.timelines, from.timeline, len(from.segments))
	from.timeline = s.timelines
	s.push(walfile.HistoryOf(from.timeline), packer.EncodeAll([]byte(from.history), nil))
	s.servers[from.timeline] = from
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
	if s.IntN(3) == 0 {
		return reachable[0].server // often that of a backup that has only its own WAL
	}
	return reachable[s.IntN(len(reachable))].server
}

func (s *simulation) recoverEarlier() {
	s.live = s.fork(s.restored())
	if s.commit(); s.IntN(3) == 0 {
		s.commit()
		s.lose(s.live.segments[len(s.live.segments)-2])
		s.checkStatus()
	}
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

func (s *simulation) listed() []*modelBackup { return s.listedOf(s.backups) }

func (at *site) listedOf(backups []*modelBackup) []*modelBackup {
	return slices.DeleteFunc(slices.Clone(backups), func(b *modelBackup) bool { return !at.store.has(backup.MarkOf(b.summary.ID, backup.SummarySuffix)) })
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

// loseSegment takes one of the live server's last few, but never the very last, whose loss nothing could show.
func (s *simulation) loseSegment() {
	if i := len(s.live.segments) - 2 - s.IntN(4); i > 0 && s.IntN(2) == 0 && s.store.has(s.live.segments[i]) && !s.isPacked(s.live.segments[i]) {
		s.lose(s.live.segments[i])
	}
}

func (s *simulation) lose(lost string) {
	for _, b := range s.backups {
		s.damaged[b] = s.damaged[b] || slices.Contains(b.segments[b.start:], lost)
	}
	s.must(s.store.Remove(s.ctx, lost))
	s.lost[lost] = true
	s.tell("%s is lost", lost)
}

func (s *simulation) noteRemovals(before []string) {
	for _, object := range before {
		if !s.holds(object) {
			s.removed[object] = true
		}
	}
}

func (s *simulation) isRecoverable(m moment) bool {
	return slices.ContainsFunc(s.listed(), func(b *modelBackup) bool { return !b.time.After(m.time) && s.leadsTo(b, m.segments) })
}

func (at *site) leadsTo(b *modelBackup, segments []string) bool {
	end := len(b.segments)
	return !at.damaged[b] && end <= len(segments) && segments[end-1] == b.segments[end-1] &&
		!slices.ContainsFunc(segments[b.start:], func(object string) bool { return !at.holds(object) })
}

func (s *simulation) pin() {
	for _, b := range s.listed() {
		if s.IntN(5) == 0 {
			s.pinned[b] = !s.pinned[b]
			s.must(s.writer.SetPinned(s.ctx, b.summary.ID, s.pinned[b]))
			s.tell("the backup of %v is pinned: %v", b.time, s.pinned[b])
		}
	}
}

func (s *simulation) delete() {
	before := s.listed()
	if len(before) == 0 {
		return
	}
	victim := before[s.IntN(len(before))]
	defer s.noteRemovals(s.files())
	s.mayFail(40)
	_, err := backup.Delete(s.ctx, s.expirer, victim.summary.ID, false)
	s.store.mend()
	s.tell("delete the backup of %v: %v", victim.time, err)
	s.require(err == nil || errors.Is(err, errInjected) || errors.Is(err, backup.ErrPinned) || errors.Is(err, backup.ErrLastUsable), "delete failed")
	s.require(err != nil || len(s.listed()) == len(before)-1, "delete has left %d of %d", len(s.listed()), len(before))
	s.checkBackups(before, func(b *modelBackup) bool { return b != victim })
}

func (s *simulation) expire() {
	e := backup.Expiry{Policy: retention.Policy{Since: s.store.now.Add(-time.Duration(s.Int64N(int64(6 * day)))), Daily: s.IntN(2) * s.IntN(5), Monthly: s.IntN(3)}, DryRun: s.IntN(10) == 0}
	var promised []moment
	for i, m := range s.moments {
		if (i == len(s.moments)-1 || s.moments[i+1].time.After(e.Since)) && s.isRecoverable(m) {
			promised = append(promised, m)
		}
	}
	before, objects, isRead := s.listed(), s.files(), s.IntN(10) == 0
	if isRead {
		release, err := s.reader.Hold(s.ctx, "restore")
		s.must(err)
		defer release()
	}
	defer s.noteRemovals(objects)
	s.mayFail(60)
	report, err := backup.Expire(s.ctx, s.expirer, e)
	harmless := s.store.listingFailed || e.DryRun || isRead
	s.store.mend()
	s.tell("expire %+v: %v, %+v", e, err, report.Backups)
	s.require(err == nil || errors.Is(err, errInjected) || errors.Is(err, backup.ErrNoneUsable) || isRead && errors.Is(err, storage.ErrLocked), "expire failed")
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
	s.require(!harmless || slices.Equal(objects, s.files()), "the store has changed")
	if !harmless {
		s.checkRecord(objects, before, report.Backups)
	}
	if err == nil && !e.DryRun {
		s.checkFreed(e.Since, tiered)
	}
}

// checkRecord makes sure that WAL goes only on record. It forgives the accidents in WAL that has now been given up anyway.
func (s *simulation) checkRecord(objects []string, before []*modelBackup, fates []backup.Fate) {
	expired, err := s.expirer.Expired(s.ctx)
	s.must(err)
	for _, object := range objects {
		entry, isWAL := index.Parse(object)
		s.require(!isWAL || s.holds(object) || entry.Name.HoldsWAL() && expired.Has(entry.Name), "%s has gone without a record", object)
	}
	cut := uint64(math.MaxUint64)
	for _, b := range before {
		if slices.ContainsFunc(fates, func(f backup.Fate) bool { return f.ID == b.summary.ID && f.Kept && !f.OwnWALOnly }) {
			cut = min(cut, uint64(b.start))
		}
	}
	for object := range s.lost {
		if entry, _ := index.Parse(object); expired.Has(entry.Name) && entry.Name.Place < cut {
			s.removed[object] = true
		}
	}
}

// checkBackups makes sure that those stay that must, and that all that are listed restore and start.
func (s *simulation) checkBackups(before []*modelBackup, mustStay func(*modelBackup) bool) {
	after, isSound := s.listed(), func(b *modelBackup) bool { return !s.damaged[b] }
	s.require(slices.ContainsFunc(after, isSound) || !slices.ContainsFunc(before, isSound), "the last usable backup has gone")
	for _, b := range before {
		if !slices.Contains(after, b) {
			s.require(!s.pinned[b] && !mustStay(b), "the backup of %v has gone", b.time)
			s.require(s.store.has(backup.MarkOf(b.summary.ID, backup.ExpiredSuffix)), "the backup of %v has gone without a record", b.time)
		} else if isSound(b) {
			s.checkRestores(b)
		}
	}
}

func (s *simulation) checkRestores(b *modelBackup) {
	for _, object := range b.segments[b.start:] {
		s.require(s.holds(object), "the backup of %v has lost %s", b.time, object)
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

func (*smallFiles) Has(backup.Extent, []byte) bool { return false }

func (f *smallFiles) Write(e backup.Extent, content []byte) error {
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
			needed[bundle.Object(used)], needed[backup.KeyObject(used.Run)] = true, true
		}
		for _, object := range b.segments[b.start:] {
			needed[object] = true
		}
		if b.time.Before(since) {
			base = b
		}
	}
	for _, name := range s.store.names() {
		for _, folder := range []string{bundle.Folder, backup.KeyFolder} {
			s.require(needed[name] || !strings.HasPrefix(name, folder) || name > folder+listed[len(listed)-1].summary.ID.String(), "%s is left over", name)
		}
	}
	if s.timelines > 1 || len(s.damaged) > 0 || base == nil {
		return
	}
	for _, b := range listed {
		s.require(s.pinned[b] || tiered[b] || !b.time.Before(base.time), "the backup of %v is left over", b.time)
	}
	for _, segments := range s.packs() {
		s.require(slices.ContainsFunc(segments, func(object string) bool {
			return needed[object] || !slices.Contains(base.segments[:base.start], object)
		}), "the pack from %s on is left over", segments[0])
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
		if report := simulate(t.Context(), *firstSeed+n, keys, fault{}); report != "" {
			t.Fatal(report)
		}
	}
}
