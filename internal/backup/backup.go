// Package backup keeps an archive's backups. Each restores as a full one, and stores only what changed.
//
//   - A backup exists once its summary does, and that is written after all else is durable.
//   - Every chunk is decoded and compared before it is stored, and checked against its hash when it is read.
//   - Changes are found by content, never by times or positions in the WAL.
//   - No object is ever changed, so a backup that fails cannot harm an earlier one.
//
// This package knows no server. Package take fills a backup from one, and package restore makes one of a backup.
package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/retention"
	"github.com/pgcinch/pgcinch/internal/backup/bundle"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/compress/datafile"
	"github.com/pgcinch/pgcinch/internal/storage"
)

const (
	summaryFolder = archive.BackupFolder + "/"
	summarySuffix = ".json"
	pinSuffix     = ".pin"
	damagedSuffix = ".damaged"
	// maxSummarySize is room for a backup that uses every other of a million bundles.
	maxSummarySize = 16 << 20
	// leaseName is held alone by a running backup, and shared by those who remove what backups need.
	leaseName = "backup"
)

// Archive is the backups of an archive.
type Archive struct {
	core    *archive.Archive
	bundles *bundle.Reader
	// encode is a field so that tests can put a faulty codec in its place.
	encode encoder
}

type encoder func(*datafile.Coder, []byte, datafile.Chunk, datafile.Previous) ([]byte, error)

// New returns the backups of an archive.
func New(core *archive.Archive) *Archive {
	return &Archive{core, bundle.NewReader(core.Store), (*datafile.Coder).Encode}
}

// defaultThreads keeps a backup or a restore under 512 MB.
const defaultThreads = 8

func (a *Archive) threads() int {
	return cmp.Or(a.core.Threads, min(runtime.GOMAXPROCS(0), defaultThreads))
}

// Listed is a backup that exists.
type Listed struct {
	*manifest.Summary
	Pinned bool
	// Damaged means that a verification has found it so, and none has passed it since. Only List sets it.
	Damaged bool
}

// Retained returns what retention needs to know of it.
func (l Listed) Retained() retention.Backup {
	return retention.Backup{Name: l.ID.String(), Timeline: l.EndTimeline, Start: l.Start, End: l.End, Ended: l.Ended, Pinned: l.Pinned}
}

// ErrUnlisted means that a backup's summary is there, and cannot be read.
var ErrUnlisted = errors.New("cannot be read as a backup's summary")

// List returns the backups in the order in which they ended, and an ErrUnlisted for each that it has to leave out.
func (a *Archive) List(ctx context.Context) (backups []Listed, unlisted []error, _ error) {
	ids, marks, err := a.listIDs(ctx)
	if err != nil {
		return nil, nil, err
	}
	summaries, errs := make([]*manifest.Summary, len(ids)), make([]error, len(ids))
	var requests errgroup.Group
	requests.SetLimit(archive.MaxParallel / 2)
	for i, id := range ids {
		requests.Go(func() error {
			summaries[i], errs[i] = a.readSummary(ctx, id)
			return nil
		})
	}
	_ = requests.Wait()
	for i, err := range errs {
		switch {
		case err == nil:
			backups = append(backups, Listed{summaries[i], marks[markOf(ids[i], pinSuffix)], marks[markOf(ids[i], damagedSuffix)]})
		case errors.Is(err, ErrUnlisted):
			unlisted = append(unlisted, err)
		case !errors.Is(err, storage.ErrNotFound):
			return nil, nil, err
		}
	}
	slices.SortStableFunc(backups, func(a, b Listed) int { return a.Ended.Compare(b.Ended) })
	return backups, unlisted, nil
}

// listIDs returns the IDs in order, and the names of the objects beside the summaries.
func (a *Archive) listIDs(ctx context.Context) (ids []manifest.ID, marks map[string]bool, _ error) {
	marks = map[string]bool{}
	for object, err := range a.core.Store.List(ctx, summaryFolder, "") {
		if err != nil {
			return nil, nil, err
		}
		suffix := path.Ext(object.Name)
		switch id, err := manifest.ParseID(strings.TrimSuffix(path.Base(object.Name), suffix)); {
		case err == nil && suffix == summarySuffix:
			ids = append(ids, id)
		case err == nil:
			marks[markOf(id, suffix)] = true
		}
	}
	slices.Sort(ids)
	return ids, marks, nil
}

func summaryObject(id manifest.ID) string { return summaryFolder + id.String() + summarySuffix }

func (a *Archive) readSummary(ctx context.Context, id manifest.ID) (*manifest.Summary, error) {
	unlisted := func(cause error) error {
		return fmt.Errorf("%s %w: %w", a.core.Store.Path(summaryObject(id)), ErrUnlisted, cause)
	}
	stored, err := a.core.Store.Get(ctx, summaryObject(id))
	if errors.Is(err, storage.ErrCold) {
		return nil, unlisted(storage.ErrCold)
	} else if err != nil {
		return nil, err
	}
	defer stored.Close()
	content, err := io.ReadAll(io.LimitReader(stored, maxSummarySize))
	if err != nil {
		return nil, err
	}
	summary, err := manifest.DecodeSummary(content)
	if err == nil && summary.ID != id {
		err = fmt.Errorf("it is that of %s", summary.ID)
	}
	if err != nil {
		return nil, unlisted(err)
	}
	return summary, nil
}

// Exclusively runs work, which takes a backup, while no other does.
func (a *Archive) Exclusively(ctx context.Context, work func(context.Context) error) error {
	return a.core.WithLease(ctx, storage.Lease{Name: leaseName, Purpose: "backup"}, work)
}
