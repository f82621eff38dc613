package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/testutil/simfs"
)

// model is what a journal should hold.
type model struct {
	first   uint64
	entries []Entry
	ends    []uint64 // the numbers that follow batches, and truncations of the back
	synced  uint64   // the number that follows what must survive a power cut
}

func (m model) next() uint64 { return m.first + uint64(len(m.entries)) }

func (m model) with(batch []Entry) model {
	for i := range batch {
		batch[i].Seq = m.next() + uint64(i)
	}
	m.entries = slices.Concat(m.entries, batch)
	m.ends = append(slices.Clip(m.ends), m.next())
	return m
}

// allows reports whether a journal could hold these entries after a crash.
func (m model) allows(first uint64, entries []Entry, powerCut bool) bool {
	next := first + uint64(len(entries))
	if first != m.first || next > m.next() || next < m.synced || !powerCut && next < m.next() {
		return false
	}
	return (next == m.next() || next == m.synced || slices.Contains(m.ends, next)) &&
		slices.EqualFunc(entries, m.entries[:len(entries)], sameEntry)
}

// trial runs a random script on a simulated disk, and compares the journal with the model.
type trial struct {
	t      *testing.T
	random *rand.Rand
	dir    *simfs.Dir

	failFrom, failTo int // these calls to the disk fail
	calls            int
	crashes          func(call int) bool // whether to look at what a crash before this call leaves

	options  Options
	journal  *Journal
	model    model
	possible []model // what the step under way, and its failed attempts, may have made of it
	follower *Reader
	followed uint64 // the number that the follower is to return next
}

func runTrial(t *testing.T, seed uint64, steps, failFrom, failTo int, crashes func(int) bool) (calls int) {
	tr := &trial{t: t, random: seeded(seed), dir: simfs.New(seed), failFrom: failFrom, failTo: failTo, crashes: crashes}
	defer func() {
		if t.Failed() {
			t.Logf("seed %d, at call %d, failing calls [%d, %d), %+v", seed, tr.calls, failFrom, failTo, tr.options)
		}
	}()
	tr.model = model{first: 1, synced: 1}
	tr.dir.Fault = tr.beforeCall
	tr.open()
	tr.follower, tr.followed = outsideReader(t, tr.dir, 1), 1
	for range steps {
		tr.step()
		tr.compare()
	}
	tr.close()
	tr.checkCrashes()
	check(t, tr.follower.Close())
	return tr.calls
}

func (tr *trial) beforeCall(simfs.Op, string) error {
	if tr.crashes(tr.calls) {
		tr.checkCrashes()
	}
	if tr.calls++; tr.calls > tr.failFrom && tr.calls <= tr.failTo {
		return syscall.EIO
	}
	return nil
}

// checkCrashes recovers from the death of the process, from a power cut, and from one after the other.
func (tr *trial) checkCrashes() {
	possible := append([]model{tr.model}, tr.possible...)
	tr.checkRecovery(tr.dir.AfterPowerCut(), possible, true)
	killed := tr.dir.AfterKill()
	recovered := tr.checkRecovery(killed, possible, false)
	tr.checkRecovery(killed.AfterPowerCut(), []model{recovered}, false)
}

// checkRecovery reads dir without a writer, then opens it and adds an entry. It returns what dir then holds.
func (tr *trial) checkRecovery(dir *simfs.Dir, possible []model, powerCut bool) model {
	t := tr.t
	entries, err := readAll(dir)
	if !errors.Is(err, fs.ErrNotExist) || tr.follower != nil {
		check(t, err)
	}
	j, err := open(dir, Options{Codec: None, SegmentSize: 2000}, 1)
	check(t, err)
	stats := j.Stats()
	if !slices.ContainsFunc(possible, func(m model) bool { return m.allows(stats.First, entries, powerCut) }) {
		t.Fatalf("a crash (power cut: %v) left %d entries from %d; there were %d from %d, synced before %d",
			powerCut, len(entries), stats.First, len(tr.model.entries), tr.model.first, tr.model.synced)
	}
	entries = append(entries, mustAppend(t, j, Entry{Value: []byte("after the crash")})...)
	wantContent(t, dir, entries)
	if files := segmentsOf(t, dir); len(files) != j.Stats().Segments {
		t.Fatalf("%d segments are in use, and the folder has %v", j.Stats().Segments, files)
	}
	return model{first: stats.First, entries: entries}
}

// retry calls attempt until it succeeds. It may fail only while the disk does.
func (tr *trial) retry(attempt func() error) {
	for {
		before := tr.calls
		err := attempt()
		if err == nil {
			tr.possible = nil
			return
		}
		if !errors.Is(err, syscall.EIO) || before >= tr.failTo || tr.calls <= tr.failFrom {
			tr.t.Fatal("with no fault to excuse it:", err)
		}
	}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (tr *trial) open() {
	if r := tr.random; tr.journal == nil || r.IntN(2) == 0 {
		tr.options = Options{
			// The other codecs take milliseconds to set up.
			Codec:          pick(r, None, None, Snappy, Snappy, LZ4, LZ4, LZ4, Gzip),
			Mode:           pick(r, Stream, Stream, Record, Images),
			MinRecordSize:  40,
			DictionaryKeys: pick(r, -1, 1, 3, 0),
			RestartSize:    pick(r, 1, 500, 0),
			SegmentSize:    pick[int64](r, 1, 600, 2000),
			Sync:           pick(r, SyncAlways, SyncAlways, SyncInterval, SyncNever),
			Interval:       time.Hour, // the script does its work
		}
	}
	tr.retry(func() (err error) {
		tr.journal, err = open(tr.dir, tr.options, 1)
		return err
	})
	tr.model.synced = tr.model.next()
}

func (tr *trial) close() {
	if err := tr.journal.Close(); err == nil {
		tr.model.synced = tr.model.next()
	} else if !errors.Is(err, syscall.EIO) {
		tr.t.Fatal(err)
	}
}

func (tr *trial) step() {
	m, j := tr.model, tr.journal
	anywhere := m.first + tr.random.Uint64N(uint64(len(m.entries))+1)
	switch tr.random.IntN(16) {
	case 0:
		m.entries, m.first = m.entries[anywhere-m.first:], anywhere
		m.synced = max(m.synced, anywhere)
		tr.change(m, func() error { return j.TruncateFront(anywhere) })
	case 1:
		if anywhere < m.next() {
			m.entries, m.synced, m.ends = m.entries[:anywhere-m.first], anywhere, nil
			tr.change(m, func() error { return j.TruncateBack(anywhere - 1) })
		}
	case 2:
		m.synced = m.next()
		tr.change(m, j.Sync)
	case 3:
		tr.close()
		tr.open()
	case 4, 5:
		j.syncInBackground()
		tr.model.synced = max(m.synced, j.Stats().Synced+1)
	default:
		tr.append()
	}
}

func (tr *trial) change(after model, call func() error) {
	tr.possible = []model{after}
	tr.retry(call)
	tr.model = after
}

// append offers other entries after each failure, so that a failed commit which comes back is noticed.
func (tr *trial) append() {
	tr.retry(func() error {
		batch := make([]Entry, pick(tr.random, 1, 1, 2, 5))
		for i := range batch {
			batch[i] = randomEntry(tr.random, 200)
		}
		after := tr.model.with(batch)
		tr.possible = append(tr.possible, after)
		first, err := tr.journal.AppendBatch(batch)
		if err != nil {
			if !tr.journal.writer.unsound {
				tr.possible = nil
			}
			return err
		}
		if first != tr.model.next() {
			return fmt.Errorf("the batch starts at %d, want %d", first, tr.model.next())
		}
		if tr.model = after; tr.options.Sync == SyncAlways {
			tr.model.synced = after.next()
		}
		return nil
	})
}

// compare checks the statistics, a reader from a random entry, and now and then a reader that lives through it all.
func (tr *trial) compare() {
	t, m := tr.t, tr.model
	if s := tr.journal.Stats(); s.First != m.first || s.Last != m.next()-1 || s.Synced+1 < m.synced {
		t.Fatalf("got %+v, want %d entries from %d, synced before %d", s, len(m.entries), m.first, m.synced)
	}
	skip := tr.random.IntN(len(m.entries) + 1)
	r, err := tr.journal.NewReader(m.first + uint64(skip))
	check(t, err)
	wantRest(t, r, m.entries[skip:])
	check(t, r.Close())

	check(t, tr.follower.look()) // it would take its time
	if tr.followed < m.first || tr.followed > m.next() {
		_, err := drain(tr.follower)
		wantError(t, err, ErrTruncated)
		tr.followed = m.first
		check(t, tr.follower.Seek(m.first))
	}
	if tr.random.IntN(3) == 0 {
		wantRest(t, tr.follower, m.entries[tr.followed-m.first:])
		tr.followed = m.next()
	}
}

func TestCrashBeforeEachCall(t *testing.T) {
	for seed := range uint64(scaled(20)) {
		runTrial(t, seed, 50, 0, 0, func(int) bool { return true })
	}
}

// Each write, sync, cut, rename and removal fails in turn: alone, and with the calls that try to mend it.
func TestFailEachCall(t *testing.T) {
	const steps = 20
	for seed := range uint64(scaled(10)) {
		calls := runTrial(t, seed, steps, 0, 0, func(int) bool { return false })
		for call := range calls {
			for _, lasting := range []int{1, 2 + call%7} {
				soonAfter := call + 1 + (call+lasting)%(lasting+8)
				runTrial(t, seed, steps, call, call+lasting, func(n int) bool { return n == soonAfter })
			}
		}
	}
}
