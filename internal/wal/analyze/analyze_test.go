package analyze

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"filippo.io/age"
	"github.com/klauspost/compress/s2"

	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/archive/stream"
	"github.com/pgcinch/pgcinch/internal/compress/general"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/storage/location"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
	"github.com/pgcinch/pgcinch/internal/testutil/s3test"
)

const (
	segmentSize = 1 << 20
	magic18     = 0xD118
)

func mustRun(t *testing.T, config Config, paths ...string) *Report {
	t.Helper()
	r, err := Run(t.Context(), paths, config)
	pgtest.Must(t, err)
	return r
}

func nameAt(n int) string { return walfile.SegmentAt(1, walfile.LSN(n)*segmentSize, segmentSize).Text }

// writtenPages returns the first pages of segment n, each with a page image and, n
// minutes into the year 2000, a commit. The rest of the file is left to the caller.
func writtenPages(n, pages int) []byte {
	random := rand.New(rand.NewPCG(uint64(n), 0))
	w := xlog.Writer{Magic: magic18, LSN: uint64(n * segmentSize)}
	w.Log = pgtest.FakeSegment{SystemID: 7, LSN: w.LSN, Size: segmentSize}.Bytes()[:xlog.LongHeaderSize]
	for range pages {
		var image []byte
		for len(image) < 7000 {
			image = fmt.Append(image, "row ", random.IntN(1000), " of the table")
		}
		w.Append(xlog.ImageRecord(xlog.Block{Flags: xlog.BlockHasImage, ImageFlags: 1, Relation: xlog.Relation{1, 2, 3}, Image: image[:7000]}))
		commit := &xlog.Record{Rmgr: 1, Extras: xlog.HasLongMain, Main: binary.LittleEndian.AppendUint64(nil, uint64(n)*60e6)}
		for (len(w.Log)+commit.HeadersSize()+len(commit.Main))%xlog.PageSize != 0 { // noise fills the page
			commit.Main = append(commit.Main, byte(random.Uint32()))
		}
		w.Append(commit)
	}
	return w.Log
}

func segmentOf(n, pages int) []byte {
	return append(writtenPages(n, pages), make([]byte, segmentSize-pages*xlog.PageSize)...)
}

func folderOf(t *testing.T, files map[string][]byte) string {
	dir := t.TempDir()
	for name, content := range files {
		pgtest.Must(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	return dir
}

func wantRead(t *testing.T, r *Report, pages, ignored int, warnings ...string) {
	t.Helper()
	if r.Total.Records != 2*int64(pages) || r.Total.ImageBytes != 7000*int64(pages) || r.Input.SegmentsIgnored != ignored {
		t.Errorf("got %+v and %+v, want %d pages and %d files ignored", r.Total, r.Input, pages, ignored)
	}
	for _, phrase := range warnings {
		if !strings.Contains(strings.Join(r.Warnings, "\n"), phrase) {
			t.Errorf("no warning says %q", phrase)
		}
	}
	if len(r.Warnings) != len(warnings) {
		t.Errorf("the warnings are %q", r.Warnings)
	}
}

func TestRecycledAndUnwrittenSpaceIsIgnored(t *testing.T) {
	open := segmentOf(1, 20)
	copy(open, writtenPages(6, 3))
	dir := folderOf(t, map[string][]byte{
		nameAt(5): segmentOf(5, 10), nameAt(6): open, nameAt(7): segmentOf(2, 20), nameAt(8): make([]byte, segmentSize),
		nameAt(5) + ".00000028.backup": []byte("START"), "00000002.history": []byte("1"), "xlogtemp.1": segmentOf(9, 1),
	})
	wantRead(t, mustRun(t, Config{}, dir), 13, 2)
	all, _ := filepath.Glob(dir + "/0*")
	wantRead(t, mustRun(t, Config{}, append(all, dir)...), 13, 6)
}

func TestEveryStoredFormIsRead(t *testing.T) {
	identity, err := age.GenerateX25519Identity()
	pgtest.Must(t, err)
	var cinch, sealed bytes.Buffer
	pgtest.Must(t, stream.Compress(&cinch, bytes.NewReader(segmentOf(1, 2))))
	w, err := age.Encrypt(&sealed, identity.Recipient())
	pgtest.Must(t, err)
	pgtest.Must(t, stream.Compress(w, bytes.NewReader(segmentOf(2, 2))))
	pgtest.Must(t, w.Close())
	files := map[string][]byte{nameAt(1) + ".cinch": cinch.Bytes(), nameAt(2) + ".cinch.age": sealed.Bytes(), "renamed": segmentOf(9, 2)}
	for n, suffix := range map[int]string{3: ".zst", 4: "-0123abcd.lz4", 5: ".gz.partial", 10: ""} {
		var stored bytes.Buffer
		format := []general.FileFormat{general.FileZstd, general.FileLZ4, general.FileGzip}[n%3]
		pgtest.Must(t, stream.CompressAs(format, &stored, bytes.NewReader(segmentOf(n, 2))))
		files[strings.ToLower(nameAt(n))+suffix] = stored.Bytes()
	}
	files["key"] = []byte(identity.String())
	dir := folderOf(t, files)

	if _, err := Run(t.Context(), []string{dir}, Config{}); !errors.Is(err, seal.ErrNoIdentity) {
		t.Errorf("with no key, the error is %v", err)
	}
	keys, err := seal.Load(nil, nil, []string{dir + "/key"})
	pgtest.Must(t, err)
	wantRead(t, mustRun(t, Config{Keys: keys}, "file://"+dir, dir+"/renamed"), 14, 0)
}

func TestS3IsRead(t *testing.T) {
	s3test.Start(t)
	const url = "s3://" + s3test.Bucket + "/wal"
	bucket, err := location.Open(t.Context(), url, location.Options{})
	pgtest.Must(t, err)
	for n := 1; n <= 2; n++ {
		pgtest.Must(t, storage.Put(t.Context(), bucket, nameAt(n), string(segmentOf(n, 3))))
	}
	wantRead(t, mustRun(t, Config{}, url), 6, 0)
}

func TestDamageAndChangeAreWarnedOf(t *testing.T) {
	flipped, cut := segmentOf(1, 5), bytes.Buffer{}
	flipped[xlog.PageSize+500] ^= 1
	pgtest.Must(t, stream.Compress(&cut, bytes.NewReader(segmentOf(2, 5))))
	dir := folderOf(t, map[string][]byte{
		nameAt(1): flipped, nameAt(2) + ".cinch": cut.Bytes()[:cut.Len()/2], nameAt(3): []byte(strings.Repeat("text\n", 100)),
		nameAt(4): segmentOf(4, 5), nameAt(5): segmentOf(5, 5), nameAt(6): writtenPages(6, 3)[:2*xlog.PageSize+1000],
	})
	r := mustRun(t, Config{Progress: func(done, _ int64) {
		if done == 1 {
			pgtest.Must(t, os.Remove(filepath.Join(dir, nameAt(4))))
			pgtest.Must(t, os.WriteFile(filepath.Join(dir, nameAt(5)), segmentOf(50, 5), 0o600))
		}
	}}, dir)
	wantRead(t, r, 4+2, 4, nameAt(1)+" has pages or records that are damaged", nameAt(2)+".cinch is left out",
		nameAt(3)+" is left out: it is not a WAL segment", nameAt(4)+" went away")
}

func TestInputWithoutWALIsAnError(t *testing.T) {
	dir := folderOf(t, map[string][]byte{"empty": nil, "zeros": make([]byte, segmentSize)})
	for path, phrase := range map[string]string{
		dir: "no file that is named as a segment", dir + "/empty": "too short", dir + "/zeros": "found no WAL",
		dir + "/absent": "no such file", "/dev/null": "neither a file nor a folder", "ftp://host": "not supported",
	} {
		if _, err := Run(t.Context(), []string{path}, Config{}); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("%s gave the error %v", path, err)
		}
	}
}

func wantNear(t *testing.T, what string, got, want int64, tolerance float64) {
	t.Helper()
	if math.Abs(float64(got)/float64(want)-1) > tolerance {
		t.Errorf("%s is %d, want about %d", what, got, want)
	}
}

func TestSampleIsScaledUp(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs every codec 28 times")
	}
	const segments, pages = 24, 4
	files := map[string][]byte{}
	for n := 1; n <= segments; n++ {
		files[nameAt(n)] = writtenPages(n, pages)
	}
	dir := folderOf(t, files)
	all, sample := mustRun(t, Config{Price: 2}, dir), mustRun(t, Config{SampleBytes: 8 * segmentSize, Price: 2}, dir)
	if all.Input.SegmentsRead != segments || sample.Input.SegmentsRead != 8 || sample.Input.TriedBytes != fewestSampled*pages*xlog.PageSize {
		t.Errorf("got %+v and %+v", all.Input, sample.Input)
	}
	for _, r := range []*Report{all, sample} {
		wantRead(t, r, segments*pages, 0)
		ours := r.form(defaultForm)
		wantNear(t, "the archive", ours.Bytes, all.form(defaultForm).Bytes, 0.02)
		wantNear(t, "lz4's WAL", r.WALCompression[xlog.LZ4].Bytes, all.WALCompression[xlog.LZ4].Bytes, 0.02)
		wantNear(t, "the types' sum", r.Total.ImageBytesAfter+r.Total.RecordBytesAfter, ours.Bytes, 0.001)
		wantNear(t, "the relations' sum", r.Relations[0].BytesAfter+r.Relations[1].BytesAfter, ours.Bytes, 0.001)
		wantNear(t, "a month", ours.BytesPerMonth, ours.Bytes/segments*60*24*30, 0.12) // a segment a minute
		wantNear(t, "its price", int64(ours.PricePerMonth*1e9), 2*ours.BytesPerMonth, 0.001)
		if r.Relations[0].Name != "1/2/3" || r.Relations[0].Bytes+r.Relations[1].Bytes != r.Total.CombinedBytes {
			t.Errorf("the relations are %+v", r.Relations)
		}
		// Only the images, of 7,000 bytes, shrink.
		for _, w := range r.WholeRecord {
			last := len(w.Bounds) - 1
			if *w.PaysFrom != 4096 || w.Bounds[0].Bytes != w.Bounds[last-1].Bytes || w.Bounds[last].Bytes != r.Input.WALBytes {
				t.Errorf("got %+v", w)
			}
		}
		wantNear(t, "whole records", r.WholeRecord[0].Bounds[0].Bytes, r.WALCompression[xlog.LZ4].Bytes, 0.02)
	}
}

// Items that come late must count as much as early ones, of which more are tried.
func TestTrialWeighsItsSample(t *testing.T) {
	const items, size = 20_000, 400
	random, tried := rand.New(rand.NewPCG(1, 2)), 0
	sampled, exact := newTrial(1000, newLZ4()), newTrial(items, newLZ4())
	for i := range items {
		item := make([]byte, size)
		for at := range size * i / items {
			item[at] = byte(random.Uint32())
		}
		exact.offer(size, 0, func(dst []byte) []byte { return append(dst, item...) })
		sampled.offer(size, 0, func(dst []byte) []byte {
			tried++
			return append(dst, item...)
		})
	}
	wantNear(t, "the estimate", whole(sampled.result(0).bytes), whole(exact.result(0).bytes), 0.03)
	wantNear(t, "the number tried", int64(tried), whole(1000*(1+math.Log(items/1000))), 0.1)
}

func TestAdvice(t *testing.T) {
	for phrase, c := range map[string]struct {
		major           int
		pglz, lz4, zstd int64
	}{
		"Keep wal_compression = lz4: the server writes 40% less": {18, 55, 60, 58},
		"zstd would make that 60%":                               {18, 55, 60, 40},
		"Set wal_compression = on: the server writes 45% less":   {13, 55, 60, 40},
		"Set wal_compression = zstd":                             {18, 99, 98, 80},
		"only 3.0%":                                              {18, 99, 98, 97},
	} {
		r := &Report{Input: Input{Major: c.major, WrittenWith: []string{"lz4"}}, WALCompression: []Setting{
			{"off", Cost{Bytes: 100}}, {"pglz", Cost{Bytes: c.pglz}}, {"lz4", Cost{Bytes: c.lz4}}, {"zstd", Cost{Bytes: c.zstd}},
		}}
		if got := adviseSetting(r); !strings.Contains(got, phrase) {
			t.Errorf("%+v: %s", c, got)
		}
	}
}

func TestSpreadPicksEachOnce(t *testing.T) {
	for total := 1; total < 40; total++ {
		for n := 1; n <= total; n++ {
			if picks := slices.Compact(spread(n, total)); len(picks) != n || !slices.IsSorted(picks) || picks[n-1] >= total {
				t.Fatalf("%d of %d: %v", n, total, picks)
			}
		}
	}
}

func TestBarmansTreeIsReadInPlace(t *testing.T) {
	var gzipped, snappy bytes.Buffer
	pgtest.Must(t, stream.CompressAs(general.FileGzip, &gzipped, bytes.NewReader(segmentOf(1, 2))))
	w := s2.NewWriter(&snappy, s2.WriterSnappyCompat())
	pgtest.Must(t, errors.Join(w.EncodeBuffer(segmentOf(2, 2)), w.Close()))
	home := t.TempDir()
	write := func(path string, content []byte) {
		pgtest.Must(t, os.MkdirAll(filepath.Dir(home+path), 0o700))
		pgtest.Must(t, os.WriteFile(home+path, content, 0o600))
	}
	write("/main/wals/0000000100000000/"+nameAt(1), gzipped.Bytes())
	write("/main/wals/0000000100000000/"+nameAt(2), snappy.Bytes())
	write("/main/wals/xlog.db", []byte(nameAt(1)))
	wantRead(t, mustRun(t, Config{}, home+"/main/wals"), 4, 0)
	wantRead(t, mustRun(t, Config{}, "file://"+home), 4, 0, "/main/wals was read")

	write("/main/streaming/"+nameAt(3)+".partial", segmentOf(3, 1))
	if _, err := Run(t.Context(), []string{home}, Config{}); err == nil || !strings.Contains(err.Error(), "name "+home+"/main/streaming or "+home+"/main/wals") {
		t.Errorf("with two folders of WAL, the error is %v", err)
	}
}

func TestSegmentLargerThanAPieceIsReadWhole(t *testing.T) {
	const size = 2 * pieceSize
	w := xlog.Writer{Magic: magic18, LSN: size, Log: pgtest.FakeSegment{LSN: size, Size: size}.Bytes()[:xlog.LongHeaderSize]}
	records := int64(0)
	for ; len(w.Log) < pieceSize+segmentSize; records++ {
		w.Append(&xlog.Record{Extras: xlog.HasLongMain, Main: make([]byte, 500_000)})
	}
	r := mustRun(t, Config{}, folderOf(t, map[string][]byte{"cut": w.Log})+"/cut")
	if r.Total.Records != records || r.Input.WALBytes != int64(len(w.Log)) || len(r.Warnings) > 0 {
		t.Errorf("got %+v, %+v and %q, want %d records in %d bytes", r.Total, r.Input, r.Warnings, records, len(w.Log))
	}
}
