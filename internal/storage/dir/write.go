package dir

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
)

const draftPrefix = "draft-"

func (s *store) Create(ctx context.Context, name string) (storage.Upload, error) {
	if err := checkCall(ctx, name); err != nil {
		return nil, err
	}
	drafts := s.Path(workFolder)
	if err := s.makeFolder(drafts); err != nil {
		return nil, explainRoot(s.root, err)
	}
	s.disk.RemoveStaleDrafts(drafts, draftPrefix)
	draft, err := s.disk.NewDraft(drafts, draftPrefix, 0o600)
	if err != nil {
		return nil, err
	}
	durable.GiveToOwnerOf(s.root, draft.Path())
	return &upload{Draft: draft, store: s, name: name}, nil
}

type upload struct {
	*durable.Draft
	store  *store
	name   string
	stored time.Time
}

func (u *upload) ReadBack() (io.ReadCloser, error) { return os.Open(u.Path()) }
func (u *upload) SetTime(stored time.Time)         { u.stored = stored }

func (u *upload) Commit(ctx context.Context, aliases ...string) error {
	if err := u.Sync(); err != nil {
		return err
	}
	err := u.store.publish(ctx, u.Path(), u.name, aliases, func(path string) error { return u.PublishUnsynced(path, durable.Refuse) })
	if err == nil && !u.stored.IsZero() {
		// Not sooner: an old draft would be taken for a killed process's.
		_ = os.Chtimes(u.store.Path(u.name), time.Time{}, u.stored)
	}
	return err
}

// maxRenames bounds the tries of a rename whose folder is removed again each time.
const maxRenames = 1000

// publish durably gives the file at source a name, by calling rename with the name's path.
func (s *store) publish(ctx context.Context, source, name string, aliases []string, rename func(path string) error) error {
	unlock, err := s.lockNames(ctx)
	if err != nil {
		return err
	}
	if err = s.checkFree(aliases); err == nil {
		err = s.renameInto(source, name, rename)
	}
	unlock()
	switch {
	case errors.Is(err, fs.ErrExist):
		return fmt.Errorf("%s: %w", s.Path(name), storage.ErrExists)
	case errors.Is(err, durable.ErrCannotPublish):
		return fmt.Errorf("%w; keep the archive on another file system", err)
	case err != nil:
		return err
	}
	return s.syncFolders(name)
}

func (s *store) checkFree(names []string) error {
	for _, name := range names {
		if _, err := os.Lstat(s.Path(name)); err == nil {
			return fmt.Errorf("%s: %w", s.Path(name), storage.ErrExists)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// renameInto makes the folders of name when they are missing, as they may be again at any
// moment: Remove takes an empty one away.
func (s *store) renameInto(source, name string, rename func(path string) error) error {
	err := rename(s.Path(name))
	for tries := 0; errors.Is(err, fs.ErrNotExist) && tries < maxRenames; tries++ {
		if _, err := os.Lstat(source); err != nil {
			return err
		}
		if err := s.explainMissing(name, err); !errors.Is(err, storage.ErrNotFound) {
			return err
		}
		if err = s.makeFolders(name); err == nil {
			err = rename(s.Path(name))
		}
	}
	return err
}

func (s *store) makeFolders(name string) error {
	for _, folder := range slices.Backward(slices.Collect(s.folders(name))) {
		if err := s.makeFolder(folder); err != nil {
			return err
		}
	}
	return nil
}

func (s *store) makeFolder(path string) error {
	switch err := s.disk.Mkdir(path, 0o700); {
	case err == nil:
		durable.GiveToOwnerOf(s.root, path)
	case !errors.Is(err, fs.ErrExist):
		return err
	}
	return nil
}

// syncFolders flushes all the folders above an object, even those that were there already:
// whoever made them may not have flushed them yet.
func (s *store) syncFolders(name string) error {
	for folder := range s.folders(name) {
		// A folder that has gone was empty, so the object has been removed since.
		if err := s.disk.Sync(folder); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return s.disk.Sync(s.root)
}

func (s *store) Sync(ctx context.Context, name string) error {
	if err := checkCall(ctx, name); err != nil {
		return err
	}
	if err := s.disk.Sync(s.Path(name)); err != nil {
		return s.explainMissing(name, err)
	}
	return s.syncFolders(name)
}

func (s *store) Remove(ctx context.Context, names ...string) error {
	for i, name := range names {
		if err := checkCall(ctx, name); err != nil {
			return err
		}
		if err := s.disk.Remove(s.Path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if i+1 == len(names) || durable.Parent(names[i+1]) != durable.Parent(name) {
			s.removeEmptyFolders(name)
		}
	}
	return nil
}

// removeEmptyFolders leaves links alone, which Remove would delete whatever lies behind them.
func (s *store) removeEmptyFolders(name string) {
	for folder := range s.folders(name) {
		if info, err := os.Lstat(folder); err == nil && (!info.IsDir() || s.disk.Remove(folder) != nil) {
			return
		}
	}
}

func (s *store) Move(ctx context.Context, from, to string) error {
	if _, err := s.Stat(ctx, from); err != nil {
		return err
	}
	if err := storage.CheckName(to); err != nil {
		return err
	}
	// With a link, the old name goes only when the new one is durable. A rename between
	// folders leaves that order to the file system.
	source, linked := s.Path(from), false
	err := s.publish(ctx, source, to, nil, func(path string) error {
		err := s.disk.Link(source, path)
		if linked = err == nil; errors.Is(err, errors.ErrUnsupported) || errors.Is(err, fs.ErrPermission) {
			return s.disk.RenameNoReplace(source, path)
		}
		return err
	})
	if err != nil {
		return err
	}
	if linked {
		if err := s.disk.Remove(source); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	s.removeEmptyFolders(from)
	return s.syncFolders(from)
}
