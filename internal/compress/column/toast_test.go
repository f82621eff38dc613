package column

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pgcinch/pgcinch/internal/pg/imagelz"
	"github.com/pgcinch/pgcinch/internal/pg/toast"
	"github.com/pgcinch/pgcinch/internal/sys/workers"
)

var toastLabel = Label{Content: PaddedFields, Variant: toast.Attributes}

func newToastCoder(effort Effort, ratio int) *coder {
	effort.OpenRatio, effort.PglzRounds = ratio, 1
	c := newCoder(effort)
	c.in.Extended, c.out.Extended = true, true
	return c
}

func someWords(random *rand.Rand, size int) (text []byte) {
	for len(text) < size {
		word := hash(random.Uint64N(1 + random.Uint64N(300)))
		text = fmt.Appendf(text, "%x ", word>>(word%40))
	}
	return text[:size]
}

// jsonbOf returns an array of the words in text.
func jsonbOf(text []byte) []byte {
	words := bytes.Fields(text)
	jsonb, end := le.AppendUint32(nil, 1<<30|uint32(len(words))), 0
	for i, word := range words {
		entry := uint32(len(word))
		if end += len(word); i%32 == 0 {
			entry = 1<<31 | uint32(end)
		}
		jsonb = le.AppendUint32(jsonb, entry)
	}
	return append(jsonb, slices.Concat(words...)...)
}

// stored returns text as a server stores it, with method 0 for pglz, 1 for LZ4, and 2 for none.
func stored(text []byte, method int) []byte {
	header := le.AppendUint32(nil, uint32(len(text)|method<<30))
	switch method {
	case 0:
		c := new(imagelz.PglzCompressor)
		c.Load(text, imagelz.MaxRounds)
		value, _ := c.Append(header, nil)
		return value
	case 1:
		return new(imagelz.LZ4Compressor).Append(header, text, len(text))
	}
	return text
}

func chunkRows(id int, value []byte) (rows [][]byte) {
	for data := range slices.Chunk(value, toast.ChunkSize) {
		rows = append(rows, toast.AppendChunk(nil, uint32(id), uint32(len(rows)), data))
	}
	return rows
}

func inlineRow(id int, value []byte) []byte {
	return append(le.AppendUint32(le.AppendUint32([]byte{0}, uint32(id)), uint32(len(value)+4)<<2|2), value...)
}

// someValues returns the rows of a TOAST table, or rows with inline values, of which some are missing, doubled or changed.
func someValues(random *rand.Rand, count int) (label Label, rows [][]byte) {
	label = []Label{toastLabel, {Content: PaddedFields, Variant: 2}}[random.IntN(2)]
	for id := range count {
		text := someWords(random, 1+random.IntN(256<<random.IntN(8)))
		if random.IntN(2) == 0 {
			text = jsonbOf(text)
		}
		if value := stored(text, random.IntN(3)); label == toastLabel {
			rows = append(rows, chunkRows(id%20, value)...)
		} else {
			rows = append(rows, inlineRow(id, value))
		}
	}
	for range random.IntN(8) {
		switch i, j := random.IntN(len(rows)), random.IntN(len(rows)); random.IntN(4) {
		case 0:
			rows[i], rows[j] = rows[j], rows[i]
		case 1:
			rows[i] = slices.Clone(rows[j])
		case 2:
			rows[i] = rows[i][:1+random.IntN(len(rows[i]))]
		default:
			rows[i][random.IntN(1+random.IntN(len(rows[i])))] ^= 1 << random.IntN(8)
		}
	}
	return label, rows
}

func TestAnyValuesRoundTrip(t *testing.T) {
	for i, effort := range efforts {
		c, random := newToastCoder(effort, []int{1, 4, maxOpenRatio}[i]), rand.New(rand.NewPCG(5, uint64(i)))
		for range 40 {
			label, rows := someValues(random, 1+random.IntN(30))
			c.roundTrip(t, label, rows)
		}
	}
}

func TestValuesCostWhatTheirTextDoes(t *testing.T) {
	random, c := rand.New(rand.NewPCG(6, 6)), newToastCoder(efforts[1], 4)
	for method := range 2 {
		var texts, chunks, inline [][]byte
		for id := range 40 {
			texts = append(texts, someWords(random, 10000))
			value := stored(texts[id], method)
			chunks, inline = append(chunks, chunkRows(id, value)...), append(inline, inlineRow(1000+id, value)) // such ids pass for lengths
		}
		shuffled := slices.Concat(chunks, chunks[:50], [][]byte{[]byte("a row of another table")})
		random.Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
		want := len(c.roundTrip(t, Label{Content: Opaque}, texts))
		for name, got := range map[string][]byte{
			"chunks":   c.roundTrip(t, toastLabel, chunks),
			"shuffled": c.roundTrip(t, toastLabel, shuffled),
			"cut":      c.roundTrip(t, toastLabel, chunks[:len(chunks)-1]),
			"inline":   c.roundTrip(t, Label{Content: PaddedFields}, inline),
		} {
			if len(got) > want+want/12 {
				t.Errorf("method %d, %s: %d bytes, and the text takes %d", method, name, len(got), want)
			}
		}
	}
}

func TestJSONBCostsWhatItsStringsDo(t *testing.T) {
	random, c := rand.New(rand.NewPCG(9, 9)), newToastCoder(efforts[1], 4)
	var texts, chunks [][]byte
	for id := range 30 {
		texts = append(texts, someWords(random, 10000))
		chunks = append(chunks, chunkRows(id, stored(jsonbOf(texts[id]), id%3))...)
	}
	if got, want := len(c.roundTrip(t, toastLabel, chunks)), len(c.roundTrip(t, Label{Content: Opaque}, texts)); got > want+want/8 {
		t.Errorf("%d bytes, and the text takes %d", got, want)
	}
}

func TestBlocksEndBetweenValues(t *testing.T) {
	c, rows := newToastCoder(efforts[1], 4), slices.Concat(chunkRows(1, make([]byte, blockRowBytes+99999)), chunkRows(2, make([]byte, 9999)))
	if c.roundTrip(t, toastLabel, rows); len(c.in.blocks) != 2 || c.in.blocks[1].count != 6 {
		t.Errorf("there are %d blocks, and the first has %d of %d rows", len(c.in.blocks), c.in.blocks[0].count, len(rows))
	}
}

func TestOpeningKeepsToItsLimit(t *testing.T) {
	rows := chunkRows(1, stored(bytes.Repeat([]byte("again and "), 50000), 0))
	newToastCoder(efforts[1], maxOpenRatio).roundTrip(t, toastLabel, rows)
	c := newToastCoder(efforts[1], maxOpenRatio+1)
	if c.decode(c.encode(t, toastLabel, rows), 1<<20) == nil {
		t.Error("a block opened more than its limit")
	}
	c = newToastCoder(efforts[1], maxOpenRatio)
	if c.out.Extended = false; c.decode(c.encode(t, toastLabel, rows), 1<<20) == nil {
		t.Error("the first edition read chunks")
	}
}

func TestDamagedValuesNeverPanic(t *testing.T) {
	c, random := newToastCoder(efforts[1], 4), rand.New(rand.NewPCG(7, 7))
	for range 30 {
		label, rows := someValues(random, 8)
		coded := c.encode(t, label, rows)
		for range 100 {
			damaged := slices.Clone(coded)
			damaged[random.IntN(min(len(damaged), 16<<random.IntN(6)))] = byte(random.Uint32()) >> random.IntN(8)
			if err := c.decode(damaged, 1<<20); errors.Is(err, workers.ErrPanic) {
				t.Fatal(err)
			}
		}
	}
}

func FuzzDecodeValues(f *testing.F) {
	c, random := newToastCoder(efforts[1], 4), rand.New(rand.NewPCG(8, 8))
	for range 10 {
		label, rows := someValues(random, 6)
		f.Add(c.encode(f, label, rows))
	}
	f.Fuzz(func(t *testing.T, coded []byte) {
		if err := c.decode(coded, 1<<20); errors.Is(err, workers.ErrPanic) {
			t.Fatal(err)
		}
	})
}
