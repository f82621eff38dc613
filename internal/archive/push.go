package archive

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/archive/stream"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/store"
)

// ErrConflict means that the archive holds other content under a name.
var ErrConflict = errors.New("is archived already")

// source is a file to store, which a fetch would give back.
type source struct {
	name    walfile.Name
	content *io.SectionReader
	head    xlog.PageHeader // of a segment
	key     func() (seal.ContentKey, error)
}

func newSource(name walfile.Name, content *io.SectionReader) (*source, error) {
	src := &source{name: name, content: content}
	src.key = sync.OnceValues(func() (seal.ContentKey, error) { return seal.KeyOf(src.reader()) })
	if !name.HoldsWAL() {
		return src, nil
	}
	head, err := io.ReadAll(io.LimitReader(src.reader(), xlog.LongHeaderSize))
	if err == nil {
		src.head, err = checkSegment(name, head, content.Size())
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not archived, because recovery could not use it: %w", name.Text, err)
	}
	return src, nil
}

func (s *source) reader() io.Reader { return io.NewSectionReader(s.content, 0, s.content.Size()) }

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
	return src, file, nil
}

// Push stores the file at path under its base name. Pushing the same content
// again succeeds; other content under a stored name fails. If the file is in a
// server's pg_wal, Push also stores the segments that are waiting after it.
func (a *Archive) Push(path string) error {
	src, file, err := openSource(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if isOfferedBack(src, file) {
		a.config.Log.Info("passing over an unfinished segment that came from a receiver's spool", "file", src.name.Text)
		return nil
	}
	if a.redeemReceipt(src, file) {
		return nil
	}
	// The backlog waits for this: a server that is in conflict must not fill free names.
	if err := a.admitAndConfirm(src); !errors.Is(err, store.ErrAbsent) {
		return err
	}
	return a.addWithBacklog(src, path)
}

// Put is Push for content that is not in a file.
func (a *Archive) Put(name walfile.Name, content *io.SectionReader) error {
	src, err := newSource(name, content)
	if err != nil {
		return err
	}
	if err := a.admitAndConfirm(src); !errors.Is(err, store.ErrAbsent) {
		return err
	}
	return a.add(src)
}

func (a *Archive) admitAndConfirm(src *source) error {
	if err := a.admit(src); errors.Is(err, store.ErrAbsent) {
		return errors.New(err.Error()) // a vanished marker does not make the name free
	} else if err != nil {
		return err
	}
	return a.confirmStored(src)
}

func (a *Archive) admit(src *source) error {
	if src.name.HoldsWAL() {
		return a.Bind(src.head.SystemID)
	}
	_, err := a.prepareToWrite()
	return err
}

// confirmStored returns nil if the archive already holds src durably, and
// store.ErrAbsent if the name is free.
func (a *Archive) confirmStored(src *source) error {
	for range maxRounds {
		found, err := a.lookup(src.name)
		if err != nil {
			return err
		}
		if len(found.entries) == 0 {
			return store.ErrAbsent
		}
		if err := a.confirm(src, found.entries...); !errors.Is(err, store.ErrAbsent) {
			return err
		}
	}
	return fmt.Errorf("%s: %w", src.name.Text, errRestless)
}

// confirm returns nil if each entry holds src durably, and store.ErrAbsent if one has gone.
func (a *Archive) confirm(src *source, entries ...entry) error {
	for _, e := range entries {
		switch err := a.compareStored(e, src); {
		case errors.Is(err, stream.ErrDiffers), errors.Is(err, seal.ErrOtherContent):
			return fmt.Errorf("%s %w and %w; the stored copy is kept: find out whether two servers write to this archive",
				src.name.Text, ErrConflict, describeDifference(err))
		case err != nil:
			return withAdvice(err, "move it out of the archive, and the next push will store a good copy")
		}
		if err := a.store.Sync(e.object); err != nil {
			return err
		}
	}
	return nil
}

func describeDifference(err error) error {
	if errors.Is(err, seal.ErrOtherContent) {
		return fmt.Errorf("%w (or the header of the encrypted copy is damaged)", stream.ErrDiffers)
	}
	return err
}

// compareStored needs no private key, unless another program encrypted the file.
func (a *Archive) compareStored(e entry, src *source) error {
	open := func() (io.ReadCloser, error) { return a.store.Get(e.object) }
	err := a.compare(e, open, src, src.decrypt)
	if errors.Is(err, seal.ErrForeign) {
		return a.compare(e, open, src, a.config.Keys.Decrypt)
	}
	return err
}

func (s *source) decrypt(sealed io.Reader) (io.Reader, error) {
	key, err := s.key()
	if err != nil {
		return nil, err
	}
	return key.Decrypt(sealed)
}

// compare restores a stored file as a fetch would, and compares it with src.
func (a *Archive) compare(e entry, open func() (io.ReadCloser, error), src *source, decrypt decrypter) error {
	stored, err := open()
	if err != nil {
		return err
	}
	defer stored.Close()
	comparer := stream.NewComparer(src.content)
	if _, err := a.restore(comparer, e, stored, decrypt); err != nil {
		return err
	}
	return comparer.Result()
}

// add stores src under a name that was free.
func (a *Archive) add(src *source) error {
	own := a.entryFor(src.name)
	upload, err := a.prepare(own, src)
	if err != nil {
		return err
	}
	defer upload.Discard()
	switch err := upload.Commit(); {
	case errors.Is(err, store.ErrExists): // another process was quicker
		return a.confirmStored(src)
	case err != nil:
		return err
	}
	return a.yieldToRivals(own, src)
}

// yieldToRivals settles a race with a process that uses another codec, and so
// another name. Of two that differ, at least one sees the other and withdraws.
func (a *Archive) yieldToRivals(own entry, src *source) error {
	found, err := a.lookupSpelt(src.name, src.name.Text)
	if err != nil {
		return err
	}
	err = a.confirm(src, slices.DeleteFunc(found.entries, func(e entry) bool { return e == own })...)
	switch {
	case errors.Is(err, ErrConflict):
		return errors.Join(err, a.store.Remove(own.object))
	case errors.Is(err, store.ErrAbsent):
		return a.confirmStored(src)
	}
	return err
}
