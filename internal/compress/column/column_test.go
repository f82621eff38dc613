package column

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pgcinch/pgcinch/internal/compress/general"
	"github.com/pgcinch/pgcinch/internal/sys/workers"
)

var efforts = []Effort{
	{Sample: 32, BlockCount: 1000, Fast: true},
	{Sample: 128, BlockCount: 1 << 15},
	{Sample: MaxSample, BlockCount: maxBlockCount, Trials: true},
}

// coder codes a Set of one group of rows.
type coder struct {
	encoders *workers.Pool[Encoder]
	decoders *workers.Pool[Decoder]
	in, out  Set
}

func newCoder(effort Effort) *coder {
	zstd := general.ZstdBlocks{Level: general.ZstdDefault}
	return &coder{
		encoders: workers.New(2, func() *Encoder { return &Encoder{Effort: effort, Text: zstd, Bulk: zstd} }),
		decoders: workers.New(2, func() *Decoder { return new(Decoder) }),
	}
}

func (c *coder) encode(t testing.TB, label Label, rows [][]byte) (coded []byte) {
	buf := append(slices.Concat(rows...), make([]byte, Slack)...)
	c.in.Collect(buf)
	group := c.in.Rows(label)
	for _, row := range rows {
		group.Put(buf[:len(row)])
		buf = buf[len(row):]
	}
	if err := <-c.encoders.Start(func(e *Encoder) (err error) { coded, err = c.in.Encode(nil, e, c.encoders); return err }); err != nil {
		t.Fatal(err)
	}
	return coded
}

func (c *coder) decode(coded []byte, limit int) error {
	return <-c.decoders.Start(func(d *Decoder) error { return c.out.Decode(coded, limit, d, c.decoders) })
}

func (c *coder) roundTrip(t *testing.T, label Label, rows [][]byte) []byte {
	t.Helper()
	coded := c.encode(t, label, rows)
	if err := c.decode(coded, 1<<24); err != nil {
		t.Fatal(err)
	}
	group := c.out.Rows(label)
	for i, want := range rows {
		if got := group.Take(); !bytes.Equal(got, want) {
			t.Fatalf("row %d of %d is %x, want %x", i, len(rows), got, want)
		}
	}
	if err := c.out.Finish(); err != nil {
		t.Fatal(err)
	}
	return coded
}

// someNumbers returns a series with one of the structures that operations look for, or a mixture.
func someNumbers(random *rand.Rand) func() uint64 {
	v, mask := random.Uint64()>>random.IntN(64), ^uint64(0)>>random.IntN(64)
	switch random.IntN(7) {
	case 0:
		return func() uint64 { return v + random.Uint64()&mask }
	case 1:
		inner := someNumbers(random)
		return func() uint64 { v += inner() & mask; return v }
	case 2:
		inner := someNumbers(random)
		return func() uint64 { return 3 + inner()&0xFFFF*v }
	case 3:
		return func() uint64 { return hash(v + random.Uint64N(50)) }
	case 4:
		inner, rarity := someNumbers(random), 2<<random.IntN(10)
		return func() uint64 {
			if random.IntN(rarity) == 0 {
				return inner()
			}
			return v
		}
	case 5:
		inner := someNumbers(random)
		return func() uint64 {
			if random.IntN(20) == 0 {
				v = inner()
			}
			return v
		}
	}
	return func() uint64 { v++; return v }
}

// appendField adds a value to a row that counts as starting at phase.
type appendField func(row []byte, phase int) []byte

func pad(row []byte, phase, boundary int) []byte {
	return append(row, make([]byte, -(phase+len(row))&(boundary-1))...)
}

func numberField(width int, next func() uint64) appendField {
	return func(row []byte, phase int) []byte {
		row = pad(row, phase, width)
		return le.AppendUint64(row, next())[:len(row)+width]
	}
}

func stringOf(next func() string) appendField {
	return func(row []byte, phase int) []byte {
		s := next()
		if len(s) <= maxShortSize {
			return append(append(row, byte(len(s)+1)<<1|1), s...)
		}
		return append(le.AppendUint32(pad(row, phase, 4), uint32(len(s)+4)<<2), s...)
	}
}

func someField(random *rand.Rand) appendField {
	next := someNumbers(random)
	if random.IntN(3) > 0 {
		return numberField(1<<random.IntN(4), next)
	}
	format := []string{"%d", "%020d", "name %x", "%125d"}[random.IntN(4)]
	return stringOf(func() string { v := next(); return fmt.Sprintf(format, v) + "    "[:v%4] })
}

// tableOf makes rows as content says they are. With SparseFields, present chooses each row's fields.
func tableOf(content Content, fields []appendField, count int, present func(field int) bool) (Label, [][]byte) {
	label, rows := Label{Content: content}, make([][]byte, count)
	phase, prefix := 0, 0
	if content == SparseFields {
		label.Variant = uint16(len(fields))
	}
	if content >= PaddedFields {
		phase, prefix = paddedPhase, int(rowsPlan{attributes: uint32(label.Variant)}.bitmapSize())
	}
	for i := range rows {
		rows[i] = make([]byte, prefix)
		for j, field := range fields {
			if content != SparseFields {
				rows[i] = field(rows[i], phase)
			} else if present(j) {
				rows[i][j/8] |= 1 << (j % 8)
				rows[i] = field(rows[i], phase)
			}
		}
	}
	return label, rows
}

// someTable has a few rows that do not fit, and sometimes the wrong label.
func someTable(random *rand.Rand, count int) (Label, [][]byte) {
	fields := make([]appendField, 1+random.IntN(1<<random.IntN(5)))
	for i := range fields {
		fields[i] = someField(random)
	}
	label, rows := tableOf(Content(random.IntN(6)), fields, count, func(field int) bool { return field%3 == 0 || random.IntN(4) > 0 })
	for range random.IntN(3) * random.IntN(1+count/10) {
		if row := &rows[random.IntN(count)]; len(*row) > 0 && random.IntN(2) == 0 {
			(*row)[random.IntN(len(*row))] = byte(random.Uint32())
		} else {
			*row = (*row)[:random.IntN(len(*row)+1)]
		}
	}
	if random.IntN(5) == 0 {
		label.Content = Content(random.IntN(6))
	}
	return label, rows
}

func TestAnyRowsRoundTrip(t *testing.T) {
	for i, effort := range efforts {
		c, random := newCoder(effort), rand.New(rand.NewPCG(1, uint64(i)))
		for range 200 {
			label, rows := someTable(random, 1+random.IntN(4<<random.IntN(10)))
			c.roundTrip(t, label, rows)
		}
		label, rows := tableOf(Fields, []appendField{someField(random), numberField(8, someNumbers(random))}, maxBlockCount+1, nil)
		c.roundTrip(t, label, rows)
	}
}

func TestDamageNeverPanics(t *testing.T) {
	c, random := newCoder(efforts[1]), rand.New(rand.NewPCG(2, 2))
	for range 200 {
		label, rows := someTable(random, 1+random.IntN(100))
		coded := c.encode(t, label, rows)
		for range 50 {
			damaged := slices.Clone(coded)
			damaged[random.IntN(1+random.IntN(len(damaged)))] = byte(random.Uint32()) >> random.IntN(8)
			if err := c.decode(damaged, 1<<20); errors.Is(err, workers.ErrPanic) {
				t.Fatal(err)
			}
		}
	}
}

func TestDecodeKeepsToItsLimit(t *testing.T) {
	c := newCoder(efforts[1])
	for name, rows := range map[string][][]byte{"values": make([][]byte, 1001), "bytes": {make([]byte, 1001)}} {
		if coded := c.encode(t, Label{}, rows); c.decode(coded, 1000) == nil || c.decode(coded, 1001) != nil {
			t.Errorf("the limit on %s is not exact", name)
		}
	}
}

// The only surprises in these rows are a number below 256, a choice among 4 strings, and 2 nulls.
func TestLayoutsAreLearned(t *testing.T) {
	random, id, at := rand.New(rand.NewPCG(3, 3)), uint64(0), uint64(1<<50)
	fields := []appendField{
		numberField(4, func() uint64 { id++; return id }),
		stringOf(func() string { return []string{"new", "paid", "returned", "on its way"}[random.IntN(4)] }),
		numberField(8, func() uint64 { at += 1e6; return at }),
		numberField(4, func() uint64 { return 1000 + random.Uint64N(256) }),
		stringOf(func() string { return string(bytes.Repeat([]byte("long "), 40)) }),
	}
	const count = 5000
	for content, bits := range map[Content]int{Fields: 10, PaddedFields: 10, SparseFields: 11} {
		label, rows := tableOf(content, fields, count, func(field int) bool { return field%3 != 1 || random.IntN(2) == 0 })
		if got := 8 * len(newCoder(efforts[1]).roundTrip(t, label, rows)); got > (bits+1)*count {
			t.Errorf("content %d takes %.1f bits a row, where %d would do", content, float64(got)/count, bits)
		}
	}
}

func TestUndefinedStringFormIsRefused(t *testing.T) {
	for form, valid := range map[byte]bool{countPointer: true, countPointer + 1: false} {
		var d Decoder
		d.Begin([]byte{rowsLayout, 0, 0, 1, 0, 1, byte(fieldCounted), intsConstant, form, rowsConcat, intsConstant, 1, bytesRaw, 'x'})
		if d.Rows(make([]Span, 1), nil, 100); (d.Err() == nil) != valid {
			t.Errorf("form %d: %v", form, d.Err())
		}
	}
}

func TestExtendedOperationsNeedAnExtendedDecoder(t *testing.T) {
	random := rand.New(rand.NewPCG(9, 9))
	for name, row := range map[string]func() []byte{
		"words":  func() []byte { return fmt.Appendf(nil, "%x and more", random.Uint64()>>random.IntN(40)) },
		"hashes": func() []byte { return fmt.Appendf(nil, "%016x%016x", random.Uint64(), random.Uint64()) },
	} {
		var buf []byte
		rows := make([]Span, 5000)
		for i := range rows {
			b := row()
			rows[i], buf = SpanOf(len(buf), len(b)), append(buf, b...)
		}
		for _, extended := range []bool{false, true} {
			e := Encoder{Effort: Effort{Sample: 128}, Extended: extended}
			e.Text.Level, e.Bulk.Level = general.ZstdDefault, general.ZstdDefault
			coded := e.AppendRows(nil, slices.Grow(buf, Slack), rows)
			for _, d := range []*Decoder{{}, {Extended: true}} {
				got := make([]Span, len(rows))
				d.Begin(coded)
				out := d.Rows(got, nil, 2*len(buf))
				if refused := d.Err() != nil; refused != (extended && !d.Extended) {
					t.Errorf("%s, extended %v, read by extended %v: %v", name, extended, d.Extended, d.Err())
				} else if !refused && !slices.EqualFunc(got, rows, func(a, b Span) bool { return string(a.In(out)) == string(b.In(buf)) }) {
					t.Errorf("%s, extended %v: other rows came back", name, extended)
				}
			}
		}
	}
}
