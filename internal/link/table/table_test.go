package table

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/compress/general"
)

func TestTypesParseOnlyWhatTheyFormatBack(t *testing.T) {
	for kind, cells := range map[cellType]struct{ typed, plain string }{
		decimal: {
			"0|7|-7|0.00|-0.001|12.50|999999999999999999|-99999999999999999.9",
			"|-|-0|-0.0|007|+1|1.|.5|1.2.3|1e5|1 |NaN|1000000000000000000|18446744073709551617|0.0000000000000000001",
		},
		timestamp: {
			"2025-01-31|0000-01-01|9999-12-31 23:59:59.999999+05:30|2025-02-31T00:00:00Z|2025-01-01 00:00:00.000|2025-01-01 00:00:00.120|2025-01-01 00:00:00.12-08|0044-03-15 BC",
			"2025-00-01|2025-13-01|2025-01-32|2025-1-1|20x5-01-01|2025-01-01 24:00:00|2025-01-01 00:00:60|2025-01-01 00:00:00.|2025-01-01 00:00:00.1234567|2025-01-01 00:00:00+00:53:28|2025-01-01\x00|infinity",
		},
		uuid: {
			"00000000-0000-0000-0000-000000000000|a0eebc99-9c0b-4ef8-bb6d-6bb9bd380aff",
			"A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11|a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a1g|a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a1/|a0eebc999c0b4ef8bb6d6bb9bd380a11",
		},
		bigEndian: {"\x00\x01|\xff\xff\xff\xff|\x80\x00\x00\x00\x00\x00\x00\x01", "|\x01|abc|123456789"},
	} {
		for cell := range strings.SplitSeq(cells.typed, "|") {
			if v, ok := kind.parse([]byte(cell)); !ok || string(kind.format(nil, v)) != cell {
				t.Errorf("%q: parsed %v, and came back as %q", cell, ok, kind.format(nil, v))
			}
			// Any one byte changed either is refused or comes back.
			for i := range len(cell) * 256 {
				changed := []byte(cell)
				changed[i/256] = byte(i)
				if v, ok := kind.parse(changed); ok && !bytes.Equal(kind.format(nil, v), changed) {
					t.Errorf("%q came back as %q", changed, kind.format(nil, v))
				}
			}
		}
		for cell := range strings.SplitSeq(cells.plain, "|") {
			if _, ok := kind.parse([]byte(cell)); ok {
				t.Errorf("%q was parsed as type %d", cell, kind)
			}
		}
	}
}

// sampleTable returns rows of typical cells in a dialect.
func sampleTable(random *rand.Rand, d dialect, rows int) []byte {
	writer := Decoder{grid: grid{dialect: d}}
	var out []byte
	for i := range rows {
		note := fmt.Sprint("note ", random.IntN(50))
		object := fmt.Sprintf(`{"n": %d, "in": {"day": "2025-01-%02d", "ok": %s}, "tags": ["t%d"]}`, i, 1+i/20, []string{"true", `"no"`}[i%7/6], i%3)
		if d.shape == csv {
			object = `"` + strings.ReplaceAll(object, `"`, `""`) + `"`
			note = `"a ""` + note + "\"\"\n" + string(d.delimiter) + `b"`
		}
		var cells []column.Span
		writer.data = nil
		for _, cell := range []string{
			fmt.Sprint(1000 + i), fmt.Sprintf("%.2f", random.NormFloat64()*10), note,
			time.Unix(1.7e9+int64(i), int64(random.IntN(1000))*1e6).UTC().Format("2006-01-02 15:04:05.999999-07"),
			fmt.Sprintf("%08x-0000-4000-8000-00000000beef", i), object,
		} {
			cells, writer.data = append(cells, column.SpanOf(len(writer.data), len(cell))), append(writer.data, cell...)
		}
		if random.IntN(10) == 0 {
			cells[1] = null()
		}
		if d.shape >= text {
			out = writer.appendLine(out, cells)
		} else {
			out = writer.appendTuple(out, cells)
		}
	}
	return out
}

var sampleDialects = []dialect{
	{shape: dataRows, columns: 6}, {shape: tuples, columns: 6}, {shape: text, columns: 6, delimiter: '\t'},
	{shape: csv, columns: 6, delimiter: ','}, {shape: csv, columns: 6, delimiter: ';', crlf: true},
}

type rig struct {
	Encoder
	decoder Decoder
	putter  column.Encoder
	taker   column.Decoder
}

func newRig() *rig {
	return &rig{putter: column.Encoder{Effort: column.Effort{Sample: 64}, Text: general.ZstdBlocks{Level: general.ZstdFastest}, Bulk: general.ZstdBlocks{Level: general.ZstdFastest}}}
}

// roundTrip returns nil if data is no table.
func (r *rig) roundTrip(t testing.TB, data []byte, messages bool) []byte {
	t.Helper()
	if data = slices.Grow(data, column.Slack); messages && !r.CutDataRows(data) || !messages && !r.CutCopy(data) {
		return nil
	}
	coded := r.Append(nil, &r.putter)
	r.taker.Begin(coded)
	got, err := r.decoder.Append([]byte("kept"), &r.taker, len(data))
	if err != nil || string(got) != "kept"+string(data) || !slices.Equal(r.decoder.RowEnds(), r.RowEnds()) {
		t.Fatalf("%d bytes in %+v came back as %d: %v", len(data), r.dialect, len(got)-4, err)
	}
	return coded
}

func TestEachDialectIsFoundFromAnyStart(t *testing.T) {
	random, r := rand.New(rand.NewPCG(1, 1)), newRig()
	for _, d := range sampleDialects {
		table := sampleTable(random, d, 500)
		for start := 0; start < 200 && (start == 0 || d.shape != dataRows); start++ {
			data := table[start : len(table)-start]
			if coded := r.roundTrip(t, data, d.shape == dataRows); r.dialect != d || len(r.odd) > 4 || len(coded) > len(data)/9 {
				t.Fatalf("from byte %d, %+v was taken for %+v with %d odd rows, and %d bytes became %d", start, d, r.dialect, len(r.odd), len(data), len(coded))
			}
		}
	}
}

func TestChangedTablesRoundTrip(t *testing.T) {
	random, r, tables := rand.New(rand.NewPCG(2, 2)), newRig(), 0
	const tries = 1000
	for i := range tries {
		d := sampleDialects[i%len(sampleDialects)]
		data := sampleTable(random, d, 20+random.IntN(100))
		for range random.IntN(6) {
			data[random.IntN(len(data))] = "\n\r\t\",;\\N-.0\xff\x00"[random.IntN(13)]
		}
		if r.roundTrip(t, data, d.shape == dataRows) != nil {
			tables++
		}
	}
	if tables < tries/2 {
		t.Errorf("only %d of %d were still tables", tables, tries)
	}
}

func TestTemplatesHoldWhatObjectsShare(t *testing.T) {
	for want, cells := range map[string][]string{
		`{"id": |, "at": "|", "tags": [|]}`: {`{"id": 1, "at": "x", "tags": ["a"]}`, `{"id": 22, "at": "", "tags": []}`},
		`{"a":|,"c":|}`:                     {`{"a":1,"b":2,"c":null}`, `{"a":1,"c":"s"}`},
		`|{"a":|,"b":|}`:                    {`x{"a":1,"b":2}`, `yy{"a":3,"b":4}`},
		``:                                  {`{"a":1,"b":2}`, `{"c":1,"b":2}`},
	} {
		if got := bytes.Join(learnTemplate([][]byte{[]byte(cells[0]), []byte(cells[1])}), []byte("|")); string(got) != want {
			t.Errorf("%q gave the template %s, want %s", cells, got, want)
		}
	}
}

func TestMoreRowsThanABlock(t *testing.T) {
	if newRig().roundTrip(t, bytes.Repeat([]byte("a\n\n1\n"), 60_000), false) == nil {
		t.Error("lines were not taken for a table")
	}
}

func FuzzRoundTrip(f *testing.F) {
	for _, d := range sampleDialects {
		f.Add(sampleTable(rand.New(rand.NewPCG(3, 3)), d, 20))
	}
	r := newRig()
	f.Fuzz(func(t *testing.T, data []byte) {
		r.roundTrip(t, slices.Clone(data), true)
		r.roundTrip(t, slices.Clone(data), false)
	})
}

func FuzzDecoder(f *testing.F) {
	r := newRig()
	for _, d := range sampleDialects {
		f.Add(r.roundTrip(f, sampleTable(rand.New(rand.NewPCG(4, 4)), d, 20), d.shape == dataRows))
	}
	f.Fuzz(func(t *testing.T, coded []byte) {
		const limit = 1 << 16
		r.taker.Begin(slices.Clone(coded))
		if got, _ := r.decoder.Append(nil, &r.taker, limit); len(got) > limit {
			t.Errorf("decoded %d bytes", len(got))
		}
	})
}
