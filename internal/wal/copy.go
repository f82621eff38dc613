package wal

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/sys/spill"
	"github.com/pgcinch/pgcinch/internal/sys/workers"
	"github.com/pgcinch/pgcinch/internal/wal/index"
)

// Copier brings one archive's WAL to another. It takes a name that the destination has for the same file.
type Copier struct {
	from, to       *Archive
	source, target archive.Markers
	// anew is set if files are decoded, and encrypted to the destination's keys.
	anew bool
	// newest is the source's last segment, or zero if a file may yet arrive before that.
	newest walfile.Name
}

// Copied is what a Copier has done.
type Copied struct {
	Files int64
	// Unchecked are those of Files that no private key opened.
	Unchecked int64
	// Damaged has an error for each file that was left out.
	Damaged []error
}

// NewCopier gives the destination its markers. It refuses the archive of another cluster.
func NewCopier(ctx context.Context, from, to *Archive, anew bool) (_ *Copier, err error) {
	if from.core.Store.Identity() == to.core.Store.Identity() {
		return nil, fmt.Errorf("%s cannot be copied to itself; name another archive", to.core.Store.Path(""))
	}
	c := &Copier{from: from.sharingCores(from.core.Parallel), to: to.sharingCores(to.core.Parallel), anew: anew}
	if c.source, err = from.requireArchive(ctx); err != nil {
		return nil, err
	}
	if c.target, err = to.core.BindCopy(ctx, c.source, to.survey); err == nil && anew {
		err = to.core.MarkRekeyed(ctx)
	}
	return c, err
}

// CopyAll lists both archives, and copies what the destination lacks and has not expired.
func (c *Copier) CopyAll(ctx context.Context, done *Copied) error {
	held, ends, err := c.to.names(ctx)
	if err != nil {
		return err
	}
	// After the listing: WAL is recorded as expired before it is removed.
	expired, err := c.to.Expired(ctx)
	if err != nil {
		return err
	}
	var missing []index.Entry
	var segments []walfile.Name
	for e, err := range c.from.index.Entries(ctx) {
		if err != nil {
			return err
		}
		if e.Name.Kind == walfile.Segment && !e.IsVariant() {
			segments = append(segments, e.Name)
		}
		if key := copyKey(e); !held[key] && !expired.covers(e.Name, ends) {
			held[key], missing = true, append(missing, e)
		}
	}
	slices.SortFunc(missing, func(a, b index.Entry) int {
		return cmp.Or(cmp.Compare(copyStage(a), copyStage(b)), cmp.Compare(a.Name.Place, b.Name.Place), cmp.Compare(a.Name.Text, b.Name.Text))
	})
	c.newest = settledEnd(segments)
	return c.copyInOrder(ctx, missing, done)
}

// names also returns the place of each timeline's last segment.
func (a *Archive) names(ctx context.Context) (names map[string]bool, ends map[uint32]uint64, _ error) {
	names, ends = map[string]bool{}, map[uint32]uint64{}
	for e, err := range a.index.Entries(ctx) {
		if err != nil {
			return nil, nil, err
		}
		if names[copyKey(e)] = true; e.Name.Kind == walfile.Segment {
			ends[e.Name.Timeline] = max(ends[e.Name.Timeline], e.Name.Place)
		}
	}
	return names, ends, nil
}

// copyKey is the same for a file in any form and layout.
func copyKey(e index.Entry) string {
	if e.IsVariant() {
		stem, _ := archive.CutForm(e.Object)
		return stem
	}
	return e.Name.Text
}

// copyStage puts history files first, so that no recovery follows a timeline past a
// fork, and .backup files last, so that none names WAL that is still to come.
func copyStage(e index.Entry) int {
	switch e.Name.Kind {
	case walfile.History:
		return 0
	case walfile.Backup:
		return 2
	default:
		return 1
	}
}

// settledEnd returns the last segment of the last timeline, unless a parallel push may still fill a gap before it.
func settledEnd(segments []walfile.Name) walfile.Name {
	if len(segments) == 0 {
		return walfile.Name{}
	}
	slices.SortFunc(segments, func(a, b walfile.Name) int { return cmp.Compare(a.Text, b.Text) })
	segments = slices.Compact(segments)
	for i := max(1, len(segments)-maxBacklog); i < len(segments); i++ {
		if before := segments[i-1]; before.Timeline == segments[i].Timeline && !slices.Contains(successors(before), segments[i]) {
			return walfile.Name{}
		}
	}
	return segments[len(segments)-1]
}

// successors are the names that may follow a segment, whatever its size, the likelier first.
func successors(segment walfile.Name) []walfile.Name {
	const smallest, largest = 1 << 20, 1 << 30
	var names []walfile.Name
	for size := int64(smallest); size <= largest && int64(uint32(segment.Place)) < 1<<32/size; size *= 2 {
		names = append(names, segment.Next(size))
	}
	return slices.Compact(names)
}

// CopyNext copies the segments that follow those of the last CopyAll, with a few requests however
// large the archives are. It reports false, and does nothing, if only CopyAll can tell what is new.
func (c *Copier) CopyNext(ctx context.Context, done *Copied) (enough bool, _ error) {
	if c.newest.Text == "" {
		return false, nil
	}
	if promoted, err := c.from.Has(ctx, walfile.HistoryOf(c.newest.Timeline+1)); promoted || err != nil {
		return false, err
	}
	var next []index.Entry
	for candidates := successors(c.newest); len(candidates) > 0 && len(next) <= maxBacklog; {
		found, err := c.from.index.Lookup(ctx, candidates[0])
		if err != nil {
			return false, err
		}
		if candidates = candidates[1:]; len(found.Entries) > 0 {
			next, candidates = append(next, found.Entries[0]), successors(found.Entries[0].Name)
		}
	}
	if len(next) == 0 || len(next) > maxBacklog {
		return len(next) == 0, nil
	}
	c.newest = next[len(next)-1].Name
	return true, c.copyInOrder(ctx, next, done)
}

// preparedCopy is a file that is ready to commit. Its upload is nil if there is nothing to store.
type preparedCopy struct {
	name      walfile.Name
	aliases   []string
	upload    storage.Upload
	unchecked bool
	err       error
}

// copyInOrder prepares files in parallel, and commits them one by one. It goes on past a damaged
// one, or else one bad segment would keep all later backups from the destination.
func (c *Copier) copyInOrder(ctx context.Context, entries []index.Entry, done *Copied) (failure error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	queue := make(chan chan preparedCopy, c.to.core.Parallel-1)
	go func() {
		defer close(queue)
		for _, e := range entries {
			ready := make(chan preparedCopy, 1)
			if queue <- ready; ctx.Err() != nil {
				ready <- preparedCopy{err: context.Cause(ctx)}
				return
			}
			go func() {
				p := preparedCopy{name: e.Name}
				p.err = workers.Catch(func() error { return untilSettled(func() error { return c.prepare(ctx, e, &p) }) })
				ready <- p
			}()
		}
	}()
	for ready := range queue {
		p := <-ready
		if failure == nil {
			if failure = c.commit(ctx, p, done); failure != nil {
				stop()
			}
		}
		if p.upload != nil {
			p.upload.Discard()
		}
	}
	return failure
}

func (c *Copier) commit(ctx context.Context, p preparedCopy, done *Copied) error {
	if errors.Is(p.err, archive.ErrUnusable) && !seal.IsKeyError(p.err) || errors.Is(p.err, storage.ErrCold) {
		done.Damaged = append(done.Damaged, p.err)
		return nil
	} else if p.err != nil || p.upload == nil {
		return p.err
	}
	err := p.upload.Commit(ctx, p.aliases...)
	if errors.Is(err, storage.ErrExists) { // a push or another copy was quicker
		return nil
	} else if err != nil {
		return err
	}
	if done.Files++; p.unchecked {
		done.Unchecked++
	}
	return nil
}

// prepare looks the file up again, since a prune or a conversion may have come after the listing.
func (c *Copier) prepare(ctx context.Context, e index.Entry, p *preparedCopy) error {
	if !e.IsVariant() {
		found, err := c.from.index.Lookup(ctx, e.Name)
		if err != nil {
			return err
		}
		if p.aliases = index.Aliases(e.Name); len(found.Entries) > 0 {
			e = found.Entries[0]
		}
		if len(found.Entries) > 1 {
			if err := c.from.checkTwins(ctx, e, found.Entries[1:], c.source); err != nil && !seal.IsKeyError(err) {
				return err
			}
		}
	}
	info, err := c.from.core.Store.Stat(ctx, e.Object)
	if errors.Is(err, storage.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	if c.anew {
		err = c.prepareAnew(ctx, e, p)
	} else {
		err = c.prepareAsStored(ctx, e, p)
	}
	if err == nil {
		p.upload.SetTime(info.Stored) // retention goes by it
	}
	return orMoved(e, err)
}

func (c *Copier) prepareAnew(ctx context.Context, e index.Entry, p *preparedCopy) error {
	var content spill.Buffer
	defer content.Close()
	src, err := c.from.load(ctx, &content, e, c.source)
	if err != nil {
		return err
	}
	target := e.As(c.to.form(), c.target.Layout)
	p.upload, err = c.to.core.Prepare(ctx, target.Object, target.Form, src.Content)
	return err
}

func (c *Copier) prepareAsStored(ctx context.Context, e index.Entry, p *preparedCopy) (err error) {
	p.upload, err = c.to.core.PrepareCopy(ctx, e.As(e.Form, c.target.Layout).Object, c.from.core, e.Object, func(stored io.Reader) error {
		whole := bufio.NewReader(stored)
		if head, _ := whole.Peek(64); e.Sealed && !seal.IsSealed(head) {
			return c.from.core.Unusable(e.Object, errors.New("it is not an age file"))
		}
		_, err := c.from.restore(io.Discard, e, whole, c.source)
		if p.unchecked = seal.IsKeyError(err); p.unchecked {
			return nil
		}
		return err
	})
	return err
}
