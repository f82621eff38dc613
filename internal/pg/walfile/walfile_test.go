package walfile

import (
	"math"
	"slices"
	"strings"
	"testing"
)

func TestNamesWrapWithTheSegmentSize(t *testing.T) {
	for mib, last := range map[int64]string{1: "00000FFF", 16: "000000FF", 64: "0000003F", 1024: "00000003"} {
		name, err := Parse("0000000A00000007" + last)
		if start := name.Start(mib << 20); err != nil || start != LSN(8<<32-mib<<20) || SegmentAt(10, start+1, mib<<20) != name {
			t.Errorf("%s starts at %s, %v", name.Text, start, err)
		}
		if next := name.Next(mib << 20); next.Text != "0000000A0000000800000000" || next.Place <= name.Place {
			t.Errorf("after %s comes %+v", name.Text, next)
		}
	}
}

func TestParseAnyCase(t *testing.T) {
	const segment = "0000000100000000000000AB"
	for text, want := range map[string]string{
		"0000000100000000000000ab": segment, segment + ".PARTIAL": segment + ".partial", "0000000a.History": "0000000A.history",
		segment + ".0000002a.backup": segment + ".0000002A.backup", segment + ".partial.received": segment + ".partial.received",
		"": "", segment + "0": "", "+000000100000000000000AB": "", "0000000g.history": "", "0000000A\x0ehistory": "",
	} {
		if got, ok := ParseAnyCase(text); got.Text != want || ok != (want != "") {
			t.Errorf("%q: got %q, want %q", text, got.Text, want)
		}
	}
}

func TestCutTakesTheLongestName(t *testing.T) {
	const segment = "0000000100000000000000AB"
	for _, want := range [][2]string{
		{segment, ""}, {segment, ".gz.partial"}, {segment + ".partial", ".zst"}, {segment + ".partial.received", ".br"},
		{segment + ".00000028.backup", "-1"}, {"0000000A.history", ".cinch"}, {"", "archive_status"}, {"", ""},
	} {
		name, rest, ok := Cut(strings.ToLower(want[0]) + want[1])
		if name.Text != want[0] || rest != want[1] || ok != (want[0] != "") {
			t.Errorf("%q: got %q and %q", want, name.Text, rest)
		}
	}
}

func TestParseLSN(t *testing.T) {
	if lsn, err := ParseLSN("16/b374D848"); lsn != 0x16B374D848 || lsn.String() != "16/B374D848" {
		t.Errorf("got %s, %v", lsn, err)
	}
	for _, text := range []string{"", "16", "16/", "1/100000000", "-1/0", "1/2/3"} {
		if lsn, err := ParseLSN(text); err == nil {
			t.Errorf("%q is taken for %s", text, lsn)
		}
	}
}

func TestAPromotionTakesOverItsSegment(t *testing.T) {
	const size = 1 << 20
	ancestry, err := ParseHistory(5, "1 0/380000\n2 0/390000\n4 0/600000")
	if err != nil {
		t.Fatal(err)
	}
	at := func(timeline uint32, number LSN) Name { return SegmentAt(timeline, number*size, size) }
	for from, want := range map[Name]Name{at(1, 2): at(1, 2), at(1, 3): at(4, 3), at(1, 9): at(4, 3), at(4, 5): at(4, 5), at(4, 6): at(5, 6), at(5, 7): at(5, 7)} {
		if got := ancestry.Owner(from, size); got != want || ancestry.SegmentAt(want.Start(size), size) != want {
			t.Errorf("%s leads to %s, want %s", from.Text, got.Text, want.Text)
		}
	}
}

func TestParseHistory(t *testing.T) {
	got, err := ParseHistory(4, "# a comment\r\n1\t0/30\tno recovery target specified\r\n\r\n  3 1/0")
	if want := (Ancestry{{1, 0, 0x30}, {3, 0x30, 1 << 32}, {4, 1 << 32, math.MaxUint64}}); !slices.Equal(got, want) || got.Index(3) != 1 || got.Index(2) != -1 {
		t.Errorf("got %v, %v", got, err)
	}
	for _, text := range []string{"1", "1 x", "x 0/1", "4 0/1", "2 0/1\n1 0/2"} {
		if got, err := ParseHistory(4, text); err == nil {
			t.Errorf("%q is taken for %v", text, got)
		}
	}
}
