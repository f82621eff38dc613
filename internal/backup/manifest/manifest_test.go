package manifest

import (
	"errors"
	"fmt"
	"hash/crc32"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func sampleFiles() []*File {
	ref := Ref{Bundle{0x6a0000001234, 7}, 100, 20}
	chunk := Chunk{HashOf([]byte("a")), []Link{{ref, 1}, {ref, 512}}, ref}
	return []*File{
		{Path: "/etc/postgresql.conf", Kind: MainConfig, Size: 1, Chunks: []Chunk{chunk}},
		{Path: "base", Kind: Folder},
		{Path: "base/1", Size: ChunkSize + 1, Chunks: []Chunk{chunk, chunk}},
		{Path: "base/\xff", Size: 1 << 30, Map: Part{ref, chunk.Hash}},
	}
}

func sampleRoot() *Root {
	return &Root{"label", "control", "/data", true, []Tablespace{{16384, "/space"}}, sampleFiles()[3].Map}
}

func sampleSummary() *Summary {
	root := sampleFiles()[3].Map
	return &Summary{
		Version: Version, Facts: Facts{ID: root.Run, SystemID: 1 << 63, SegmentSize: 1 << 24, StartTimeline: 1, EndTimeline: 2, Start: 40, End: 1 << 33},
		Root: root, Bundles: SetOf(slices.Values([]Bundle{{root.Run, 3}, {root.Run, 0}, {root.Run, 1}, {root.Run + 1, 1}})),
	}
}

func TestEverythingRoundTrips(t *testing.T) {
	files, filesErr := DecodeFiles(nil, EncodeFiles(sampleFiles()))
	root, rootErr := DecodeRoot(sampleRoot().Encode())
	stored, _ := sampleSummary().Encode()
	summary, summaryErr := DecodeSummary(stored)
	pgtest.Must(t, errors.Join(filesErr, rootErr, summaryErr))
	if !reflect.DeepEqual(files, sampleFiles()) || !reflect.DeepEqual(root, sampleRoot()) || !reflect.DeepEqual(summary, sampleSummary()) {
		t.Errorf("decoded %+v, %+v and %+v", files, root, summary)
	}
	if spans := summary.Bundles[summary.ID]; fmt.Sprint(spans) != "[[0 1] [3 3]]" || len(slices.Collect(summary.Bundles.All())) != 4 {
		t.Errorf("the bundles are %v", summary.Bundles)
	}
}

func TestNoNameLeadsOutside(t *testing.T) {
	for _, f := range []File{
		{Path: "../x"}, {Path: "a/../../x"}, {Path: "a/.."}, {Path: "/etc/passwd"}, {Path: ""}, {Path: "."}, {Path: "a//b"}, {Path: "a/"}, {Path: "a\x00"},
		{Path: "/../x", Kind: IncludedConfig}, {Path: "relative", Kind: MainConfig}, {Path: "/", Kind: IncludedConfig}, {Path: "a", Kind: 9},
	} {
		if _, err := DecodeFiles(nil, EncodeFiles([]*File{&f})); err == nil {
			t.Errorf("%+v is accepted", f)
		}
	}
	if _, err := DecodeFiles(nil, EncodeFiles([]*File{{Path: "a", Kind: Folder}, {Path: "a"}})); err == nil {
		t.Error("a name is accepted twice")
	}
}

func TestALaterVersionIsRefusedByName(t *testing.T) {
	s := sampleSummary()
	s.Version++
	stored, _ := s.Encode()
	if _, err := DecodeSummary(stored); !errors.Is(err, ErrNewer) {
		t.Errorf("got %v, want ErrNewer", err)
	}
}

func TestIDsRiseEvenIfTheClockFalls(t *testing.T) {
	now := time.Date(2026, 3, 1, 2, 0, 0, 0, time.UTC)
	first := NewID(now, 0)
	second := NewID(now.Add(-time.Hour), first)
	if parsed, err := ParseID(second.String()); err != nil || parsed != second || second.String() <= first.String() || first.String()[:17] != "20260301T020000Z-" {
		t.Errorf("%s is followed by %s, which reads as %s, %v", first, second, parsed, err)
	}
}

// What decodes must encode to something that decodes to the same.
func FuzzDecode(f *testing.F) {
	summary, _ := sampleSummary().Encode()
	chunks := sampleFiles()[2].Chunks
	for _, seed := range [][]byte{EncodeFiles(sampleFiles()), sampleRoot().Encode(), summary, EncodeMap(chunks), Progress{"a", 1, chunks[0]}.Append(nil)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		if files, err := DecodeFiles(nil, encoded); err == nil {
			if again, err := DecodeFiles(nil, EncodeFiles(files)); err != nil || !reflect.DeepEqual(files, again) {
				t.Errorf("the files change: %v", err)
			}
		}
		if root, err := DecodeRoot(encoded); err == nil {
			if again, err := DecodeRoot(root.Encode()); err != nil || !reflect.DeepEqual(root, again) {
				t.Errorf("the root changes: %v", err)
			}
		}
		if chunks, err := DecodeMap(encoded, sampleFiles()[2]); err == nil && len(chunks) != 2 {
			t.Errorf("a file of two chunks gets %d", len(chunks))
		}
		if parts, err := DecodeTable(encoded); err == nil {
			if again, err := DecodeTable(EncodeTable(parts)); err != nil || !slices.Equal(parts, again) {
				t.Errorf("the table changes: %v", err)
			}
		}
		list, _ := DecodeProgress(encoded)
		if len(list) > len(encoded) {
			t.Errorf("%d bytes give %d chunks", len(encoded), len(list))
		}
		checked := fmt.Appendf(nil, `{"backup":%s,"crc32":%d}`, encoded, crc32.ChecksumIEEE(encoded))
		if s, err := DecodeSummary(checked); err == nil && s.End <= s.Start {
			t.Errorf("a backup ends before it starts: %+v", s)
		}
	})
}
