package predict

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
)

// pair is the two sides of one direction.
type pair struct{ sender, receiver Model }

// send returns the size of the flight's code.
func (p *pair) send(t testing.TB, flight []byte) int {
	t.Helper()
	coded := p.sender.Encode(nil, flight)
	if got, err := p.receiver.Decode(nil, coded); err != nil || !bytes.Equal(got, flight) {
		t.Fatalf("%q came back as %q: %v", flight, got, err)
	}
	return len(coded)
}

func TestFlightsRoundTripAsTheHistoryGrowsWrapsAndRests(t *testing.T) {
	random, p := rand.New(rand.NewPCG(1, 2)), new(pair)
	for range 3000 {
		var flight []byte
		switch random.IntN(100) {
		case 0:
			flight = bytes.Repeat([]byte{byte(random.Uint32())}, random.IntN(2)*MaxFlight)
		case 1, 2, 3, 4:
			for range random.IntN(2000) {
				flight = append(flight, byte(random.Uint32()))
			}
		default:
			flight = fmt.Appendf(nil, "select %x from t%d where id = %d", random.IntN(4), random.IntN(20), random.Int())
		}
		if p.send(t, flight); random.IntN(1000) == 0 {
			p.sender.Rest()
			p.receiver.Rest()
		}
	}
}

func TestAKnownShapeCostsLittleMoreThanItsValues(t *testing.T) {
	random, p := rand.New(rand.NewPCG(3, 4)), new(pair)
	shapes := []string{
		"UPDATE stock SET level = level - 1 WHERE item = %d AND level > 0 RETURNING level;",
		"SELECT name, address, credit FROM customer WHERE id = %d FOR UPDATE;",
		"INSERT INTO audit (who, what) VALUES (%d, 'checkout');",
	}
	const rounds = 2000
	total := 0
	for range rounds {
		// 16.6 bits for the number, of any length, and 1.6 for the shape.
		total += p.send(t, fmt.Appendf(nil, shapes[random.IntN(len(shapes))], random.IntN(100_000)))
	}
	if total > 5*rounds {
		t.Errorf("a statement took %.1f bytes, want at most 5", float64(total)/rounds)
	}
}

func TestRestKeepsTheLatestShapesInLittleMemory(t *testing.T) {
	p := new(pair)
	for i := range 5000 {
		p.send(t, fmt.Appendf(nil, "SELECT name, address, credit FROM customer WHERE id = %d;", i))
	}
	p.sender.Rest()
	p.receiver.Rest()
	if size := p.send(t, []byte("SELECT name, address, credit FROM customer WHERE id = 5000;")); size > 6 || len(p.sender.ring) > 2*restingEntries {
		t.Errorf("after a rest, a statement took %d bytes, and the history has %d entries", size, len(p.sender.ring))
	}
}

func TestExampleOfTheSpecification(t *testing.T) {
	page, err := os.ReadFile("../../../docs/formats/link-predictor.md")
	if err != nil {
		t.Fatal(err)
	}
	_, example, _ := strings.Cut(string(page), "## An example")
	var m Model
	for line := range strings.SplitSeq(strings.TrimSpace(strings.Split(example, "```")[1]), "\n") {
		digits, want, _ := strings.Cut(line, "# ")
		coded, _ := hex.DecodeString(strings.ReplaceAll(digits, " ", ""))
		if got, err := m.Decode(nil, coded); string(got) != want || err != nil {
			t.Errorf("%s gave %q: %v", line, got, err)
		}
	}
}

func FuzzModel(f *testing.F) {
	f.Add([]byte("select 1"), []byte("select 22"))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		p := new(pair)
		for _, flight := range [][]byte{first, second, first} {
			p.send(t, flight[:min(len(flight), MaxFlight)])
		}
		if got, _ := p.receiver.Decode(nil, second); len(got) > MaxFlight {
			t.Errorf("any bytes decoded to %d", len(got))
		}
	})
}
