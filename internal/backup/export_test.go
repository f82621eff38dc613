package backup

import (
	"testing"

	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/compress/datafile"
)

// The simulation is outside the package, because it imports packages that import this one.

const (
	KeyFolder     = keyFolder
	PinSuffix     = pinSuffix
	SummarySuffix = summarySuffix
	ExpiredSuffix = expiredSuffix
)

var Noise, ControlFile, KeyObject, MarkOf = noise, control, keyObject, markOf

func NewKeys(t *testing.T) (public, private, both seal.Keys) {
	keys := newKeyPair(t)
	return keys.public, keys.private, keys.both
}

// StorePlain saves setting up the codec's tables, which takes most of a tiny backup's time.
func (a *Archive) StorePlain() {
	a.encode = func(_ *datafile.Coder, dst []byte, c datafile.Chunk, _ datafile.Previous) ([]byte, error) {
		return datafile.EncodePlain(dst, c.Data), nil
	}
}
