package archive

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sync/errgroup"

	"github.com/pgcinch/pgcinch/internal/storage"
)

// The markers and their content are frozen. There are several because nothing is
// ever replaced, and the first file pushed may be one with no system identifier.
const (
	LayoutMarker = "pgcinch.archive"
	layoutLine   = "pgcinch archive, layout %d\n"
	// upgradeMarker stands in for LayoutMarker while Upgrade replaces that.
	upgradeMarker = "pgcinch.upgrade"

	ClusterMarker = "pgcinch.cluster"
	clusterLine   = "system identifier %d\n"

	sealedMarker  = "pgcinch.encrypted"
	sealedContent = "new files must be encrypted with age\n"

	probedContent = "this store refused to replace a file\n"
)

func clusterContent(systemID uint64) string {
	line := fmt.Sprintf(clusterLine, systemID)
	return fmt.Sprintf("%scrc32 %08x\n", line, crc32.ChecksumIEEE([]byte(line)))
}

// probedMarker is named after the store, so that a copy of the archive in another store is probed anew.
func (a *Archive) probedMarker() string {
	return fmt.Sprintf("pgcinch.probed-%016x", xxhash.Sum64String(a.Store.Identity()))
}

// Markers is what an archive says of itself.
type Markers struct {
	// Layout is 0 until something has been written, and when the marker is lost.
	Layout Layout
	// Bound means that the archive belongs to the cluster with the system identifier Owner.
	Bound bool
	Owner uint64
	// Sealed means that new files must be encrypted.
	Sealed bool
}

// Complete reports whether the archive has all markers that one with WAL needs.
func (m Markers) Complete() bool { return m.Layout != 0 && m.Bound }

// ReadMarkers asks for all at once, since each costs a round trip to a remote store.
func (a *Archive) ReadMarkers(ctx context.Context) (m Markers, err error) {
	var requests errgroup.Group
	requests.Go(func() (err error) {
		m.Layout, err = a.readLayout(ctx)
		return err
	})
	requests.Go(func() (err error) {
		var content string
		if content, m.Bound, err = a.readMarker(ctx, ClusterMarker); !m.Bound {
			return err
		}
		if _, err := fmt.Sscanf(content, clusterLine, &m.Owner); err != nil || content != clusterContent(m.Owner) {
			return fmt.Errorf("%s is damaged; remove it and push a segment again", a.Store.Path(ClusterMarker))
		}
		return nil
	})
	requests.Go(func() (err error) {
		_, m.Sealed, err = a.readMarker(ctx, sealedMarker)
		return err
	})
	err = requests.Wait()
	return m, err
}

func (a *Archive) readMarker(ctx context.Context, name string) (content string, exists bool, err error) {
	switch content, err = storage.ReadSmall(ctx, a.Store, name); {
	case errors.Is(err, storage.ErrNotFound):
		return "", false, nil
	case errors.Is(err, storage.ErrCold):
		return "", false, fmt.Errorf("%w; remove it, and the next push makes it anew", err)
	}
	return content, err == nil, err
}

// WriteMarker stores a small object durably. It leaves one alone that another process wrote first.
func (a *Archive) WriteMarker(ctx context.Context, name, content string) error {
	if err := storage.Put(ctx, a.Store, name, content); !errors.Is(err, storage.ErrExists) {
		return err
	}
	return a.Store.Sync(ctx, name)
}

// NotAnArchive is the error for a store that has no layout marker.
func (a *Archive) NotAnArchive() error {
	return fmt.Errorf("%s is not an archive, for it has no %s; check the path, and that it is mounted (the first push makes that file, and any push makes it anew)",
		a.Store.Path(""), LayoutMarker)
}

// Unseal lets files that are not encrypted into the archive again.
func (a *Archive) Unseal(ctx context.Context) error { return a.Store.Remove(ctx, sealedMarker) }
