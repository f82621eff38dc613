package journal

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"syscall"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/simfs"
)

// files is the content of a folder, by name.
type files map[string][]byte

func filesOf(t testing.TB, dir *simfs.Dir) files {
	infos, err := dir.List()
	check(t, err)
	all := files{}
	for _, info := range infos {
		all[info.Name] = dir.Get(info.Name)
	}
	return all
}

// with returns a folder in which one file has other content, or for nil is absent.
func (f files) with(name string, content []byte) *simfs.Dir {
	dir := simfs.New(1)
	for other, content := range f {
		if other != name {
			dir.Put(other, content)
		}
	}
	if content != nil {
		dir.Put(name, content)
	}
	return dir
}

func flipped(p []byte, at int) []byte {
	p = slices.Clone(p)
	p[at] ^= 1 << (at % 8)
	return p
}

func wantDamage(t *testing.T, err error, path string, latest int) {
	t.Helper()
	if damage := asDamage(err); damage == nil || damage.Path != path || damage.Offset > int64(latest) {
		t.Fatalf("got the error %v, want damage in %s at or before %d", err, path, latest)
	}
}

// smallJournal returns a closed journal of several segments, each with several restart points.
func smallJournal(t *testing.T) (files, []segment, []Entry) {
	dir := simfs.New(1)
	j := mustOpen(t, dir, Options{Codec: LZ4, RestartSize: 250, SegmentSize: 450})
	entries := appendRandom(t, j, seeded(1), 22, 50)
	check(t, j.Close())
	segments := segmentsOf(t, dir)
	if len(segments) < 3 {
		t.Fatalf("there are only the segments %v", segments)
	}
	return filesOf(t, dir), segments, entries
}

// wantSalvage checks that all is saved but the reported losses, and returns how many entries those are.
func wantSalvage(t *testing.T, dir *simfs.Dir, entries []Entry) (lost int) {
	t.Helper()
	before, dest := filesOf(t, dir), simfs.New(2)
	report, err := salvage(dir, dest, Options{Codec: None, SegmentSize: 1000})
	check(t, err)
	var want []Entry
	for _, e := range entries {
		if !slices.ContainsFunc(report.Losses, func(l Loss) bool { return e.Seq >= l.First && e.Seq-l.First < l.Count }) {
			e.Seq = entries[0].Seq + uint64(len(want))
			want = append(want, e)
		}
	}
	wantContent(t, dest, want)
	if len(report.Losses) == 0 || !maps.EqualFunc(before, filesOf(t, dir), bytes.Equal) {
		t.Fatalf("salvage found no loss, or changed the original: %+v", report)
	}
	return len(entries) - len(want)
}

// wantLoss checks that no way of reading takes a damage for the end, or returns a wrong entry.
func wantLoss(t *testing.T, dir *simfs.Dir, entries []Entry, path string, latest int) (lost int) {
	t.Helper()
	got, err := readAll(dir)
	wantDamage(t, err, path, latest)
	wantEntries(t, got, entries[:len(got)])
	_, err = verify(dir)
	wantDamage(t, err, path, latest)
	return wantSalvage(t, dir, entries)
}

func wantOpenRefused(t *testing.T, dir *simfs.Dir, path string, latest int) {
	t.Helper()
	before := filesOf(t, dir)
	_, err := open(dir, Options{Codec: None}, 1)
	wantDamage(t, err, path, latest)
	if !maps.EqualFunc(before, filesOf(t, dir), bytes.Equal) {
		t.Fatal("Open changed a damaged journal")
	}
}

func TestEachFlippedBitIsDamage(t *testing.T) {
	all, segments, entries := smallJournal(t)
	for name, content := range all {
		for at := 0; at < len(content); at += stride() {
			dir := all.with(name, flipped(content, at))
			lost := wantLoss(t, dir, entries, dir.Path(name), at)
			if at < headerSize && lost > 0 || name == stateName && lost > 0 || lost > 12 {
				t.Fatalf("byte %d of %s took %d entries with it", at, name, lost)
			}
			if name == stateName || name == segments[len(segments)-1].name() {
				wantOpenRefused(t, dir, dir.Path(name), at)
			}
		}
	}
}

func TestSyncedDataCutAtEachByteIsDamage(t *testing.T) {
	all, segments, entries := smallJournal(t)
	for _, seg := range segments[len(segments)-2:] {
		content := all[seg.name()]
		for size := 0; size < len(content); size += stride() {
			for _, length := range []int{size, len(content)} { // without zeros after it, and with them
				changed := make([]byte, length)
				copy(changed, content[:size])
				if bytes.Equal(changed, content) {
					continue
				}
				dir := all.with(seg.name(), changed)
				wantLoss(t, dir, entries, dir.Path(seg.name()), size)
				if seg == segments[len(segments)-1] {
					wantOpenRefused(t, dir, dir.Path(seg.name()), size)
				}
			}
		}
	}
}

func TestMissingAndForeignFilesAreDamage(t *testing.T) {
	all, segments, entries := smallJournal(t)
	foreign, _, _ := smallJournal(t) // the same entries, with another salt
	names := []string{stateName}
	for _, seg := range segments {
		names = append(names, seg.name())
	}
	for _, name := range names {
		for _, dir := range []*simfs.Dir{all.with(name, nil), all.with(name, foreign[name])} {
			got, err := readAll(dir)
			if _, verifyErr := verify(dir); asDamage(err) == nil || asDamage(verifyErr) == nil {
				t.Fatalf("without %s, reading gave %v, and Verify %v", name, err, verifyErr)
			}
			wantEntries(t, got, entries[:len(got)])
			if lost := wantSalvage(t, dir, entries); (lost == 0) != (name == stateName) {
				t.Errorf("without %s, %d entries are lost", name, lost)
			}
		}
	}
}

// unsyncedTail returns the files of a journal after a power cut that lost no more
// than the news in the state file, and the offsets at which its commits end.
func unsyncedTail(t *testing.T, options Options) (all files, tail string, entries []Entry, ends map[int]int) {
	dir, random := simfs.New(1), seeded(1)
	options.SegmentSize = 5000
	j := mustOpen(t, dir, options)
	state := dir.Get(stateName)
	ends = map[int]int{headerSize: 0}
	for range 8 {
		entries = append(entries, appendRandom(t, j, random, 1, 60)...)
		ends[int(j.Stats().StoredBytes)] = len(entries)
	}
	all, tail = filesOf(t, dir), segmentsOf(t, dir)[0].name()
	all[stateName], all[tail] = state, all[tail][:j.Stats().StoredBytes]
	return all, tail, entries, ends
}

func TestTornTailIsCutAtEachByte(t *testing.T) {
	all, tail, entries, ends := unsyncedTail(t, Options{Sync: SyncNever})
	whole := 0
	for size := headerSize; size <= len(all[tail]); size++ {
		count, atEnd := ends[size]
		if whole = max(whole, count); size%stride() != 0 {
			continue
		}
		dir := all.with(tail, all[tail][:size])
		report, err := verify(dir)
		if check(t, err); (report.TornBytes == 0) != atEnd {
			t.Fatalf("at %d bytes, %d are torn", size, report.TornBytes)
		}
		j := mustOpen(t, dir, Options{Codec: None, SegmentSize: 1000})
		wantContent(t, dir, append(entries[:whole:whole], mustAppend(t, j, Entry{Value: []byte("next")})...))
		check(t, j.Close())
	}
}

// Each synced commit vouches for those before it, even if the state file is old.
func TestLaterCommitProvesDamage(t *testing.T) {
	all, tail, _, ends := unsyncedTail(t, Options{Codec: LZ4})
	offsets := slices.Sorted(maps.Keys(ends))
	for at := headerSize; at < offsets[len(offsets)-2]; at++ {
		dir := all.with(tail, flipped(all[tail], at))
		wantOpenRefused(t, dir, dir.Path(tail), at)
		_, err := verify(dir)
		wantDamage(t, err, dir.Path(tail), at)
	}
}

func TestReaderSeesWholeCommitsOfAGrowingFile(t *testing.T) {
	for _, codec := range codecs {
		all, tail, entries, ends := unsyncedTail(t, Options{Codec: codec, Sync: SyncNever, DictionaryKeys: 2})
		dir := all.with(tail, all[tail][:headerSize])
		r, seen := outsideReader(t, dir, 0), 0
		for size := headerSize; size <= len(all[tail]); size++ {
			dir.Put(tail, all[tail][:size])
			whole := max(seen, ends[size])
			wantRest(t, r, entries[seen:whole])
			seen = whole
		}
	}
}

func TestFullDiskLosesNothingAndIsOutlived(t *testing.T) {
	dir, random := simfs.New(1), seeded(1)
	j := mustOpen(t, dir, Options{Codec: LZ4, SegmentSize: 600})
	want := appendRandom(t, j, random, 20, 100)
	full := true
	dir.Fault = func(op simfs.Op, name string) error {
		if full = full && op != simfs.Remove; full && op == simfs.Write && name != stateName {
			return syscall.ENOSPC
		}
		return nil
	}
	for range 3 {
		_, err := j.Append(nil, noise(random, 300))
		wantError(t, err, syscall.ENOSPC)
		wantContent(t, dir, want)
	}
	check(t, j.TruncateFront(30))
	want = append(want[29:], appendRandom(t, j, random, 5, 100)...)
	wantContent(t, dir.AfterPowerCut(), want)
}

// If the system drops pages that it failed to write, a later sync must not claim them.
func TestLostUnsyncedEntriesAreNeverCalledDurable(t *testing.T) {
	refusals := 0
	for seed := range uint64(20) {
		dir := simfs.New(seed)
		dir.Evict = true
		j := mustOpen(t, dir, Options{Codec: None, Sync: SyncNever, SegmentSize: 10_000})
		want := appendRandom(t, j, seeded(seed), 10, 200)
		dir.Fault = func(op simfs.Op, _ string) error {
			if op != simfs.Sync {
				return nil
			}
			dir.Fault = nil
			return syscall.EIO
		}
		wantError(t, j.Sync(), syscall.EIO)
		if j.Sync() == nil {
			wantContent(t, dir.AfterPowerCut(), want)
			continue
		}
		refusals++
		if _, err := j.Append(nil, nil); err == nil || j.Close() == nil {
			t.Fatal("the journal went on without entries that it had acknowledged")
		}
		j = mustOpen(t, dir, Options{Codec: None})
		wantContent(t, dir, want[:j.Stats().Last])
	}
	if refusals == 0 {
		t.Error("no sync lost anything")
	}
}

func TestSalvageKeepsOutOfJournalsInUse(t *testing.T) {
	dir := simfs.New(1)
	j := mustOpen(t, dir, Options{})
	_, err := salvage(dir, simfs.New(2), Options{})
	wantError(t, err, ErrLocked)
	check(t, j.Close())
	_, err = salvage(dir, dir, Options{})
	wantError(t, err, fs.ErrExist)
}

func TestLaterFormatIsNoDamage(t *testing.T) {
	all, segments, _ := smallJournal(t)
	name := segments[0].name()
	for _, at := range []int{prefixSize - 1, headerSize - checksumSize - settingsSize} { // the version and the codec
		header := slices.Clone(all[name][:headerSize-checksumSize])
		header[at] = 99
		_, err := readAll(all.with(name, append(sealRecord(header), all[name][headerSize:]...)))
		if !errors.Is(err, ErrUnsupported) {
			t.Errorf("byte %d gave the error %v", at, err)
		}
	}
}
