package column

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pgcinch/pgcinch/internal/sys/workers"
)

func newExtendedCoder(effort Effort) *coder {
	c := newCoder(effort)
	c.in.Extended, c.out.Extended = true, true
	return c
}

// A relatedTable needs one of the extended operations to take so few bits a row.
type relatedTable struct {
	fields []appendField
	bits   int
}

// relatedTables have, at the given rarity, a value that breaks their rule. With 0 they have none.
func relatedTables(random *rand.Rand, rarity int) map[string]relatedTable {
	breaks := func() bool { return rarity > 0 && random.IntN(rarity) == 0 }
	number := func(width int, next func() uint64) appendField {
		odd := []uint64{0, 1 << 63, 1 << 31, math.Float64bits(math.NaN()), math.Float64bits(math.Inf(-1)), 0x7F800001, ^uint64(0), random.Uint64()}
		return numberField(width, func() uint64 {
			if v := next(); !breaks() {
				return v
			}
			return odd[random.IntN(len(odd))]
		})
	}
	text := func(next func() string) appendField {
		odd := []string{"", "0", "007", "abababab", "99999999999999999999999", "no number", string([]byte{byte(random.IntN(8)), 'x', 'y'})}
		return stringOf(func() string {
			if s := next(); !breaks() {
				return s
			}
			return odd[random.IntN(len(odd))]
		})
	}
	word := func(v uint64) string { return fmt.Sprintf("%x", hash(v+1))[:8+v%4] }
	var last uint64
	pick := func(n uint64) uint64 { last = random.Uint64N(n); return last }
	vector := func(row []byte, _ int) []byte {
		row = le.AppendUint32(row, 4*(4+4*128))
		for range 128 {
			row = le.AppendUint32(row, math.Float32bits(float32(random.NormFloat64())))
		}
		return row
	}
	return map[string]relatedTable{
		"signed":   {[]appendField{number(8, func() uint64 { return pick(1<<20) - 1<<19 })}, 20},
		"float8":   {[]appendField{number(8, func() uint64 { return math.Float64bits((float64(pick(1<<16)) - 9000) / 1000) })}, 16},
		"float4":   {[]appendField{number(4, func() uint64 { return uint64(math.Float32bits(float32(pick(1<<16)) / 100)) })}, 16},
		"relative": {[]appendField{number(8, func() uint64 { return pick(1 << 40) }), number(8, func() uint64 { return last + random.Uint64N(16) })}, 44},
		"numbered": {[]appendField{text(func() string { return fmt.Sprintf("host-%d.example.org", pick(1<<20)) })}, 20},
		"dependent": {[]appendField{
			text(func() string { return word(pick(32)) }), text(func() string { return word(last + 1000) }),
		}, 6},
		"sequence": {[]appendField{text(func() string { last = (5*last + 3) % 64; return word(last * last * last) })}, 1},
		"quoting": {[]appendField{
			text(func() string { return fmt.Sprintf("%x", pick(1<<40)) }), text(func() string { return fmt.Sprintf("/%x/%[1]x.html", last) }),
		}, 50},
		"vectors": {[]appendField{vector}, 128 * 27},
	}
}

func TestRelatedFieldsAndNumbersCostWhatIsNewInThem(t *testing.T) {
	t.Parallel()
	const count = 4000
	random := rand.New(rand.NewPCG(4, 4))
	for _, name := range relatedNames {
		table := relatedTables(random, 0)[name]
		label, rows := tableOf(Fields, table.fields, count, nil)
		c := newExtendedCoder(efforts[1])
		coded := c.roundTrip(t, label, rows)
		if bits := float64(8*len(coded)) / count; bits > float64(table.bits)+0.7 {
			t.Errorf("%s takes %.1f bits a row, where %d would do", name, bits, table.bits)
		}
		if newCoder(efforts[1]).decode(coded, 1<<24) == nil {
			t.Errorf("%s: a decoder that is not extended has accepted it", name)
		}
		newCoder(efforts[1]).roundTrip(t, label, rows)
	}
}

var relatedNames = []string{"signed", "float8", "float4", "relative", "numbered", "dependent", "sequence", "quoting", "vectors"}

func TestBrokenRulesRoundTripAndDamageNeverPanics(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(5, 5))
	for _, effort := range efforts {
		c := newExtendedCoder(effort)
		for range 60 {
			tables := relatedTables(random, 2<<random.IntN(10))
			var fields []appendField
			for range 1 + random.IntN(3) {
				fields = append(fields, tables[relatedNames[random.IntN(len(relatedNames))]].fields...)
			}
			label, rows := tableOf(Fields+Content(random.IntN(3)), fields, minRelatedRows+random.IntN(700), func(field int) bool { return field%4 != 3 || random.IntN(4) > 0 })
			coded := c.roundTrip(t, label, rows)
			for range 30 {
				damaged := slices.Clone(coded)
				damaged[random.IntN(1+random.IntN(len(damaged)))] = byte(random.Uint32()) >> random.IntN(8)
				if err := c.decode(damaged, 1<<22); errors.Is(err, workers.ErrPanic) {
					t.Fatal(err)
				}
			}
			label, rows = someTable(random, 1+random.IntN(2000))
			c.roundTrip(t, label, rows)
		}
	}
}

// An index key is padded to 8 bytes, which one key in eight does not need.
func TestPaddingAfterTheLastStringIsFree(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 6))
	key := stringOf(func() string { return "abcdefghijklmnopqrstuvwx"[:8+random.IntN(16)] })
	const count = 4000
	label, rows := tableOf(Fields, []appendField{key, func(row []byte, phase int) []byte { return pad(row, phase, 8) }}, count, nil)
	if bits := float64(8*len(newCoder(efforts[1]).roundTrip(t, label, rows))) / count; bits > 4.5 {
		t.Errorf("%.1f bits a row, where 4 would do", bits)
	}
}

func TestTextWithAPatternIsCodedByPosition(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 7))
	address := stringOf(func() string { return fmt.Sprintf("192.168.%d.%d", random.IntN(256), random.IntN(256)) })
	const count = 4000
	label, rows := tableOf(Fields, []appendField{address}, count, nil)
	if first, second := len(newCoder(efforts[1]).roundTrip(t, label, rows)), len(newExtendedCoder(efforts[1]).roundTrip(t, label, rows)); second > first {
		t.Errorf("%d bytes, and %d without the extended operations", second, first)
	}
}

func TestVectorsAreSetApartFromTheirNeighbours(t *testing.T) {
	random := rand.New(rand.NewPCG(8, 8))
	const count, dimensions = 200, 384
	var rows [][]byte
	for range count {
		var vector []byte
		for range dimensions {
			vector = le.AppendUint32(vector, math.Float32bits(float32(random.NormFloat64())))
		}
		rows = append(rows, vector, le.AppendUint16(make([]byte, 200), uint16(random.Uint32())))
	}
	if bits := float64(8*len(newExtendedCoder(efforts[1]).roundTrip(t, Label{Content: Structs}, rows))) / (count * dimensions); bits > 27 {
		t.Errorf("%.1f bits a float", bits)
	}
}
