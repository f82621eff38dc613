package wal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/stream"
	"github.com/pgcinch/pgcinch/internal/pg/datadir"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/wal/index"
)

// source is a file to store, which a fetch would give back.
type source struct {
	*archive.Content
	name walfile.Name
	head xlog.PageHeader // of a segment
	// walDir is the folder of the file, if it came from one.
	walDir string
}

func newSource(name walfile.Name, content *io.SectionReader) (*source, error) {
	src := &source{Content: archive.NewContent(content), name: name}
	if !name.HoldsWAL() {
		return src, nil
	}
	head, err := io.ReadAll(io.LimitReader(src.Open(), xlog.LongHeaderSize))
	if err == nil {
		src.head, err = checkSegment(name, head, content.Size())
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not archived, because recovery could not use it: %w", name.Text, err)
	}
	return src, nil
}

// openSource opens a file to push. The caller closes it.
func openSource(path string) (*source, *os.File, error) {
	name, err := walfile.Parse(filepath.Base(path))
	if err != nil {
		return nil, nil, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, nil, fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	src, err := newSource(name, io.NewSectionReader(file, 0, info.Size()))
	if err != nil {
		_ = file.Close()
		return nil, nil, err
	}
	src.walDir = durable.Parent(path)
	return src, file, nil
}

// pusher stores files in an archive that has admitted them.
type pusher struct {
	*Archive
	markers archive.Markers
}

// Push stores the file at path under its base name. Pushing the same content
// again succeeds; other content under a stored name fails. If the file is in a
// server's pg_wal, Push also stores the segments that are waiting after it.
func (a *Archive) Push(ctx context.Context, path string) error {
	src, file, err := openSource(path)
	if err != nil {
		return err
	}
	defer file.Close()
	// Not for each segment of a backlog, when pg_wal may be very large.
	if src.name.Kind != walfile.Segment || !isReady(src.walDir, src.name.Next(src.Size())) {
		removeFetchDrafts(a.config.Disk, src.walDir)
	}
	if isOfferedBack(src, file) {
		a.core.Log.Info("passing over an unfinished segment that a fetch has padded", "file", src.name.Text)
		return nil
	}
	if a.redeemReceipt(ctx, src, file) {
		return nil
	}
	p, err := a.admit(ctx, src)
	if err != nil {
		return err
	}
	// The backlog waits for this: a server that is in conflict must not fill free names.
	if held, err := p.confirmHeld(ctx, src); held || err != nil {
		return err
	}
	if isStillStreamed(src) {
		return fmt.Errorf("%s %w", src.name.Text, errStillStreamed)
	}
	return p.addWithBacklog(ctx, src)
}

// Put is Push for content that is not in a file.
func (a *Archive) Put(ctx context.Context, name walfile.Name, content *io.SectionReader) error {
	src, err := newSource(name, content)
	if err != nil {
		return err
	}
	p, err := a.admit(ctx, src)
	if err != nil {
		return err
	}
	return p.store(ctx, src)
}

// admit takes the cluster of a history or .backup file from the data directory that it lies in, if any.
func (a *Archive) admit(ctx context.Context, src *source) (p pusher, err error) {
	p.Archive = a
	systemID, known := src.head.SystemID, src.name.HoldsWAL()
	if server, ok := datadir.Above(src.walDir); ok && !known && src.walDir != "" {
		control, err := server.Control()
		systemID, known = control.SystemID, err == nil
	}
	if known {
		p.markers, err = a.Bind(ctx, systemID)
	} else {
		p.markers, err = a.core.Admit(ctx, a.survey)
	}
	return p, err
}

func (p pusher) store(ctx context.Context, src *source) error {
	if held, err := p.confirmHeld(ctx, src); held || err != nil {
		return err
	}
	return p.add(ctx, src)
}

// confirmHeld reports whether the archive holds src durably. It fails if something else has the name.
func (p pusher) confirmHeld(ctx context.Context, src *source) (held bool, err error) {
	err = untilSettled(func() error {
		found, err := p.index.Glance(ctx, src.name)
		if err == nil {
			held, err = p.confirm(ctx, src, found.Entries, false)
		}
		return err
	})
	return held, err
}

// confirm fails unless each entry holds src durably, as far as a recovery can tell, or is a damaged pack.
// It reports whether a fetch would get it from one; held says that it would from another.
func (p pusher) confirm(ctx context.Context, src *source, entries []index.Entry, held bool) (bool, error) {
	hidden := false // behind a damaged pack, which a fetch prefers
	for _, e := range entries {
		err := p.compare(ctx, e, src)
		if err == nil && e.Packed && !held {
			_, err = p.checkPackSums(ctx, e.Pack())
		}
		if e.Packed && isDamage(err) { // which cannot be moved away, for it holds other segments
			p.core.Log.Warn("keeping a segment beside its damaged pack", "file", src.name.Text, "cause", err)
			hidden = hidden || !held
			continue
		}
		if errors.Is(err, stream.ErrDiffers) {
			err = p.reconcile(ctx, src, e, err)
		}
		if err == nil {
			err = p.core.Store.Sync(ctx, e.Object)
		} else if !e.Packed {
			err = withAdvice(err, "move it out of the archive, and the next push will store a good copy")
		}
		if held = true; err != nil {
			return false, orMoved(e, err)
		}
	}
	return held && !hidden, nil
}

// add stores src under a name that was free.
//
// Another process may be storing it in another form, and so as another object. A folder lets only
// one of them in. Elsewhere both files stay, for one of them may have been acknowledged: at least
// the later push fails, and so does a fetch, until someone has decided which is right.
func (p pusher) add(ctx context.Context, src *source) error {
	own := index.For(src.name, p.form(), p.markers.Layout)
	upload, err := p.core.Prepare(ctx, own.Object, own.Form, p.markers.Layout, src.Content)
	if err != nil {
		return err
	}
	defer upload.Discard()
	err = upload.Commit(ctx, index.Aliases(src.name)...)
	if err != nil && !errors.Is(err, storage.ErrExists) {
		return err
	}
	committed := err == nil
	return untilSettled(func() error {
		found, err := p.index.Lookup(ctx, src.name)
		if err != nil {
			return err
		}
		held := committed && slices.Contains(found.Entries, own)
		held, err = p.confirm(ctx, src, slices.DeleteFunc(found.Entries, func(e index.Entry) bool { return committed && e == own }), held)
		if err == nil && !held {
			return orMoved(own, storage.ErrNotFound)
		}
		return err
	})
}
