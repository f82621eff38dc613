package mix

import (
	"bytes"
	"encoding/hex"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
)

func encode(c *Coder, text []byte) []byte {
	c.Encode(nil, text)
	c.Text(text)
	return c.Finish()
}

// decode starts from a buffer that is not zero, so that a read of what is not yet decoded shows.
func decode(c *Coder, coded []byte, size int) []byte {
	text := bytes.Repeat([]byte{0xA5}, size)
	if !c.Decode(coded, size) {
		return nil
	}
	c.Text(text)
	return text
}

// someText has an alphabet of any size, and copies of its own parts, which may overlap.
func someText(random *rand.Rand, size int) (text []byte) {
	alphabet, copies := 1+random.IntN(1<<random.IntN(9)), random.IntN(50)
	for len(text) < size {
		if text = append(text, byte(255-random.IntN(1+random.IntN(alphabet)))); random.IntN(100) < copies {
			for back, n := 1+random.IntN(len(text)), random.IntN(1<<random.IntN(9)); n > 0; n-- {
				text = append(text, text[len(text)-back])
			}
		}
	}
	return text[:size]
}

func TestAnyTextRoundTripsAlikeWithAndWithoutVectors(t *testing.T) {
	defer func(had bool) { hasVectors = had }(hasVectors)
	random, had := rand.New(rand.NewPCG(1, 1)), hasVectors
	var c Coder
	for i := range 300 {
		text := someText(random, random.IntN(2<<(i%14)))
		hasVectors = had
		coded := encode(&c, text)
		if !bytes.Equal(decode(&c, coded, len(text)), text) {
			t.Fatalf("text %d comes back changed", i)
		}
		if hasVectors = false; !bytes.Equal(encode(&c, text), coded) || !bytes.Equal(decode(&c, coded, len(text)), text) {
			t.Fatalf("plain Go codes text %d otherwise", i)
		}
	}
}

func TestBitsRoundTripThroughCarries(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	values, sizes := make([]uint64, 20_000), make([]uint, 20_000)
	var c Coder
	c.Encode(nil, nil)
	for i := range values {
		sizes[i] = random.UintN(57)
		values[i] = [...]uint64{0, 1<<64 - 1, random.Uint64()}[i/20%3] & (1<<sizes[i] - 1)
		c.Digit(new(Contexts), 0, uint32(values[i]%Base))
		c.Bits(values[i], sizes[i])
	}
	c.Decode(c.Finish(), 0)
	for i, want := range values {
		if digit, got := c.Digit(new(Contexts), 0, 0), c.Bits(0, sizes[i]); got != want || uint64(digit) != want%Base {
			t.Fatalf("number %d is %d with the digit %d, want %d", i, got, digit, want)
		}
	}
}

func TestTheExampleOfTheSpecification(t *testing.T) {
	const text, example = "to be, or not to be, or not to be, or not to be\x00", "1e01000000000000000100000100000000000000000000000010040050100189bf36a6158aa6016869fc3cdb58d4a2"
	page, err := os.ReadFile("../../../docs/formats/mixing.md")
	coded, _ := hex.DecodeString(example)
	if got := decode(new(Coder), coded, len(text)); err != nil || string(got) != text || !bytes.Contains(page, []byte(example)) {
		t.Errorf("got %q and %v; the text is now coded as %x", got, err, encode(new(Coder), []byte(text)))
	}
}

func FuzzText(f *testing.F) {
	random := rand.New(rand.NewPCG(3, 3))
	var c Coder
	for range 100 {
		text := someText(random, 1+random.IntN(500))
		coded := encode(&c, text)
		coded[random.IntN(len(coded))] ^= 1 << random.IntN(8)
		f.Add(coded, uint16(len(text)))
	}
	f.Fuzz(func(t *testing.T, coded []byte, size uint16) {
		// Whatever damage decodes to is a text like any other.
		if text := decode(&c, coded, int(size)); !slices.Equal(decode(&c, encode(&c, text), len(text)), text) {
			t.Fatal("the text comes back changed")
		}
	})
}
