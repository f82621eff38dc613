package archive

import (
	"context"
	"errors"
	"fmt"

	"github.com/pgcinch/pgcinch/walcodec"
)

// Layout is the version of an archive's layout. It says what may be written there.
type Layout int

const (
	// FlatLayout is the first release's: it gets only what that release reads.
	FlatLayout Layout = 1
	// NestedLayout has segments in subfolders, frames of the kind WAL2, and backups.
	NestedLayout Layout = 2
	// NewestLayout is that of a new archive.
	NewestLayout = NestedLayout
)

// FrameKinds returns the kinds that every reader of the layout decodes. A release that adds a kind
// must write it only under a layout of its own, or an older reader would accept the archive and fail on it.
func (l Layout) FrameKinds() []walcodec.FrameKind {
	kinds := []walcodec.FrameKind{walcodec.FrameZstd, walcodec.FrameWAL}
	if l >= NestedLayout {
		kinds = append(kinds, walcodec.FrameWAL2)
	}
	return kinds
}

func (l Layout) content() string { return fmt.Sprintf(layoutLine, l) }

// readLayout looks at the marker twice, so that it cannot miss an upgrade that ends meanwhile.
func (a *Archive) readLayout(ctx context.Context) (Layout, error) {
	for _, name := range []string{LayoutMarker, upgradeMarker, LayoutMarker} {
		content, exists, err := a.readMarker(ctx, name)
		if err != nil {
			return 0, err
		} else if !exists {
			continue
		}
		for layout := FlatLayout; layout <= NewestLayout; layout++ {
			if content == layout.content() {
				return layout, nil
			}
		}
		return 0, fmt.Errorf("%s is damaged, or comes from a newer pgcinch; install that, or else remove the file and push a segment again", a.Store.Path(name))
	}
	return 0, nil
}

// RaiseLayout gives the archive the newest layout, on which older releases abort. It can be killed, and repeated.
func (a *Archive) RaiseLayout(ctx context.Context) error {
	// An older release's push may put its own marker back just after we have removed it.
	for range 10 {
		content, _, err := a.readMarker(ctx, LayoutMarker)
		if err != nil {
			return err
		}
		if content == NewestLayout.content() {
			return a.Store.Remove(ctx, upgradeMarker)
		}
		if err := a.WriteMarker(ctx, upgradeMarker, NewestLayout.content()); err != nil {
			return err
		}
		if err := a.Store.Remove(ctx, LayoutMarker); err != nil {
			return err
		}
		if err := a.WriteMarker(ctx, LayoutMarker, NewestLayout.content()); err != nil {
			return err
		}
	}
	return errors.New("an older pgcinch keeps writing its own layout marker; install this release wherever the archive is written")
}

// BackupFolder holds all that belongs to backups.
const BackupFolder = "backups"
