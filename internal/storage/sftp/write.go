package sftp

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/storage/remote"
)

const (
	workFolder  = ".pgcinch-tmp"
	draftPrefix = "draft-"
	// staleAge is how long a draft must lie unchanged to count as a killed process's.
	staleAge = time.Hour
	// maxTries bounds the tries of a step whose folder is removed again each time.
	maxTries = 100
)

func (s *server) Put(ctx context.Context, name string, content remote.Content, mode remote.PutMode) error {
	return s.do(ctx, func(f folder) error {
		if mode == remote.Renew { // in place: a listing may miss a file that is renamed over
			return f.write(ctx, name, content, false)
		}
		draft := workFolder + "/" + draftPrefix + rand.Text()
		err := f.write(ctx, draft, content, true)
		if err == nil {
			s.firstWrite.Do(func() {
				if !f.canSync() {
					s.options.Logger().Warn("the SFTP server has no fsync, so a power cut there may lose the newest files", "server", s.login.address)
				}
				f.removeStaleDrafts(draft)
			})
			err = f.rename(ctx, draft, name)
		}
		if err != nil {
			_ = f.Remove(f.path(draft)) // or it goes when it is stale
			return err
		}
		if !content.Stored.IsZero() {
			// Not sooner: an old draft would be taken for a killed process's.
			_ = f.Chtimes(f.path(name), content.Stored, content.Stored)
		}
		return f.syncParents(name)
	})
}

func (f folder) canSync() bool {
	_, ok := f.HasExtension("fsync@openssh.com")
	return ok
}

// write fills a file. SSH guards the content on its way.
func (f folder) write(ctx context.Context, name string, content remote.Content, sync bool) error {
	return f.inParents(name, func() error {
		file, err := f.OpenFile(f.path(name), os.O_WRONLY|os.O_CREATE)
		if err != nil {
			return err
		}
		if err = unlessRefused(file.Chmod(0o600)); err == nil {
			var written int64
			written, err = file.ReadFromWithConcurrency(contextReader{ctx, content.Reader()}, 0)
			if err == nil && written != content.Size {
				err = io.ErrShortWrite
			}
		}
		if err == nil && sync && f.canSync() {
			err = file.Sync()
		}
		if err != nil {
			_ = file.Close()
			return err
		}
		return file.Close()
	})
}

type contextReader struct {
	ctx context.Context
	io.Reader
}

func (r contextReader) Read(p []byte) (int, error) {
	if err := context.Cause(r.ctx); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}

// inParents runs a step that creates name, and makes its folders when they are missing, as
// they may be again at any moment: Remove takes an empty one away.
func (f folder) inParents(name string, step func() error) error {
	err := step()
	for tries := 0; errors.Is(err, fs.ErrNotExist) && tries < maxTries; tries++ {
		if err := f.explainMissing(name, err); !errors.Is(err, storage.ErrNotFound) {
			return err
		}
		for _, parent := range slices.Backward(slices.Collect(f.parents(name))) {
			if err := f.Mkdir(parent); err == nil {
				_ = f.Chmod(parent, 0o700) // not every server has modes
			} else if errors.Is(err, fs.ErrPermission) {
				return fmt.Errorf("the folder %s cannot be made: %w", parent, err)
			}
		}
		err = step()
	}
	return err
}

// rename uses the protocol's own request, which must not replace a file. OpenSSH makes a link
// and then removes the old name. CheckNeverReplaces finds the servers that do replace.
func (f folder) rename(ctx context.Context, from, to string) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	err := f.inParents(to, func() error { return f.Rename(f.path(from), f.path(to)) })
	if isRefusal(err) {
		if _, err := f.Lstat(f.path(to)); err == nil {
			return storage.ErrExists
		} else if !isRefusal(err) {
			return err
		}
	}
	return err
}

// removeStaleDrafts takes the server's time from a draft that has just been written.
func (f folder) removeStaleDrafts(fresh string) {
	drafts, _ := f.ReadDir(f.path(workFolder)) // failures are left to the next process
	own := slices.IndexFunc(drafts, func(info fs.FileInfo) bool { return info.Name() == path.Base(fresh) })
	for _, draft := range drafts {
		if own >= 0 && strings.HasPrefix(draft.Name(), draftPrefix) && drafts[own].ModTime().Sub(draft.ModTime()) > staleAge {
			_ = f.Remove(f.path(workFolder + "/" + draft.Name()))
		}
	}
}

func (f folder) syncParents(name string) error {
	if !f.canSync() {
		return nil
	}
	for _, parent := range append(slices.Collect(f.parents(name)), f.root) {
		// OpenSSH opens a folder as it does a file. Other servers refuse.
		file, err := f.Open(parent)
		if isRefusal(err) {
			continue
		} else if err != nil {
			return err
		}
		// A file system that cannot flush a folder gives EINVAL, which arrives as another status than a failure.
		if err = file.Sync(); !isFailure(err) {
			err = unlessRefused(err)
		}
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (s *server) Sync(ctx context.Context, name string) error {
	return s.do(ctx, func(f folder) error {
		if _, err := f.statFile(name); err != nil || !f.canSync() {
			return err
		}
		file, err := f.Open(f.path(name))
		if err != nil {
			return f.explainMissing(name, err)
		}
		if err := errors.Join(file.Sync(), file.Close()); err != nil {
			return err
		}
		return f.syncParents(name)
	})
}

func (s *server) Move(ctx context.Context, from, to string) error {
	return s.do(ctx, func(f folder) error {
		if _, err := f.statFile(from); err != nil {
			return err
		}
		if err := f.rename(ctx, from, to); err != nil {
			return err
		}
		if err := f.syncParents(to); err != nil {
			return err
		}
		f.removeEmptyParents(from)
		return f.syncParents(from)
	})
}

func (s *server) Remove(ctx context.Context, names []string) (int, error) {
	return 1, s.do(ctx, func(f folder) error {
		if err := f.explainMissing(names[0], f.Remove(f.path(names[0]))); err != nil && !errors.Is(err, storage.ErrNotFound) {
			return err
		}
		if len(names) == 1 || path.Dir(names[1]) != path.Dir(names[0]) {
			f.removeEmptyParents(names[0])
		}
		return nil
	})
}

// removeEmptyParents relies on the server to refuse a folder that is not empty, as the protocol demands.
func (f folder) removeEmptyParents(name string) {
	for parent := range f.parents(name) {
		if f.RemoveDirectory(parent) != nil {
			return
		}
	}
}
