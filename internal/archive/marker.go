package archive

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"golang.org/x/sync/errgroup"

	"github.com/pgcinch/pgcinch/internal/store"
)

// LayoutVersion is the one that layoutContent names.
const LayoutVersion = 1

// The markers and their content are frozen. There are several because nothing is
// ever replaced, and the first file pushed may be one with no system identifier.
const (
	layoutMarker  = "pgcinch.archive"
	layoutContent = "pgcinch archive, layout 1\n"

	clusterMarker = "pgcinch.cluster"
	clusterLine   = "system identifier %d\n"

	sealedMarker  = "pgcinch.encrypted"
	sealedContent = "new files must be encrypted with age\n"
)

func clusterContent(systemID uint64) string {
	line := fmt.Sprintf(clusterLine, systemID)
	return fmt.Sprintf("%scrc32 %08x\n", line, crc32.ChecksumIEEE([]byte(line)))
}

// markers says which markers an archive has.
type markers struct {
	initialised bool // something has been pushed
	bound       bool // to owner, by a segment
	sealed      bool
	owner       uint64
}

// readMarkers asks for all at once, since each costs a round trip to a remote store.
func (a *Archive) readMarkers() (m markers, err error) {
	var layout, cluster string
	var requests errgroup.Group
	read := func(name string, content *string, exists *bool) {
		requests.Go(func() (err error) {
			*content, err = store.ReadSmall(a.store, name)
			if *exists = err == nil; errors.Is(err, store.ErrAbsent) {
				return nil
			}
			return err
		})
	}
	read(layoutMarker, &layout, &m.initialised)
	read(clusterMarker, &cluster, &m.bound)
	read(sealedMarker, new(string), &m.sealed)
	if err := requests.Wait(); err != nil {
		return m, err
	}
	if m.initialised && layout != layoutContent {
		return m, fmt.Errorf("%s is damaged, or comes from a newer pgcinch; upgrade, or else remove it and push a segment again", a.store.Path(layoutMarker))
	}
	if _, err := fmt.Sscanf(cluster, clusterLine, &m.owner); m.bound && (err != nil || cluster != clusterContent(m.owner)) {
		return m, fmt.Errorf("%s is damaged; remove it and push a segment again", a.store.Path(clusterMarker))
	}
	return m, nil
}

// writeMarker leaves a marker alone that another process wrote first.
func (a *Archive) writeMarker(name, content string) error {
	if err := store.Put(a.store, name, content); !errors.Is(err, store.ErrExists) {
		return err
	}
	return a.store.Sync(name)
}

// ErrRefused marks an archive that is not for this cluster, or not for these keys.
var ErrRefused = errors.New("refused")

// prepareToWrite makes the store an archive if it is not one yet, and keeps
// plain files out of an encrypted one.
func (a *Archive) prepareToWrite() (markers, error) {
	m, err := a.readMarkers()
	switch {
	case err != nil:
		return m, err
	case m.sealed && !a.config.Keys.Encrypts():
		return m, fmt.Errorf("%w: the archive %s is encrypted; give its public key with --recipient", ErrRefused, a.store.Path(""))
	case m.initialised:
		return m, nil
	}
	if err := store.CheckNeverReplaces(a.store); err != nil {
		return m, err
	}
	return m, a.writeMarker(layoutMarker, layoutContent)
}

// Bind readies the archive for the segments of a cluster. It ties the archive to
// that cluster, or makes sure that it is tied to it.
func (a *Archive) Bind(systemID uint64) error {
	m, err := a.prepareToWrite()
	if err != nil {
		return err
	}
	if !m.bound {
		if m, err = a.claim(systemID); err != nil {
			return err
		}
	}
	if m.owner != systemID {
		return fmt.Errorf("%w: the WAL comes from the cluster with system identifier %d, but the archive %s belongs to %d; give each cluster an archive of its own (a major upgrade makes a new cluster)",
			ErrRefused, systemID, a.store.Path(""), m.owner)
	}
	return a.markSealed(m)
}

// markSealed comes after the check of the cluster, so that a stray push from
// another cannot make the archive refuse its own.
func (a *Archive) markSealed(m markers) error {
	if m.sealed || !a.config.Keys.Encrypts() {
		return nil
	}
	return a.writeMarker(sealedMarker, sealedContent)
}

// claim writes the cluster marker and returns the owner, who may be another: the
// winner of a race, or the cluster whose segments were there before the marker.
func (a *Archive) claim(systemID uint64) (markers, error) {
	if owner, found, err := a.ownerOfContent(); err != nil {
		return markers{}, err
	} else if found {
		systemID = owner
	}
	if err := a.writeMarker(clusterMarker, clusterContent(systemID)); err != nil {
		return markers{}, err
	}
	m, err := a.readMarkers()
	if err == nil && !m.bound {
		err = fmt.Errorf("%s was written, but cannot be read back", a.store.Path(clusterMarker))
	}
	return m, err
}

// ownerOfContent returns the system identifier of the first segment that it can read.
func (a *Archive) ownerOfContent() (systemID uint64, found bool, err error) {
	for e, err := range a.entries() {
		if err != nil {
			return 0, false, err
		}
		if !e.name.HoldsWAL() {
			continue
		}
		if head, err := a.restoreEntry(io.Discard, e, markers{}); err == nil {
			return head.SystemID, true, nil
		} else if !errors.Is(err, errUnusable) && !errors.Is(err, store.ErrAbsent) {
			return 0, false, err
		}
	}
	return 0, false, nil
}

// requireArchive fails unless the store is an archive in good order: one of
// ours with its markers, or one that another tool has filled with segments.
func (a *Archive) requireArchive() (markers, error) {
	m, err := a.readMarkers()
	if err != nil || m.initialised && m.bound {
		return m, err
	}
	foreign := false
	for e, err := range a.entries() {
		if err != nil {
			return m, err
		}
		if err := a.checkMarked(e, m); err != nil {
			// The first push may have come in the meantime.
			if now, _ := a.readMarkers(); now.initialised && now.bound {
				return now, nil
			}
			return m, err
		}
		foreign = foreign || e.name.HoldsWAL()
	}
	if !m.initialised && !foreign {
		return m, a.notAnArchive()
	}
	return m, nil
}

// checkMarked fails if an entry shows that a marker has been lost.
func (a *Archive) checkMarked(e entry, m markers) error {
	switch {
	case e.codec != Cinch:
		return nil
	case !m.initialised:
		return a.notAnArchive()
	case !m.bound && e.name.HoldsWAL():
		return fmt.Errorf("%s is missing, although the archive holds segments; push one of them again to make it anew", a.store.Path(clusterMarker))
	}
	return nil
}

func (a *Archive) notAnArchive() error {
	return fmt.Errorf("%s is not an archive, for it has no %s; check the path, and that it is mounted (the first push makes that file, and any push makes it anew)",
		a.store.Path(""), layoutMarker)
}
