package rows

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

// memoryFile is a Skipper.
type memoryFile struct{ *strings.Reader }

func (f memoryFile) Skip(n int64) error {
	_, err := f.Seek(n, io.SeekCurrent)
	return err
}

// way is how a file reaches the Cutter.
type way int

const (
	inBlocks way = iota
	inBytes
	skipping
	ways
)

// cutAll returns a file's blocks, with Data filled in for the skipped ones.
func cutAll(c *Cutter, text string, followed bool, w way) (blocks []Block, _ error) {
	file := memoryFile{strings.NewReader(text)}
	if w == inBytes {
		c.Start(iotest.DataErrReader(iotest.OneByteReader(file)), followed)
	} else {
		c.Start(file, followed)
	}
	for {
		var block Block
		var err error
		if w == skipping {
			block, err = c.Skip(file)
			block.Data = []byte(text[block.Offset:][:block.Length])
		}
		if block.Length == 0 && err == nil {
			block, err = c.Next(nil)
		}
		if errors.Is(err, io.EOF) {
			return blocks, nil
		} else if err != nil {
			return blocks, err
		}
		blocks = append(blocks, block)
	}
}

var (
	text      = Format{Escape: '\\'}
	csv       = Format{CSV: true, Quote: '"', Escape: '"'}
	csvHeader = Format{CSV: true, Quote: '"', Escape: '"', Header: true}
)

func TestFileStartsAndEnds(t *testing.T) {
	for _, c := range []struct {
		format      Format
		verbatim    bool
		input, want string // want may be part of an error
	}{
		{text, false, "", ""},
		{text, false, "a", "a\n"},
		{text, false, "a\r\nb", "a\r\nb\r\n"},
		{text, false, "a\r\nb\r", "a\r\nb\r\n"},
		{text, false, "\xEF\xBB\xBFa\n\xEF\xBB\xBFb\n", "a\n\xEF\xBB\xBFb\n"},
		{text, true, "\xEF\xBB\xBFa", "\xEF\xBB\xBFa"},
		{text, true, "\xFF\xFE\x00\x01", "\xFF\xFE\x00\x01"},
		{text, false, "\xFE\xFF\x00a", "UTF-16"},
		{text, false, "\xFF\xFEi\x00d\x00\n\x00", "UTF-16"},
		{text, false, "\x00i\x00d\x00\n\x00v", "\x00i\x00d\x00\n\x00v\n"},
		{text, false, "\xFF\xFE\x00\x00a\x00\x00\x00", "UTF-32"},
		{text, false, "\xFF\xFE,a\nb\n", "\xFF\xFE,a\nb\n"},
		{text, false, "\xFE\xFF", "\xFE\xFF\n"},
		{text, false, "\xFF\xFE\x0A\x4E\x0A\x4E\n\x00", "UTF-16"},
		{text, false, `a\`, "a\\\n"},
		{text, false, "a\nb\\\n", "a\nb\\\n"},
		{text, false, "\x95\x5C\n", "\x95\x5C\n"}, // one character of SJIS
		{Format{Escape: '\\', Header: true}, false, "id\tdir\\\n1\ta\n", "1\ta\n"},
		{Format{Escape: '\\', Header: true}, false, "id\tdir\\\r1\ta\r", "1\ta\r"},
		{Format{Terminator: "@@"}, false, "a@@@b", "a@@@b@@"},
		{Format{Terminator: "@@"}, false, "a@@b@", "part of a terminator"},
		{csv, false, "a\n\"b\n", "quote on line 2 is never closed"},
		{csvHeader, false, "\xEF\xBB\xBF\"a\nb\"\r\n1", "1\r\n"},
		{csvHeader, false, "head", ""},
		{csvHeader, false, "\"a\nb\"\r1\r\"2\r\"", "1\r\"2\r\"\r"},
		{text, false, "a\rb\r", "a\rb\r"},
		{csvHeader, false, "\"head\n1\n2\n", "quote on line 1 is never closed"},
		{Format{Terminator: "\r\n", Header: true}, false, "head\n1\n", "header never ends"},
	} {
		for w := range ways {
			blocks, err := cutAll(NewCutter(c.format, Options{BlockSize: 8, MaxRow: 100, Verbatim: c.verbatim}), c.input, true, w)
			var got string
			for _, block := range blocks {
				got += string(block.Data)
			}
			if err == nil && got != c.want || err != nil && (len(c.want) < 6 || !strings.Contains(err.Error(), c.want)) {
				t.Errorf("%q, way %d: got %q, %v; want %q", c.input, w, got, err, c.want)
			}
		}
	}
}

func TestRowLimitIsExact(t *testing.T) {
	for length, want := range map[int]error{100: nil, 101: ErrTooLong} {
		for w := range ways {
			input := "short\n" + strings.Repeat("x", length-1) + "\nshort\n"
			if _, err := cutAll(NewCutter(text, Options{BlockSize: 16, MaxRow: 100}), input, false, w); !errors.Is(err, want) {
				t.Errorf("a row of %d bytes, way %d: %v", length, w, err)
			}
		}
	}
}

// rowEnds is the plainest statement of the rules. It maps each row's end to the number of the next line.
func rowEnds(f Format, input string) (_ map[int]int64, open bool) {
	terminator := f.Terminator
	if terminator == "" {
		terminator = "\n"
	}
	ends, line, quoted := map[int]int64{}, int64(1), false
	for at := 0; at < len(input); at++ {
		switch b := input[at]; {
		case f.CSV && b == f.Quote:
			quoted = !quoted
		case quoted && b == f.Escape:
			at++
		case !quoted && strings.HasPrefix(input[at:], terminator):
			at, line = at+len(terminator)-1, line+1
			ends[at+1] = line
		}
	}
	return ends, quoted
}

func hasEndWithin(ends map[int]int64, from, to int) bool {
	for at := from + 1; at < to; at++ {
		if ends[at] != 0 {
			return true
		}
	}
	return false
}

func formatOf(options uint8) Format {
	f := Format{CSV: options&1 != 0, Header: options&2 != 0, Quote: '"', Escape: "\"\\"[options>>2&1]}
	f.Terminator = []string{"", "\r", "\r\n", "||"}[options>>3&3]
	if f.CSV && f.Terminator == "||" {
		f.Terminator = "\n"
	}
	return f
}

func checkCuts(t *testing.T, data []byte, options uint8, size uint16) {
	f, input := formatOf(options), "no mark "+string(data)
	ends, open := rowEnds(f, input)
	if len(ends) == 0 && f.Terminator == "" {
		ends, _ = rowEnds(Format{CSV: f.CSV, Quote: f.Quote, Escape: f.Escape, Terminator: "\r"}, input)
	}
	start, line := 0, int64(1)
	if f.Header {
		start = slices.Min(slices.AppendSeq([]int{len(input)}, maps.Keys(ends)))
		line = ends[start]
	}
	for w := range ways {
		blockSize := 1 + int(size)
		blocks, err := cutAll(NewCutter(f, Options{BlockSize: blockSize, MaxRow: len(input) + blockSize}), input, false, w)
		if (err != nil) != open && (open || !f.Header || len(ends) > 0) {
			t.Fatalf("%+v, way %d, %q: %v", f, w, input, err)
		}
		at, wantLine := start, line
		for _, b := range blocks {
			if b.Offset != int64(at) || b.Length == 0 || b.Length != len(b.Data) || !strings.HasPrefix(input[at:], string(b.Data)) ||
				b.Line != wantLine && (b.Line != 0 || w != skipping) {
				t.Fatalf("%+v, way %d, %q: at %d, line %d, got %+v", f, w, input, at, wantLine, b)
			}
			if blockSize >= longestMark && b.Length > blockSize && hasEndWithin(ends, at, at+b.Length) {
				t.Fatalf("%+v, way %d, %q: the long block at %d has several rows", f, w, input, at)
			}
			at += b.Length
			if wantLine = ends[at]; wantLine == 0 && at < len(input) {
				t.Fatalf("%+v, way %d, %q: cut within a row, at %d", f, w, input, at)
			}
		}
		if at != len(input) && !open {
			t.Fatalf("%+v, way %d, %q: the rows end at %d", f, w, input, at)
		}
	}
}

func TestCutsAreAtRowEnds(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for round := range 1500 {
		size := 1 << random.IntN(9)
		if round%100 == 0 {
			size = skipWindow + 1000
		}
		data := make([]byte, random.IntN(8*size))
		alphabet := append([]byte("\"\\\\\r\n\n||"), bytes.Repeat([]byte{'x'}, random.IntN(30))...)
		for i := range data {
			data[i] = alphabet[random.IntN(len(alphabet))]
		}
		checkCuts(t, data, uint8(random.Uint32()), uint16(size/2+random.IntN(size)))
	}
}

func TestSkipReadsOnlyTheEndsOfBlocks(t *testing.T) {
	blocks, err := cutAll(NewCutter(text, Options{BlockSize: 100, MaxRow: 100}), strings.Repeat("row\n", 100), false, skipping)
	if err != nil || len(blocks) != 4 || blocks[1].Line != 26 || blocks[2].Line != 0 {
		t.Errorf("got %+v, %v", blocks, err)
	}
}

func FuzzCutter(f *testing.F) {
	for options := range uint8(32) {
		f.Add([]byte(strings.Repeat("a,\"b\r\n\\\"\"\"\",c\\\n|||\r\n", 9)), options, uint16(70))
	}
	f.Fuzz(checkCuts)
}
