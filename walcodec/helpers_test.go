package walcodec

import (
	"bytes"
	"io"
	"testing"

	"go.uber.org/goleak"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var levels = []Level{Fast, Max, Default}

var firstKinds = WithFrameKinds(FrameZstd, FrameWAL)

func compress(t testing.TB, original []byte, opts ...Option) []byte {
	t.Helper()
	var stored bytes.Buffer
	w := NewWriter(&stored, opts...)
	_, err := w.Write(original)
	pgtest.Must(t, err)
	pgtest.Must(t, w.Close())
	return stored.Bytes()
}

func decompress(stored []byte, opts ...Option) ([]byte, error) {
	r := NewReader(bytes.NewReader(stored), opts...)
	defer r.Close()
	var original bytes.Buffer
	_, err := io.Copy(&original, r)
	return original.Bytes(), err
}

// roundTrip returns original compressed, once that has given it back.
func roundTrip(t testing.TB, original []byte, opts ...Option) []byte {
	t.Helper()
	stored := compress(t, original, opts...)
	restored, err := decompress(stored, opts...)
	pgtest.Must(t, err)
	if !bytes.Equal(restored, original) {
		t.Fatalf("%d bytes came back as %d other ones", len(original), len(restored))
	}
	return stored
}

// roundTripLevels tries every level with both kinds for WAL, and returns what a Writer stores by default.
func roundTripLevels(t testing.TB, original []byte) (stored []byte) {
	t.Helper()
	for _, level := range levels {
		roundTrip(t, original, WithLevel(level), firstKinds)
		stored = roundTrip(t, original, WithLevel(level))
	}
	return stored
}

func inspect(t testing.TB, stored []byte) *Report {
	t.Helper()
	report, err := Inspect(bytes.NewReader(stored))
	pgtest.Must(t, err)
	return report
}

func valuesOf(report *Report, kind string) (values int64) {
	for _, p := range report.Parts {
		if p.Kind == kind {
			values += p.Values
		}
	}
	return values
}
