package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/pgcinch/pgcinch/internal/storage"
)

var (
	// ErrRefused marks an archive that is not for this cluster, or not for these keys.
	ErrRefused = errors.New("refused")
	// ErrNoRecipient means that an archive is encrypted, and there is no public key to write with.
	ErrNoRecipient = errors.New("is encrypted")
)

// A Survey works out from an archive's files what its markers should say. That is needed where
// another tool wrote the files, or where a bucket's lifecycle rule has expired the markers.
type Survey func(context.Context) (Markers, error)

// Admit readies the archive for a file that names no cluster. It makes the store an
// archive if it is not one yet, and keeps plain files out of an encrypted one.
func (a *Archive) Admit(ctx context.Context, survey Survey) (Markers, error) {
	m, err := a.readMarkersAndProbe(ctx)
	if err == nil && m.Layout == 0 {
		m, err = a.initialise(ctx, m, survey)
	}
	if err == nil && m.Sealed && !a.writesSealed() {
		err = a.needsRecipient()
	}
	return m, err
}

func (a *Archive) writesSealed() bool { return a.Keys.Encrypts() || a.takesSealed }

func (a *Archive) needsRecipient() error {
	return fmt.Errorf("%w: the archive %s %w", ErrRefused, a.Store.Path(""), ErrNoRecipient)
}

func (a *Archive) readMarkersAndProbe(ctx context.Context) (m Markers, err error) {
	probed := !a.Store.Capabilities().UnprovenCreate
	var requests errgroup.Group
	if !probed {
		requests.Go(func() error {
			_, err := a.Store.Stat(ctx, a.probedMarker())
			if probed = err == nil; errors.Is(err, storage.ErrNotFound) {
				return nil
			}
			return err
		})
	}
	m, err = a.ReadMarkers(ctx)
	if err = cmp.Or(err, requests.Wait()); err != nil || probed {
		return m, err
	}
	if err := storage.CheckNeverReplaces(ctx, a.Store); err != nil {
		return m, err
	}
	return m, a.WriteMarker(ctx, a.probedMarker(), probedContent)
}

func (a *Archive) initialise(ctx context.Context, m Markers, survey Survey) (Markers, error) {
	found, err := survey(ctx)
	if err != nil {
		return m, err
	}
	if found.Sealed && !a.writesSealed() {
		return m, a.needsRecipient()
	}
	if err := a.WriteMarker(ctx, LayoutMarker, cmp.Or(found.Layout, NewestLayout).content()); err != nil {
		return m, err
	}
	return a.ReadMarkers(ctx) // another process may have been quicker
}

// Bind is Admit for the files of a cluster. It ties the archive to that cluster, or makes sure that it is tied to it.
func (a *Archive) Bind(ctx context.Context, systemID uint64, survey Survey) (Markers, error) {
	once := sync.OnceValues(func() (Markers, error) { return survey(ctx) })
	m, err := a.Admit(ctx, func(context.Context) (Markers, error) { return once() })
	if err == nil && !m.Bound {
		var found Markers
		if found, err = once(); err == nil {
			m, err = a.claim(ctx, systemID, found)
		}
	}
	switch {
	case err != nil:
		return m, err
	case m.Owner != systemID:
		return m, fmt.Errorf("%w: the cluster has system identifier %d, but the archive %s belongs to %d; give each cluster an archive of its own (a major upgrade makes a new cluster)",
			ErrRefused, systemID, a.Store.Path(""), m.Owner)
	case m.Sealed || !a.writesSealed():
		return m, nil
	}
	// This comes last, so that a stray push from another cluster cannot make the archive refuse its own.
	m.Sealed = true
	return m, a.WriteMarker(ctx, sealedMarker, sealedContent)
}

// claim writes the cluster marker. The owner may be another cluster: the winner of a
// race, or the one whose files were found there.
func (a *Archive) claim(ctx context.Context, systemID uint64, found Markers) (Markers, error) {
	if found.Bound {
		systemID = found.Owner
	}
	if err := a.WriteMarker(ctx, ClusterMarker, clusterContent(systemID)); err != nil {
		return Markers{}, err
	}
	m, err := a.ReadMarkers(ctx)
	if err == nil && !m.Bound {
		err = fmt.Errorf("%s was written, but cannot be read back", a.Store.Path(ClusterMarker))
	}
	return m, err
}
