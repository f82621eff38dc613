package wal

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/testutil/faultfs"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// filter pipes input through a shell command.
func filter(t *testing.T, script string, input []byte) []byte {
	t.Helper()
	cmd := exec.Command("sh", "-c", script)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), os.Stderr
	out, err := cmd.Output()
	pgtest.Must(t, err)
	return out
}

type keyPair struct {
	public, private, both seal.Keys
	recipient, file       string
}

func newKeyPair(t *testing.T) keyPair {
	t.Helper()
	identity, err := age.GenerateX25519Identity()
	pgtest.Must(t, err)
	k := keyPair{recipient: identity.Recipient().String(), file: filepath.Join(t.TempDir(), "key")}
	pgtest.WriteFile(t, k.file, []byte(identity.String()))
	var errs [3]error
	k.public, errs[0] = seal.Load([]string{k.recipient}, nil, nil)
	k.private, errs[1] = seal.Load(nil, nil, []string{k.file})
	k.both, errs[2] = seal.Load([]string{k.recipient}, nil, []string{k.file})
	pgtest.Must(t, errors.Join(errs[:]...))
	return k
}

func (f *fixture) convert(config settings, decrypt bool, wantFiles int64, wantProblems ...string) {
	f.t.Helper()
	outcome, err := f.with(config).Convert(f.t.Context(), decrypt)
	wantOutcome(f.t, outcome, err, wantFiles, wantProblems...)
}

// wantOutcome takes the start of each problem's text.
func wantOutcome(t *testing.T, got *Outcome, err error, files int64, problems ...string) {
	t.Helper()
	pgtest.Must(t, err)
	same := got.Files == files && len(got.Problems) == len(problems)
	for i := 0; same && i < len(problems); i++ {
		same = strings.HasPrefix(path.Base(got.Problems[i].File)+" "+got.Problems[i].Cause, problems[i])
	}
	if !same {
		t.Errorf("got %d files and %q, want %d and %q", got.Files, got.Problems, files, problems)
	}
}

func TestAnotherToolsFolderIsReadAndTakenOver(t *testing.T) {
	pgtest.Need(t, "gzip", "lz4", "zstd", "xz", "bzip2")
	f := newFixture(t)
	var converted []string
	for i, c := range []struct {
		ending, script string
		lower          bool
	}{
		{"", "cat", false}, {"", "gzip", false}, {".gz", "gzip", false}, {".GZ", "gzip", false}, {".lz4", "lz4", false}, {".zst", "zstd", true},
		{".xz", "xz -0", false}, {".Xz", "xz -0", true}, {".bz2", "bzip2", false}, {"-" + strings.Repeat("a", 40) + ".zst", "zstd", false}, {"", "cat", true},
	} {
		number := uint64(0xA0 + i)
		name, content := nameOf(1, number), segmentOf(ourCluster, number)
		spelt := name
		if c.lower {
			spelt = strings.ToLower(name)
		}
		pgtest.WriteFile(t, f.path(spelt+c.ending), filter(t, c.script, content))
		f.wantFile(name, content)
		converted = append(converted, name+".cinch")
	}
	f.wantAbsent(segment1)
	outcome, err := f.Verify(t.Context())
	wantOutcome(t, outcome, err, 11)

	wantFailure(t, f.push(segment1, segmentOf(otherCluster, 1)), "belongs to")
	wantFailure(t, f.push(nameOf(1, 0xA2), pgtest.FakeSegment{SystemID: ourCluster, LSN: 0xA2 << 20, Size: 1 << 20, Seed: 1}.Bytes()), "differs")
	f.fill(1, 0xA3, 0xA5) // which are there

	f.convert(settings{}, false, 11)
	f.wantObjects(converted...)
	f.wantFile(nameOf(1, 0xA7), segmentOf(ourCluster, 0xA7))
}

func TestConvertWritesWhatStockProgramsRead(t *testing.T) {
	pgtest.Need(t, "gzip", "lz4", "zstd", "age")
	keys := newKeyPair(t)
	onEachStore(t, func(t *testing.T, f *fixture) {
		f.fill(1, 1, 1)
		pgtest.Must(t, f.push(history, historyText))
		for _, step := range []struct {
			config         settings
			ending, script string
		}{
			{settings{Codec: archive.Zstd}, ".zst", "zstd -d"},
			{settings{Codec: archive.LZ4}, ".lz4", "lz4 -d"},
			{settings{Codec: archive.Zstd, Keys: keys.public}, ".zst.age", "age -d -i " + keys.file + " | zstd -d"},
			{settings{Codec: archive.Gzip, Keys: keys.private}, ".gz", "gzip -d"},
			{settings{Codec: archive.None}, "", "cat"},
		} {
			f.convert(step.config, step.config.Keys.Decrypts(), 2)
			f.wantObjects(segment1+step.ending, history+step.ending)
			for name, want := range map[string][]byte{segment1: segmentOf(ourCluster, 1), history: historyText} {
				stored, err := f.core.Store.Get(t.Context(), name+step.ending)
				pgtest.Must(t, err)
				var content bytes.Buffer
				_, err = content.ReadFrom(stored)
				if pgtest.Must(t, errors.Join(err, stored.Close())); !bytes.Equal(filter(t, step.script, content.Bytes()), want) {
					t.Errorf("`%s` does not give %s", step.script, name)
				}
			}
		}
		f.convert(settings{Codec: archive.None}, false, 0)
		f.convert(settings{}, false, 2)
		f.convert(settings{}, false, 0)
		f.wantFile(segment1, segmentOf(ourCluster, 1))
	})
}

func TestConvertKeepsTimesAndWhatItCannotVouchFor(t *testing.T) {
	f := newFixture(t)
	f.fill(1, 1, 3)
	then := time.Now().Add(-100 * time.Hour).Truncate(time.Second)
	pgtest.Must(t, errors.Join(os.Chtimes(f.path(segment1+".cinch"), then, then), os.Truncate(f.path(segment2+".cinch"), 50)))
	pgtest.WriteFile(t, f.path(nameOf(1, 3)), pgtest.FakeSegment{SystemID: ourCluster, LSN: 3 << 20, Size: 1 << 20, Seed: 1}.Bytes())

	f.convert(settings{Codec: archive.None}, false, 1, segment2+".cinch cannot be restored", nameOf(1, 3)+".cinch "+nameOf(1, 3)+" is archived already")
	f.wantObjects(segment1, segment2+".cinch", nameOf(1, 3), nameOf(1, 3)+".cinch")
	if info, err := os.Stat(f.path(segment1)); err != nil || !info.ModTime().Equal(then) {
		t.Errorf("the time is lost: %v", err)
	}
}

func TestConvertWithAFaultAtEachStep(t *testing.T) {
	for step := 1; ; step++ {
		f := withSegment1(t).with(settings{Codec: archive.LZ4})
		calls := f.failFrom(step, 1000, true)
		failing := f.fs.Fault
		f.fs.Fault = func(op faultfs.Op, path string) error {
			if op == faultfs.Remove && path == f.path(segment1+".cinch") && !f.fs.SurvivesPowerCut(f.path(segment1+".lz4")) {
				t.Errorf("step %d: the old file goes before the new one is durable", step)
			}
			return failing(op, path)
		}
		_, err := f.Convert(t.Context(), false)
		f.fs.Fault = nil
		f.wantFile(segment1, segmentOf(ourCluster, 1))
		_, again := f.Convert(t.Context(), false)
		pgtest.Must(t, again)
		f.wantObjects(segment1 + ".lz4")
		if *calls < step {
			pgtest.Must(t, err)
			return
		}
	}
}

func TestEncryption(t *testing.T) {
	keys, wrong := newKeyPair(t), newKeyPair(t)
	onEachStore(t, func(t *testing.T, keyless *fixture) {
		writer, reader := keyless.with(settings{Keys: keys.public}), keyless.with(settings{Keys: keys.private})
		writer.fill(1, 1, 1)
		writer.fill(1, 1, 1)
		pgtest.Must(t, writer.push(history, historyText))
		keyless.wantObjects(segment1+".cinch.age", history+".cinch.age")
		if stored, err := storage.ReadSmall(t.Context(), keyless.core.Store, history+".cinch.age"); err != nil || strings.Contains(stored, "recovery") {
			t.Errorf("the history is stored as %q, %v", stored, err)
		}
		reader.wantFile(segment1, segmentOf(ourCluster, 1))
		reader.wantAbsent(segment2)
		wantFailure(t, writer.push(history, historyText[:5]), "differs")
		wantFailure(t, keyless.push(segment2, segmentOf(ourCluster, 2)), "is encrypted")

		for phrase, f := range map[string]*fixture{"it is encrypted": writer, "another key": keyless.with(settings{Keys: wrong.private})} {
			_, err := f.fetch(segment1)
			wantFailure(t, err, phrase)
		}
		_, err := keyless.Verify(t.Context())
		wantFailure(t, err, "it is encrypted")
		_, err = reader.Convert(t.Context(), false)
		wantFailure(t, err, "the archive is encrypted")
		_, err = keyless.Convert(t.Context(), true)
		wantFailure(t, err, "it is encrypted")
		if all, err := keyless.List(t.Context()); err != nil || all.SegmentSize != 1<<20 || fmt.Sprint(all.Codecs) != "map[cinch+age:2]" {
			t.Errorf("listed %+v, %v", all, err)
		}
	})
}

func TestDamageToAnEncryptedFileIsNoticed(t *testing.T) {
	f := openFixture(t, t.TempDir(), settings{Keys: newKeyPair(t).both})
	pgtest.Must(t, f.push(history, historyText))
	path := f.path(history + ".cinch.age")
	stored := pgtest.ReadFile(t, path)
	for i := 0; i < len(stored); i += 5 {
		flipped := bytes.Clone(stored)
		flipped[i] ^= 1 << (i % 8)
		for _, damaged := range [][]byte{stored[:i], flipped} {
			pgtest.WriteFile(t, path, damaged)
			_, err := f.fetch(history)
			wantFailure(t, err, path)
			wantFailure(t, f.push(history, historyText))
		}
	}
}
