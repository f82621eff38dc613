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

// ErrOlderLayout means that a destination's readers might not decode the source's files.
var ErrOlderLayout = errors.New("has an older layout than the one to copy")

// Copier brings one archive's WAL to another. It returns ErrDiverged if another server's WAL is there.
type Copier struct {
	from, to       *Archive
	source, target archive.Markers
	// anew is set if files are decoded, and encrypted to the destination's keys.
	anew bool
	// ends are the source's segments after which another may arrive, in order.
	ends []walfile.Name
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
	held, err := c.to.listFiles(ctx)
	if err != nil {
		return err
	}
	// After the listing: WAL is recorded as expired before it is removed.
	expired, err := c.to.Expired(ctx)
	if err != nil {
		return err
	}
	offered, err := c.from.listFiles(ctx)
	if err != nil {
		return err
	}
	if err := offered.agree(ctx, held); err != nil {
		return err
	}
	var missing []index.Entry
	var segments []walfile.Name
	for key, e := range offered.files {
		if e.Name.Kind == walfile.Segment && !e.IsVariant() {
			segments = append(segments, e.Name)
		}
		if _, has := held.files[key]; !has && !expired.covers(e.Name, held.ends) {
			missing = append(missing, e)
		}
	}
	slices.SortFunc(missing, func(a, b index.Entry) int {
		return cmp.Or(cmp.Compare(copyStage(a), copyStage(b)), cmp.Compare(a.Name.Place, b.Name.Place), cmp.Compare(a.Name.Text, b.Name.Text))
	})
	c.ends = openEnds(segments)
	return c.copyInOrder(ctx, missing, done)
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

// openEnds returns each timeline's last segment, and those before a gap that a parallel push may still fill.
// No timeline is known to have ended: a server may write on after another has forked from it.
func openEnds(segments []walfile.Name) (ends []walfile.Name) {
	slices.SortFunc(segments, func(a, b walfile.Name) int { return cmp.Compare(a.Text, b.Text) })
	for i, s := range segments {
		isRecent := i+maxBacklog >= len(segments) || segments[i+maxBacklog].Timeline != s.Timeline
		if isRecent && (i+1 == len(segments) || !slices.Contains(successors(s), segments[i+1])) {
			ends = append(ends, s)
		}
	}
	return ends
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

// CopyNext copies the segments that follow those of the last CopyAll, with a few requests a timeline however
// large the archives are. It reports false, and copies nothing, if only CopyAll can tell what is new.
func (c *Copier) CopyNext(ctx context.Context, done *Copied) (enough bool, _ error) {
	if len(c.ends) == 0 {
		return false, nil
	}
	if promoted, err := c.from.Has(ctx, walfile.HistoryOf(c.ends[len(c.ends)-1].Timeline+1)); promoted || err != nil {
		return false, err
	}
	var next []index.Entry
	for i, end := range c.ends {
		beforeGap := i+1 < len(c.ends) && c.ends[i+1].Timeline == end.Timeline
		for candidates := successors(end); len(candidates) > 0; {
			found, err := c.from.index.Glance(ctx, candidates[0])
			if err != nil {
				return false, err
			}
			if candidates = candidates[1:]; len(found.Entries) == 0 {
				continue
			} else if beforeGap || len(next) == maxBacklog {
				return false, nil
			}
			e := found.Entries[0]
			next, candidates, c.ends[i] = append(next, e), successors(e.Name), e.Name
		}
	}
	return true, c.copyInOrder(ctx, next, done)
}

// preparedCopy is a file that is ready to commit. Its upload is nil if there is nothing to store.
type preparedCopy struct {
	name      walfile.Name
	packed    bool // and therefore not prepared yet
	aliases   []string
	upload    storage.Upload
	unchecked bool
	err       error
}

// copyInOrder prepares files in parallel, and commits them one by one. It goes on past a damaged
// one, or else one bad segment would keep all later backups from the destination.
func (c *Copier) copyInOrder(ctx context.Context, entries []index.Entry, done *Copied) (failure error) {
	if err := c.checkLayouts(ctx); err != nil {
		return err
	}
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
	packs := packCopier{c, done, map[string]error{}}
	for ready := range queue {
		p := <-ready
		if failure == nil && p.packed {
			p.err = untilSettled(func() error { return packs.prepare(ctx, &p) })
		}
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

// checkLayouts keeps frames of newer kinds from the readers of an older layout. It reads the
// source's marker after the files were listed, since an upgrade may come at any time.
func (c *Copier) checkLayouts(ctx context.Context) error {
	if c.anew || c.target.Layout == archive.NewestLayout {
		return nil
	}
	source, err := c.from.core.ReadMarkers(ctx)
	if err == nil && source.Layout > c.target.Layout {
		err = fmt.Errorf("%w: the archive %s %w", archive.ErrRefused, c.to.core.Store.Path(""), ErrOlderLayout)
	}
	return err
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
		return c.checkRival(ctx, p.name)
	} else if err != nil {
		return err
	}
	if done.Files++; p.unchecked {
		done.Unchecked++
	}
	return nil
}

// checkRival compares a file that has reached the destination by another way. Once later
// segments were copied, the last one that both hold would no longer show a difference.
func (c *Copier) checkRival(ctx context.Context, name walfile.Name) error {
	var both [2]listing
	for i, a := range []*Archive{c.from, c.to} {
		found, err := a.index.Lookup(ctx, name)
		if err != nil || len(found.Entries) == 0 {
			return err
		}
		both[i] = listing{Archive: a, files: map[string]index.Entry{name.Text: found.Entries[0]}}
	}
	return both[0].agree(ctx, both[1])
}

// prepare looks the file up again, since a prune, a conversion or a packing may have come after the listing.
func (c *Copier) prepare(ctx context.Context, e index.Entry, p *preparedCopy) error {
	isFound := false
	if !e.IsVariant() {
		found, err := c.from.index.Lookup(ctx, e.Name)
		if err != nil {
			return err
		}
		if p.aliases, isFound = index.Aliases(e.Name), len(found.Entries) > 0; isFound {
			e = found.Entries[0]
		}
		if p.packed = e.Packed; p.packed {
			return nil
		}
		if len(found.Entries) > 1 {
			if err := c.from.checkTwins(ctx, e, found.Entries[1:], c.source); err != nil && !seal.IsKeyError(err) {
				return err
			}
		}
	}
	if err := c.prepareEntry(ctx, e, p); isFound || !errors.Is(err, errMoved) {
		return err
	}
	return nil // it has been pruned
}

func (c *Copier) prepareEntry(ctx context.Context, e index.Entry, p *preparedCopy) error {
	stored, err := c.from.storedAt(ctx, e)
	if err != nil {
		return err
	}
	if c.anew || e.Packed {
		err = c.prepareAnew(ctx, e, p)
	} else {
		err = c.prepareAsStored(ctx, e, p)
	}
	if err == nil {
		p.upload.SetTime(stored) // retention goes by it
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
	p.upload, err = c.to.core.Prepare(ctx, target.Object, target.Form, c.target.Layout, src.Content)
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
