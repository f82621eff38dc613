package packfile

import (
	"bytes"
	"encoding/hex"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/compress/pack"
	"github.com/pgcinch/pgcinch/internal/storage/dir"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
	"github.com/pgcinch/pgcinch/internal/wal/index"
)

const object = "pgcinch.packs/000000010000000/000000010000000000000001-000000010000000000000002-1M-1-2.pack"

// sample is a pack whose two segments hold their own names.
type sample struct {
	Stored
	coded   []byte
	digests []Digest
}

func newSample(t testing.TB) (s sample) {
	store, err := dir.Open(t.TempDir(), durable.NewDisk(durable.OS{}))
	pgtest.Must(t, err)
	s.Archive = archive.New(store, archive.Config{})
	s.Pack, _ = index.ParsePack(object)
	var coded bytes.Buffer
	w := pack.NewWriter(&coded)
	defer w.Discard()
	for e := range s.Pack.Entries() {
		digest, err := DigestOf(strings.NewReader(e.Name.Text))
		pgtest.Must(t, errors.Join(err, w.Add(e.Name.Text, strings.NewReader(e.Name.Text))))
		s.digests = append(s.digests, digest)
	}
	pgtest.Must(t, w.Close())
	s.coded = coded.Bytes()
	return s
}

func wrap(t testing.TB, body []byte, digests []Digest) []byte {
	var stored bytes.Buffer
	_, err := Write(&stored, seal.Keys{}, io.NewSectionReader(bytes.NewReader(body), 0, int64(len(body))), digests)
	pgtest.Must(t, err)
	return stored.Bytes()
}

func (s sample) check(stored []byte) error {
	s.Size, s.Content = int64(len(stored)), bytes.NewReader(stored)
	_, err := s.Check(nil, io.Discard)
	return err
}

// Archives outlive releases, so this content must never change.
func TestTheTrailerIsFrozen(t *testing.T) {
	const want = "626f6479" + "2cce020b375480691eff93eeb0b36261" + "24f61c0dc57c1b898280569366fdf9cd" + "31724ab4313d2d0f" + "c22b8c1a9f6eed39"
	if got := hex.EncodeToString(wrap(t, []byte("body"), newSample(t).digests)); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestEveryChangeIsNoticed(t *testing.T) {
	s := newSample(t)
	stored := wrap(t, s.coded, s.digests)
	pgtest.Must(t, s.check(stored))
	spoilt := [][]byte{append(bytes.Clone(stored), 0), wrap(t, s.coded, []Digest{s.digests[1], s.digests[0]})}
	for i := 0; i < len(stored); i += 3 {
		changed := bytes.Clone(stored)
		changed[i]++
		spoilt = append(spoilt, changed, stored[:i])
	}
	for i, stored := range spoilt {
		if err := s.check(stored); !errors.Is(err, archive.ErrUnusable) {
			t.Errorf("case %d: got %v, want ErrUnusable", i, err)
		}
	}
}

func TestAFailingStoreIsNoDamage(t *testing.T) {
	s := newSample(t)
	stored := wrap(t, s.coded, s.digests)
	for i := 0; i < len(stored); i += 7 {
		s.Size, s.Content = int64(len(stored)), io.MultiReader(bytes.NewReader(stored[:i]), iotest.ErrReader(io.ErrClosedPipe))
		if _, err := s.Check(nil, io.Discard); !errors.Is(err, io.ErrClosedPipe) || errors.Is(err, archive.ErrUnusable) {
			t.Errorf("after %d bytes: got %v", i, err)
		}
	}
}

func FuzzCheck(f *testing.F) {
	s := newSample(f)
	f.Add(wrap(f, s.coded, s.digests))
	f.Fuzz(func(t *testing.T, stored []byte) {
		if err := s.check(stored); err != nil && !errors.Is(err, archive.ErrUnusable) {
			t.Errorf("got %v, want ErrUnusable", err)
		}
	})
}
