// Package bundle keeps the many small pieces of backups in objects of bounded size, which are read by range.
//
// A bundle is its pieces, one after another, then a piece that lists them, and then a footer:
// that piece's length as a little-endian 32-bit number, and the bytes "cnb1".
package bundle

import (
	"context"
	"errors"
	"strings"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/storage"
)

// Folder holds the bundles.
const Folder = archive.BackupFolder + "/bundles/"

const (
	footerMagic = "cnb1"
	footerSize  = 4 + len(footerMagic)
)

// ErrDamaged means that a piece is not where it should be, or is not what it was.
var ErrDamaged = errors.New("is damaged")

// Object returns the name under which a bundle is stored.
func Object(b manifest.Bundle) string { return Folder + b.String() }

// Sizes are those of the bundles that a store has.
type Sizes map[manifest.Bundle]int64

// List returns the bundles that a store has.
func List(ctx context.Context, store storage.Store) (Sizes, error) {
	sizes := Sizes{}
	for object, err := range store.List(ctx, Folder, "") {
		if err != nil {
			return nil, err
		}
		b, ok := manifest.ParseBundle(strings.TrimPrefix(object.Name, Folder))
		if !ok {
			continue
		}
		if info, err := object.Stat(); err == nil {
			sizes[b] = info.Size
		} else if !errors.Is(err, storage.ErrNotFound) {
			return nil, err
		}
	}
	return sizes, nil
}

// Holds reports whether a piece's bundle is there, and long enough.
func (s Sizes) Holds(ref manifest.Ref) bool { return ref.End() <= s[ref.Bundle] }
