package archive

import (
	"errors"
	"fmt"
	"io"

	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/archive/stream"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/store"
	"github.com/pgcinch/pgcinch/internal/sys/spill"
)

// Verify restores every file as a fetch would, and looks for gaps along the
// timelines' histories. An error means that it could not finish.
func (a *Archive) Verify() (*Outcome, error) {
	seen, twice := map[uint32]segmentSet{}, map[walfile.Name]bool{}
	c, err := a.takeCensus(func(e entry, _ store.Info) {
		if e.name.Kind != walfile.Segment || seen[e.name.Timeline].has(e.name.Place) {
			twice[e.name] = true // or one of the few other files, which might be
			return
		}
		if seen[e.name.Timeline] == nil {
			seen[e.name.Timeline] = segmentSet{}
		}
		seen[e.name.Timeline].add(e.name.Place)
	})
	if err != nil {
		return nil, err
	}
	if !c.bound { // another tool's archive is held to its first segment
		if c.owner, c.bound, err = a.ownerOfContent(); err != nil {
			return nil, err
		}
	}
	outcome := &Outcome{}
	for _, object := range c.strangers {
		_ = outcome.note(a, object, a.unreadableForm(object))
	}
	a = a.sharingCores(a.config.Parallel)
	err = a.inParallel(c.files, func(entry) bool { return true }, func(e entry) error {
		return outcome.note(a, e.object, a.verifyEntry(e, c.markers, twice[e.name]))
	})
	if err != nil {
		return nil, err
	}
	gaps, err := a.findGaps(c)
	outcome.Problems = append(outcome.Problems, gaps...)
	outcome.sort()
	return outcome, err
}

func (a *Archive) verifyEntry(e entry, m markers, mayHaveTwin bool) error {
	if !mayHaveTwin {
		_, err := a.restoreEntry(io.Discard, e, m)
		return err
	}
	var content spill.Buffer
	defer content.Close()
	src, err := a.load(&content, e, m)
	if err != nil {
		return err
	}
	if e.name.Kind == walfile.History {
		if _, err := parseHistory(src); err != nil {
			return a.unusable(e, err)
		}
	}
	found, err := a.lookup(e.name)
	for _, twin := range found.entries {
		if twin == e {
			continue
		}
		// A twin that is damaged is named for that in its own turn.
		if err := a.compareStored(twin, src); errors.Is(err, stream.ErrDiffers) || errors.Is(err, seal.ErrOtherContent) {
			return fmt.Errorf("holds other content than %s; find out which is right, and remove the other", twin.object)
		}
	}
	return err
}
