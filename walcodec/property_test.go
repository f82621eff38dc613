package walcodec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/compress/frame"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/sys/workers"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// rig codes single frames with no container, so that damage gets past the
// checksums. It reuses its memory, as a Writer and a Reader do.
type rig struct {
	encoder       *frameEncoder
	encoderWorker *column.Encoder
	encoders      *workers.Pool[column.Encoder]
	decoder       frameDecoder
	decoderWorker column.Decoder
	decoders      *workers.Pool[column.Decoder]
}

// newRigs returns one for each level and each kind for WAL.
func newRigs() (rigs []*rig) {
	for i := range 2 * len(levels) {
		opts := []Option{WithLevel(levels[i/2]), firstKinds}
		s, _ := newOptions(opts[:1+i%2]).writerSettings() // they are valid
		rigs = append(rigs, &rig{
			encoder: newFrameEncoder(s), encoderWorker: s.newWorker(), encoders: workers.New(1, s.newWorker),
			decoders: workers.New(1, func() *column.Decoder { return nil }),
		})
	}
	return rigs
}

func (r *rig) roundTrip(t testing.TB, original []byte) frame.Frame {
	t.Helper()
	e := r.encoder
	for e.Size = 0; e.Size < len(original); {
		e.Size += copy(e.room(len(original)), original[e.Size:])
	}
	pgtest.Must(t, e.encode(r.encoders, r.encoderWorker))
	pgtest.Must(t, r.decode(e.Frame))
	if !bytes.Equal(r.decoder.original, original) {
		t.Fatal("other bytes came back")
	}
	f := e.Frame
	f.Payload = slices.Clone(f.Payload)
	return f
}

func (r *rig) decode(f frame.Frame) error {
	r.decoder.Frame = f
	return r.decoder.decode(r.decoders, &r.decoderWorker)
}

// survive demands that a damaged frame is either refused in good order, or restored.
func (r *rig) survive(t testing.TB, f frame.Frame) {
	t.Helper()
	if err := r.decode(f); err != nil && (!errors.Is(err, ErrCorrupt) || errors.Is(err, workers.ErrPanic)) {
		t.Fatal(err)
	}
}

// reseal gives the records of damaged WAL right CRCs again, so that the damage reaches the model.
func reseal(wal []byte) {
	stream, pages := xlog.Unpage(wal, nil)
	if len(pages) == 0 {
		return
	}
	for at := pages[0].At + xlog.Align(int(le.Uint32(pages[0].Header[16:]))); at+xlog.RecordHeaderSize <= len(stream); {
		size := int(le.Uint32(stream[at:]))
		if size < xlog.RecordHeaderSize || at+size > len(stream) {
			break
		}
		record := stream[at : at+size]
		le.PutUint32(record[20:], crc32.Update(crc32.Checksum(record[xlog.RecordHeaderSize:], castagnoli), castagnoli, record[:20]))
		at += xlog.Align(size)
	}
	xlog.Repage(wal, len(stream), pages)
}

// pieces returns seeded pieces of the fixtures, of up to size bytes, that start anywhere.
func pieces(t testing.TB, random *rand.Rand, count, size int) (all [][]byte) {
	sources := fixtures(t)
	if testing.Short() {
		count /= 10
	}
	for range count {
		wal := bytes.TrimRight(sources[random.IntN(len(sources))].wal, "\x00")
		start := random.IntN(len(wal))
		all = append(all, slices.Clone(wal[start:min(len(wal), start+1+random.IntN(size))]))
	}
	return all
}

func damage(random *rand.Rand, b []byte, times int) {
	for range times {
		switch at := random.IntN(len(b)); random.IntN(4) {
		case 0:
			b[at] ^= 1 << random.IntN(8)
		case 1:
			b[at] += byte(random.IntN(3) - 1)
		case 2:
			b[at] = []byte{0, 1, 0x7F, 0xFF}[random.IntN(4)]
		default:
			copy(b[at:min(len(b), at+1+random.IntN(16))], b[random.IntN(len(b)):])
		}
	}
}

func TestDamagedWALRoundTrips(t *testing.T) {
	random, rigs := rand.New(rand.NewPCG(1, 1)), newRigs()
	for i, wal := range pieces(t, random, 600, 150_000) {
		if damage(random, wal, random.IntN(1+len(wal)>>(6+i%7))); i%5 > 0 {
			reseal(wal)
		}
		rigs[i%len(rigs)].roundTrip(t, wal)
	}
}

func TestDamagedFramesAreRefused(t *testing.T) {
	random, rigs := rand.New(rand.NewPCG(2, 2)), newRigs()
	for i, wal := range pieces(t, random, 150, 60_000) {
		r := rigs[i%len(rigs)]
		f := r.roundTrip(t, wal)
		for sound, tries := f.Payload, 40; tries > 0 && len(sound) > 0; tries-- {
			f.Payload = slices.Clone(sound)
			damage(random, f.Payload, 1+random.IntN(3))
			r.survive(t, f)
		}
	}
}

func TestParsingResumesAfterDamage(t *testing.T) {
	for _, f := range fixtures(t) {
		whole := inspect(t, f.stored).Records
		for name, wal := range map[string][]byte{
			"a late start":     f.wal[12345:],
			"inserted bytes":   slices.Concat(f.wal[:100_000], []byte("three"), f.wal[100_000:]),
			"a zeroed page":    slices.Concat(f.wal[:5*xlog.PageSize], make([]byte, xlog.PageSize), f.wal[6*xlog.PageSize:]),
			"a future version": withPages(f.wal, func(page []byte) { le.PutUint16(page, 0xD1FF) }),
		} {
			// Images have other flags before version 15, so a newer magic makes those records invalid.
			if found := inspect(t, roundTrip(t, wal, WithLevel(Fast))).Records; found < whole*9/10 && name != "a future version" || found < whole/2 {
				t.Errorf("%s with %s: %d of %d records were found", f.name, name, found, whole)
			}
		}
	}
}

func withPages(wal []byte, change func(page []byte)) []byte {
	wal = slices.Clone(wal)
	for page := range slices.Chunk(wal, xlog.PageSize) {
		change(page)
	}
	return wal
}

// withPageSize lays the same records out on pages of another size.
func withPageSize(wal []byte, size int) (paged []byte) {
	stream, pages := xlog.Unpage(slices.Clone(wal), nil)
	header := pages[1].Header[:xlog.ShortHeaderSize]
	for content := range slices.Chunk(stream, size-len(header)) {
		le.PutUint64(header[8:], uint64(len(paged)))
		paged = append(append(paged, header...), content...)
	}
	return paged
}

func TestForeignInputCostsAboutWhatZstdDoes(t *testing.T) {
	wal, noise := fixtures(t)[0].wal, make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // never fails
	text := bytes.Repeat(pgtest.ReadFile(t, "testdata/varied.sql"), 300)
	damage(rand.New(rand.NewPCG(3, 3)), text, 20_000)
	var counting []byte
	for i := range 400_000 {
		counting = fmt.Appendln(counting, i)
	}
	for name, input := range map[string][]byte{
		"counting":          counting,
		"noise":             noise,
		"text":              text,
		"text after a page": slices.Concat(wal[:xlog.PageSize], text),
		"an old version":    withPages(wal, func(page []byte) { le.PutUint16(page, 0xD097) }),
		"4 KiB pages":       withPageSize(wal, 4<<10),
		"32 KiB pages":      withPageSize(wal, 32<<10),
	} {
		for _, level := range levels {
			if ours, zstds := len(roundTrip(t, input, WithLevel(level))), len(zstdOf(input)); ours > zstds+zstds/20 {
				t.Errorf("%s at %v: %d bytes, and zstd has %d", name, level, ours, zstds)
			}
		}
	}
}

// TestMoreRelationsThanAFrameDescribes gives each record of real WAL a relation of its own.
func TestMoreRelationsThanAFrameDescribes(t *testing.T) {
	var wal []byte
	for all := fixtures(t); len(wal) < levelSettings[Default].frameSize; {
		wal = append(wal, all[0].wal...)
	}
	stream, pages := xlog.Unpage(wal, nil)
	var s xlog.Scanner
	records := int64(0)
	for s.Reset(stream, pages); s.Scan(); records++ {
		for i := range s.Record.Blocks {
			s.Record.Blocks[i].Relation[2] = uint32(records)
		}
		s.Record.Seal(stream[s.Start:s.End])
	}
	xlog.Repage(wal, len(stream), pages)
	if found := inspect(t, roundTrip(t, wal, firstKinds)).Records; found < 10_000 || found > records*9/10 {
		t.Errorf("%d of %d records were taken apart", found, records)
	}
	if found := inspect(t, roundTrip(t, wal)).Records; found < records-10 {
		t.Errorf("with shared relations, %d of %d records were taken apart", found, records)
	}
}

// fuzzSeeds are small, since fuzzing slows down with the size of its inputs.
func fuzzSeeds(f *testing.F) (seeds [][]byte) {
	random := rand.New(rand.NewPCG(4, 4))
	for _, source := range fixtures(f) {
		pages := len(bytes.TrimRight(source.wal, "\x00")) / xlog.PageSize
		for range 12 {
			seeds = append(seeds, source.wal[random.IntN(pages)*xlog.PageSize:][:500+random.IntN(2*xlog.PageSize)])
		}
	}
	return seeds
}

func FuzzRoundTrip(f *testing.F) {
	for i, seed := range fuzzSeeds(f) {
		f.Add(seed, uint8(i))
	}
	rigs := newRigs()
	f.Fuzz(func(t *testing.T, wal []byte, level uint8) {
		wal = slices.Clone(wal)
		reseal(wal)
		rigs[int(level)%len(rigs)].roundTrip(t, wal)
	})
}

func FuzzDecoder(f *testing.F) {
	rigs := newRigs()
	for i, seed := range fuzzSeeds(f) {
		coded := rigs[i%len(rigs)].roundTrip(f, seed)
		f.Add(coded.Payload, uint16(coded.Size-coded.ZeroTail), coded.Kind == frame.WAL2)
	}
	f.Fuzz(func(t *testing.T, payload []byte, size uint16, extended bool) {
		kind := frame.WAL
		if extended {
			kind = frame.WAL2
		}
		rigs[0].survive(t, frame.Frame{Kind: kind, Size: int(size), Payload: slices.Clone(payload)})
	})
}

func FuzzReader(f *testing.F) {
	f.Add(compress(f, nil))
	f.Add(compress(f, []byte("no WAL")))
	f.Add(compress(f, fixtures(f)[0].wal[:1000]))
	f.Fuzz(func(t *testing.T, stored []byte) {
		if _, err := decompress(stored); errors.Is(err, workers.ErrPanic) {
			t.Fatal(err)
		}
	})
}
