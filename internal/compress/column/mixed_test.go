package column

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pgcinch/pgcinch/internal/sys/workers"
)

func newMixingCoder(steps int) *coder {
	c := newCoder(efforts[len(efforts)-1])
	c.in.Extended, c.out.Extended, c.in.MixSteps = true, true, steps
	return c
}

func TestMixedRowsRoundTripAndNeverGrow(t *testing.T) {
	mixing, plain, random := newMixingCoder(1<<20), newMixingCoder(0), rand.New(rand.NewPCG(5, 5))
	smaller := 0
	for range 60 {
		label, rows := someTable(random, 1+random.IntN(64<<random.IntN(6)))
		coded, before := mixing.roundTrip(t, label, rows), len(plain.encode(t, label, rows))
		if len(coded) > before {
			t.Errorf("mixing makes %d bytes of %d", len(coded), before)
		} else if len(coded) == before {
			continue
		}
		smaller++
		for range 5 {
			damaged := slices.Clone(coded)
			damaged[random.IntN(len(damaged))>>random.IntN(8)] ^= 1 << random.IntN(8)
			if err := mixing.decode(damaged, 1<<20); errors.Is(err, workers.ErrPanic) {
				t.Fatal(err)
			}
		}
		if plain.out.Extended = false; plain.decode(coded, 1<<20) == nil {
			t.Error("a Set that is not Extended accepts mixing")
		}
	}
	if smaller < 10 {
		t.Errorf("only %d tables were mixed", smaller)
	}
}

func TestMixingLearnsWhatFollowsWhatWithinItsSteps(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 6))
	next := random.Perm(600)
	for name, format := range map[string]func(v int) []byte{
		"numbers": func(v int) []byte { return le.AppendUint16(nil, uint16(v)) },
		"text":    func(v int) []byte { return fmt.Appendf(nil, "%x-%d", next[v], random.IntN(1000)) },
	} {
		rows := make([][]byte, 30_000)
		for i, v := 0, 0; i < len(rows); i++ {
			v = next[(v+random.IntN(2))%len(next)]
			rows[i] = format(v)
		}
		plain, mixed, short := newMixingCoder(0).roundTrip(t, Label{}, rows), newMixingCoder(1<<20).roundTrip(t, Label{}, rows), newMixingCoder(25_000).roundTrip(t, Label{}, rows)
		if 10*len(mixed) > 9*len(plain) || len(short) != len(plain) {
			t.Errorf("%s: %d bytes become %d, and %d with too few steps", name, len(plain), len(mixed), len(short))
		}
	}
}
