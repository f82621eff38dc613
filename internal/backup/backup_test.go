package backup

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"log/slog"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/cache"
	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/backup/bundle"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/compress/datafile"
	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/storage/location"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/testutil/faultfs"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// tree is the content of a cluster's files, by their paths.
type tree map[string][]byte

// noise returns bytes that no codec can shrink, so that a backup's size shows what it has stored.
func noise(seed uint64, size int) []byte {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte(binary.LittleEndian.AppendUint64(make([]byte, 24), seed))).Read(content)
	return content
}

// smallTree has files of many lengths, and one so long that it needs a map.
func smallTree() tree {
	long := make([]byte, (manifest.MaxInline+1)*manifest.ChunkSize+1)
	copy(long[manifest.ChunkSize-page.Size:], noise(1, 3*page.Size))
	return tree{
		"PG_VERSION": []byte("18\n"), "empty": {}, "base/1/10": noise(2, 8*page.Size), "base/1/11": long, "base/2/10": noise(2, 8*page.Size),
		"odd \xff\n": noise(3, page.Size+1), "postgresql.auto.conf": []byte("primary_conninfo = 'password=hunter2'\n"),
	}
}

// control returns a pg_control with a secret.
func control() []byte {
	content, le := make([]byte, 288), binary.LittleEndian
	le.PutUint64(content[208:], math.Float64bits(1234567))
	le.PutUint32(content[228:], 1<<20)
	content[287] = 1
	return le.AppendUint32(content, crc32.Checksum(content, crc32.MakeTable(crc32.Castagnoli)))
}

type fixture struct {
	*Archive
	t       *testing.T
	dir     string
	fs      *faultfs.FS
	log     *bytes.Buffer
	options Options
	// controlReads counts how often a backup has had to ask for pg_control.
	controlReads int
}

func newFixture(t *testing.T, keys seal.Keys) *fixture { return openFixture(t, t.TempDir(), keys) }

func openFixture(t *testing.T, dir string, keys seal.Keys) *fixture {
	t.Helper()
	f := &fixture{t: t, dir: dir, fs: &faultfs.FS{}, log: &bytes.Buffer{}}
	store, err := location.Open(t.Context(), dir, location.Options{Disk: durable.NewDisk(f.fs)})
	pgtest.Must(t, err)
	f.Archive = New(archive.New(store, archive.Config{Log: slog.New(slog.NewTextHandler(f.log, nil)), Keys: keys}))
	f.options.Cache = cache.Place{Disk: durable.NewDisk(durable.OS{}), Dir: t.TempDir() + "/cache", Archive: dir}
	f.options.Control = func(context.Context) ([]byte, error) {
		f.controlReads++
		return control(), nil
	}
	return f
}

type keyPair struct{ public, private, both seal.Keys }

func newKeyPair(t *testing.T) (k keyPair) {
	t.Helper()
	identity, err := age.GenerateX25519Identity()
	pgtest.Must(t, err)
	recipients, files := []string{identity.Recipient().String()}, []string{filepath.Join(t.TempDir(), "key")}
	pgtest.WriteFile(t, files[0], []byte(identity.String()))
	var errs [3]error
	k.public, errs[0] = seal.Load(recipients, nil, nil)
	k.private, errs[1] = seal.Load(nil, nil, files)
	k.both, errs[2] = seal.Load(recipients, nil, files)
	pgtest.Must(t, errors.Join(errs[:]...))
	return k
}

// plainAndEncrypted runs a test with no keys, and with both.
func plainAndEncrypted(t *testing.T, test func(*testing.T, seal.Keys)) {
	t.Parallel()
	for name, keys := range map[string]seal.Keys{"plain": {}, "encrypted": newKeyPair(t).both} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, keys)
		})
	}
}

// store does all of a backup but publish it.
func (f *fixture) store(files tree) (*manifest.Summary, error) {
	w, err := f.Begin(f.t.Context(), f.options)
	if err != nil {
		return nil, err
	}
	defer w.Abandon()
	for _, path := range slices.Sorted(maps.Keys(files)) {
		if err := w.Add(InputOf(path, manifest.Regular, io.NewSectionReader(bytes.NewReader(files[path]), 0, int64(len(files[path]))))); err != nil {
			return nil, err
		}
	}
	facts := manifest.Facts{SegmentSize: 1 << 20, StartTimeline: 1, EndTimeline: 1, Start: 1, End: 2, Ended: time.Now()}
	return w.Finish(facts, &manifest.Root{Label: "label", Control: string(control())})
}

func (f *fixture) tryTake(files tree) (*manifest.Summary, error) {
	summary, err := f.store(files)
	if err != nil {
		return nil, err
	}
	return summary, f.Publish(f.t.Context(), summary, false)
}

func (f *fixture) take(files tree) *manifest.Summary {
	f.t.Helper()
	summary, err := f.tryTake(files)
	pgtest.Must(f.t, err)
	return summary
}

func (tree) Has(Extent, []byte) bool { return false }

func (t tree) Write(e Extent, content []byte) error {
	copy(t[e.File.Path][e.Offset():], content)
	return nil
}

// restore goes by what the store lists, as a restore does.
func (f *fixture) restore(id manifest.ID) (tree, error) {
	ctx := f.t.Context()
	listed, unlisted, err := f.List(ctx)
	i := slices.IndexFunc(listed, func(l Listed) bool { return l.ID == id })
	if i < 0 {
		return nil, errors.Join(append(unlisted, err, errors.New("the backup is not listed"))...)
	}
	b, err := f.Open(ctx, listed[i].Summary)
	if err != nil {
		return nil, err
	}
	files, err := b.Files(ctx)
	restored := tree{}
	for _, file := range files {
		restored[file.Path] = make([]byte, file.Size)
	}
	return restored, cmp.Or(err, b.Read(ctx, files, restored))
}

func (f *fixture) wantTree(s *manifest.Summary, want tree) {
	f.t.Helper()
	if got, err := f.restore(s.ID); err != nil || !maps.EqualFunc(got, want, bytes.Equal) {
		f.t.Fatalf("the backup %s does not restore to its files: %v", s.ID, err)
	}
}

func (f *fixture) wantLog(phrase string) {
	f.t.Helper()
	if !strings.Contains(f.log.String(), phrase) {
		f.t.Errorf("%q is missing from the log: %s", phrase, f.log)
	}
}

// with returns the files with one of them replaced.
func (t tree) with(path string, content []byte) tree {
	changed := maps.Clone(t)
	changed[path] = content
	return changed
}

// withNewPage returns the files with noise in one page.
func (t tree) withNewPage(path string, number int, seed uint64) tree {
	content := bytes.Clone(t[path])
	copy(content[number*page.Size:], noise(seed, page.Size))
	return t.with(path, content)
}

func TestEveryBackupOfAChangingClusterRestoresByteForByte(t *testing.T) {
	t.Parallel()
	keys := newKeyPair(t)
	for seed, writer := range []seal.Keys{{}, keys.both, keys.public} {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random, f := rand.New(rand.NewPCG(uint64(seed), 0)), newFixture(t, writer)
			files, versions := tree{}, map[*manifest.Summary]tree{}
			for range 30 {
				for range 4 {
					path, seed := fmt.Sprint("base/1/", random.IntN(6)), random.Uint64()
					switch old := files[path]; random.IntN(12) {
					case 0:
						files = maps.Clone(files)
						delete(files, path)
					case 1: // truncated anywhere
						files = files.with(path, old[:random.IntN(len(old)+1)])
					case 2: // truncated, and grown again with zero pages
						files = files.with(path, slices.Concat(old[:len(old)/2], make([]byte, 5*page.Size)))
					case 3, 4: // grown by blocks of some other size
						files = files.with(path, slices.Concat(old, noise(seed, 1024<<random.IntN(8))))
					case 5:
						files = files.with(path, files["base/1/0"])
					default:
						files = files.withNewPage(path, random.IntN(len(old)/page.Size+1), seed)
					}
				}
				versions[f.take(files)] = files
			}
			reader := openFixture(t, f.dir, keys.private)
			for summary, files := range versions {
				reader.wantTree(summary, files)
			}
		})
	}
}

// counting is a store that counts the bytes of bundles that are read.
type counting struct {
	storage.Store
	read *atomic.Int64
}

func (s counting) GetRange(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	s.read.Add(length)
	return s.Store.GetRange(ctx, name, offset, length)
}

func TestALaterBackupStoresOnlyWhatChanged(t *testing.T) {
	plainAndEncrypted(t, func(t *testing.T, keys seal.Keys) {
		f, files := newFixture(t, keys), smallTree().with("base/1/12", noise(4, 100*page.Size))
		first := f.take(files)
		var read atomic.Int64
		f.bundles = bundle.NewReader(counting{f.core.Store, &read})
		if same := f.take(files); same.StoredBytes > 500 || read.Load() > 2000 || same.BasedOn != first.ID {
			t.Errorf("with no change it stores %d bytes, and reads %d", same.StoredBytes, read.Load())
		}
		files = files.withNewPage("base/1/12", 50, 5)
		if changed := f.take(files); changed.StoredBytes > 2*page.Size {
			t.Errorf("one page takes %d bytes", changed.StoredBytes)
		}

		f.options.Full = true
		full := f.take(files)
		for _, name := range pgtest.Files(t, f.dir) {
			if !strings.Contains(name, full.ID.String()) {
				pgtest.Must(t, os.Remove(filepath.Join(f.dir, name)))
			}
		}
		f.wantTree(full, files)
	})
}

func TestChainsStayShort(t *testing.T) {
	t.Parallel()
	f, files := newFixture(t, seal.Keys{}), tree{"base/1/1": noise(0, 64*page.Size)}
	longest, stored := 0, int64(0)
	for i := range 40 {
		files = files.withNewPage("base/1/1", i, uint64(1+i))
		summary := f.take(files)
		b, err := f.Open(t.Context(), summary)
		pgtest.Must(t, err)
		table, err := b.Files(t.Context())
		pgtest.Must(t, err)
		longest, stored = max(longest, len(table[0].Chunks[0].Links)), stored+summary.StoredBytes
		f.wantTree(summary, files)
	}
	if longest != longestChain || stored > 5*64*page.Size {
		t.Errorf("the longest chain has %d links, and all backups take %d bytes", longest, stored)
	}
}

func TestAHostWithOnlyThePublicKeyStoresChangedPagesAndRevealsNothing(t *testing.T) {
	t.Parallel()
	keys := newKeyPair(t)
	f, files := newFixture(t, keys.public), smallTree().with("base/1/12", noise(4, 100*page.Size))
	f.take(files)
	for i, wantReads := range []int{0, 1, 1} {
		if i == 1 {
			pgtest.Must(t, os.RemoveAll(f.options.Cache.Dir))
		}
		files = files.withNewPage("base/1/12", i, uint64(10+i))
		summary := f.take(files)
		if summary.StoredBytes > 2*page.Size || f.controlReads != wantReads {
			t.Errorf("one page takes %d bytes, and pg_control was asked for %d times", summary.StoredBytes, f.controlReads)
		}
		openFixture(t, f.dir, keys.private).wantTree(summary, files)
		for phrase, other := range map[error]seal.Keys{seal.ErrNoIdentity: keys.public, seal.ErrWrongIdentity: newKeyPair(t).private} {
			if _, err := openFixture(t, f.dir, other).restore(summary.ID); !errors.Is(err, phrase) {
				t.Errorf("got %v, want %v", err, phrase)
			}
		}
	}
	f.wantLog("no private key")
	secret := files["postgresql.auto.conf"]
	hash := manifest.HashOf(secret)
	for _, name := range pgtest.Files(t, f.dir) {
		for _, telling := range []string{"hunter2", "auto.conf", string(hash[:8]), hex.EncodeToString(hash[:8]), "\x28\xB5\x2F\xFD"} {
			if bytes.Contains(pgtest.ReadFile(t, filepath.Join(f.dir, name)), []byte(telling)) {
				t.Errorf("%s holds %q", name, telling)
			}
		}
	}
}

func TestABackupToOtherKeysNeedsNoEarlierKey(t *testing.T) {
	t.Parallel()
	first, second, dir, files := newKeyPair(t), newKeyPair(t), t.TempDir(), tree{"a": noise(1, page.Size)}
	for _, keys := range []seal.Keys{{}, first.both, second.both} {
		f := openFixture(t, dir, keys)
		summary := f.take(files)
		if f.wantTree(summary, files); len(summary.Bundles) != 1 {
			t.Errorf("it uses the bundles %v", summary.Bundles)
		}
	}
}

func TestTheRunAfterAKilledOneBuildsOnIt(t *testing.T) {
	t.Parallel()
	keys := newKeyPair(t)
	for _, writer := range []seal.Keys{{}, keys.public} {
		f, files := newFixture(t, writer), tree{"a": noise(1, 50*page.Size), "b": noise(2, 50*page.Size)}
		for _, f.options.Full = range []bool{false, true} {
			_, err := f.store(files)
			pgtest.Must(t, err)
			files = files.withNewPage("a", 3, uint64(len(pgtest.Files(t, f.dir))))
			summary := f.take(files)
			if summary.StoredBytes > 2*page.Size || len(summary.Bundles) != 2 {
				t.Errorf("it stores %d bytes, and uses %v", summary.StoredBytes, summary.Bundles)
			}
			openFixture(t, f.dir, keys.private).wantTree(summary, files)
		}
	}
}

func TestAFaultAtEachWriteCostsNoBackup(t *testing.T) {
	plainAndEncrypted(t, func(t *testing.T, keys seal.Keys) {
		before := tree{"a": noise(1, 3*page.Size), "b": noise(2, 100)}
		after, failures := before.withNewPage("a", 1, 3).with("c", noise(4, 100)), 0
		for step, calls := int64(1), new(atomic.Int64); step <= calls.Load()+1; step++ {
			f := newFixture(t, keys)
			first := f.take(before)
			calls.Store(0)
			f.fs.Fault = func(faultfs.Op, string) error {
				if calls.Add(1) == step {
					return syscall.ENOSPC
				}
				return nil
			}
			second, err := f.tryTake(after)
			f.fs.Fault = nil
			if listed, _, _ := f.List(t.Context()); len(listed) == 2 {
				f.wantTree(listed[1].Summary, after)
			}
			if err != nil {
				if failures++; !errors.Is(err, syscall.ENOSPC) {
					t.Errorf("step %d: %v", step, err)
				}
				second = f.take(after)
			}
			f.wantTree(first, before)
			f.wantTree(second, after)
			for b := range second.Bundles.All() {
				if !f.fs.SurvivesPowerCut(filepath.Join(f.dir, bundle.Object(b))) {
					t.Errorf("step %d: %s is not durable", step, b)
				}
			}
		}
		if failures < 15 {
			t.Errorf("only %d faults made the backup fail", failures)
		}
	})
}

func TestDamageToAnyObjectGivesAnErrorOrTheRightBytes(t *testing.T) {
	plainAndEncrypted(t, func(t *testing.T, keys seal.Keys) {
		f, before := newFixture(t, keys), tree{"a": noise(1, 3*page.Size), "b": bytes.Repeat([]byte("text "), 100)}
		after := before.withNewPage("a", 1, 3)
		first, second := f.take(before), f.take(after)
		for _, name := range pgtest.Files(t, f.dir) {
			path, noticed := filepath.Join(f.dir, name), 0
			stored := pgtest.ReadFile(t, path)
			for at := 0; at < len(stored); at += 1 + len(stored)/25 {
				flipped := bytes.Clone(stored)
				flipped[at] ^= 1 << (at % 8)
				for _, damaged := range [][]byte{flipped, stored[:at]} {
					pgtest.WriteFile(t, path, damaged)
					if got, err := f.restore(second.ID); err == nil && !maps.EqualFunc(got, after, bytes.Equal) {
						t.Fatalf("damage to byte %d of %s gives wrong files", at, name)
					} else if err != nil {
						noticed++
					}
				}
			}
			if noticed == 0 && strings.Contains(name, second.ID.String()) {
				t.Errorf("no damage to %s was noticed", name)
			}
			if strings.Contains(name, second.ID.String()) {
				f.wantTree(first, before)
			}
			pgtest.WriteFile(t, path, stored)
		}
	})
}

func TestABackupDoesNotBuildOnWhatIsGone(t *testing.T) {
	plainAndEncrypted(t, func(t *testing.T, keys seal.Keys) {
		before := smallTree()
		after := before.withNewPage("base/1/10", 1, 3).withNewPage("base/1/11", 1, 3)
		original := newFixture(t, keys)
		original.take(before)
		for _, name := range pgtest.Files(t, original.dir) {
			for _, harm := range []func(string) error{os.Remove, func(path string) error { return os.Truncate(path, 30) }} {
				f := newFixture(t, keys)
				pgtest.Must(t, os.CopyFS(f.dir, os.DirFS(original.dir)))
				pgtest.Must(t, harm(filepath.Join(f.dir, name)))
				f.wantTree(f.take(after), after)
				if !strings.HasSuffix(name, summarySuffix) {
					f.wantLog("verify the archive")
				}
			}
		}
	})
}

func TestNothingIsPublishedOnceItsBaseHasGone(t *testing.T) {
	f, files := newFixture(t, seal.Keys{}), tree{"a": noise(1, 100)}
	first := f.take(files)
	second, err := f.store(files)
	pgtest.Must(t, err)
	pgtest.Must(t, os.Remove(filepath.Join(f.dir, bundle.Object(manifest.Bundle{Run: first.ID}))))
	if err := f.Publish(t.Context(), second, false); !errors.Is(err, bundle.ErrDamaged) {
		t.Errorf("got %v, want ErrDamaged", err)
	}
}

// No entry of a long list is lost.
func TestAHundredThousandFiles(t *testing.T) {
	if testing.Short() {
		t.Skip("takes some seconds")
	}
	t.Parallel()
	f, files := newFixture(t, seal.Keys{}), tree{}
	for i := range 100_000 {
		files[fmt.Sprint("base/1/", i)] = fmt.Append(nil, i%5000)
	}
	first := f.take(files)
	files["base/1/777"] = []byte("changed")
	second := f.take(files)
	if f.wantTree(second, files); second.Files != 100_000 || second.StoredBytes > first.StoredBytes/8 {
		t.Errorf("%d files take %d bytes, and one change %d", second.Files, first.StoredBytes, second.StoredBytes)
	}
}

func TestAFaultyCodecCostsOnlyBytes(t *testing.T) {
	for _, faulty := range []encoder{
		func(c *datafile.Coder, dst []byte, chunk datafile.Chunk, previous datafile.Previous) ([]byte, error) {
			chunk.Data = chunk.Data[1:]
			return c.Encode(dst, chunk, previous)
		},
		func(*datafile.Coder, []byte, datafile.Chunk, datafile.Previous) ([]byte, error) {
			panic("out of range")
		},
	} {
		f, files := newFixture(t, seal.Keys{}), tree{"a": noise(1, 3*page.Size)}
		f.take(files)
		f.encode, files = faulty, files.withNewPage("a", 1, 2)
		f.wantTree(f.take(files), files)
		f.wantLog("plain zstd")
	}
}
