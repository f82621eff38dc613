package simd

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
)

// results holds the outcome of every kernel on one input.
type results struct {
	varying                  [Window]byte
	lowest, highest          uint64
	fromOne, fromEach, bytes []byte
	steps, wide8, wide32     []uint64
	filled                   []uint64
	halves                   []uint32
	crc                      uint32
	sums                     [Lanes]uint32
	links                    []uint16
}

func runAll(seed uint64, n int) (r results) {
	random := rand.New(rand.NewPCG(seed, uint64(n)))
	width, base := 1+random.UintN(8), random.Uint64()
	values, others := make([]uint64, n), make([]uint64, n)
	places, buf := make([]Place, n), make([]byte, 4096)
	for i := range n {
		values[i], others[i] = base, base
		if random.IntN(3) > 0 {
			values[i] = random.Uint64() >> (64 - 8*width)
		}
		places[i].At = random.Uint32N(uint32(len(buf) - Window + 1))
		buf[random.IntN(len(buf))] = byte(random.Uint32())
	}
	// The outputs are longer than needed, and not blank, to show any write too many or too few.
	bytes := func() []byte { return slices.Repeat([]byte{0xA5}, n+9) }
	words := func() []uint64 { return slices.Repeat([]uint64{0xA5}, n+9) }
	r = results{fromOne: bytes(), fromEach: bytes(), bytes: bytes(), wide8: words(), wide32: words(), filled: words(), halves: make([]uint32, n+9)}

	Varying(&r.varying, buf, places)
	r.lowest, r.highest = Bounds(values)
	Differences(r.fromOne, values, []uint64{base})
	Differences(r.fromEach, values, others)
	r.steps = append(slices.Clone(values), 7)
	FoldSteps(r.steps[:n], 64-8*width)
	Narrow8(r.bytes, values, base)
	Widen8(r.wide8, r.bytes[:n], base)
	Narrow32(r.halves, values)
	Widen32(r.wide32, r.halves[:n])
	Fill(r.filled[:n], base)
	r.crc = CRC(r.bytes[:n-1], (*[20]byte)(buf[places[0].At:]))
	MixLanes(&r.sums, r.bytes)
	r.links = slices.Repeat([]uint16{0xA5}, n+9)
	Link(r.links[:n], buf[places[0].At/2:], new(LinkTable), NoLink)
	return r
}

func TestVectorsEqualPlainGo(t *testing.T) {
	if !hasVectors {
		t.Skip("this build or processor has only the plain Go kernels")
	}
	defer func() { hasVectors = true }()
	for seed := range uint64(20) {
		for n := 1; n < 1200; n += 1 + n/40 {
			hasVectors = true
			vector := runAll(seed, n)
			hasVectors = false
			if plain := runAll(seed, n); !reflect.DeepEqual(vector, plain) {
				t.Fatalf("seed %d, %d values:\nvector %x\nplain  %x", seed, n, vector, plain)
			}
		}
	}
}

func TestVaryingChecksItsBounds(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("a window past the end of the buffer was read")
		}
	}()
	Varying(new([Window]byte), make([]byte, 100), []Place{{At: 0}, {At: 100 - Window + 1}})
}

func TestFoldPutsTheSignLast(t *testing.T) {
	steps := []uint64{10, 10, 9, 10, 8, 0xFFFF, 0}
	FoldSteps(steps, 48)
	if want := []uint64{0, 1, 2, 3, 17, 2, 0}; !slices.Equal(steps, want) {
		t.Errorf("got %v, want %v", steps, want)
	}
}
