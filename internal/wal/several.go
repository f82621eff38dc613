package wal

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
)

// Several are archives of one cluster, in the order in which they are preferred. There is at least one.
type Several []Member

// Member is one of Several.
type Member struct {
	// Archive is nil if it could not be opened, and Err then says why.
	Archive *Archive
	Err     error
	// Detach takes the place of FetchOptions.Detach.
	Detach func(lock *os.File) error
}

// Push stores a file in each archive that takes it, and fails unless all do.
func (s Several) Push(ctx context.Context, path string) error {
	errs := make([]error, len(s))
	for i, m := range s {
		if errs[i] = m.Err; m.Err == nil {
			errs[i] = m.Archive.Push(ctx, path)
		}
	}
	return s.Failure(errs)
}

// Failure joins the errors of the archives, of which errs has one or nil for each.
func (s Several) Failure(errs []error) error {
	if len(s) == 1 {
		return errs[0]
	}
	var named []error
	for i, err := range errs {
		if err != nil {
			named = append(named, fmt.Errorf("archive %d of %d: %w", i+1, len(s), err))
		}
	}
	return errors.Join(named...)
}

// Fetch restores a file from the first archive that gives it. It returns ErrAbsent only if each one proves that.
func (s Several) Fetch(ctx context.Context, name, dest string, options FetchOptions) error {
	if m := s[0]; len(s) == 1 && m.Err == nil {
		options.Detach = m.Detach
		return m.Archive.Fetch(ctx, name, dest, options)
	}
	fetchers := make([]*fetcher, len(s)) // nil for an archive that is not open
	for i, m := range s {
		if m.Err != nil {
			continue
		}
		var err error
		options.Detach = m.Detach
		if fetchers[i], err = m.Archive.newFetcher(name, dest, options); err != nil {
			return err
		}
		// All caches come first, so that an archive that is down does not delay each segment.
		if fetchers[i].takePrefetched(ctx) {
			return nil
		}
	}
	err := s.fetchWithPatience(ctx, fetchers)
	if errors.Is(err, ErrAbsent) && fetchers[0].wanted.Kind == walfile.Partial {
		for _, f := range fetchers {
			f.wanted = f.wanted.AsReceived()
		}
		err = s.fetchWithPatience(ctx, fetchers)
	}
	if errors.Is(err, ErrAbsent) {
		return fmt.Errorf("%s is %w, nor in any other that was named", name, ErrAbsent)
	}
	return err
}

// fetchWithPatience waits for as long as the only failures are gaps that may be about to fill.
func (s Several) fetchWithPatience(ctx context.Context, fetchers []*fetcher) error {
	isLasting := func(err error) bool {
		gap, ok := errors.AsType[*gapError](err)
		return err != nil && (!ok || !gap.mayFill)
	}
	for began := time.Now(); ; time.Sleep(gapPoll) {
		errs := make([]error, len(s))
		if err := s.fetchOnce(ctx, fetchers, errs); !errors.Is(err, errSomeFailed) {
			return err
		}
		if slices.ContainsFunc(errs, isLasting) || time.Since(began) > gapWait {
			return s.Failure(errs)
		}
	}
}

var errSomeFailed = errors.New("an archive has failed")

// fetchOnce asks all archives for the stored file, and only then asks each to prove that it has none.
// It leaves their failures in errs. An unfinished segment comes last of all, since a recovery ends with it.
func (s Several) fetchOnce(ctx context.Context, fetchers []*fetcher, errs []error) error {
	for i, m := range s {
		errs[i] = m.Err
	}
	var padded spooled
	defer padded.close()
	for _, storedOnly := range []bool{true, false} {
		for i, f := range fetchers {
			if errs[i] != nil {
				continue
			}
			f.storedOnly, f.padded = storedOnly, &padded
			switch err := untilSettled(func() error { return f.lookAndServe(ctx) }); {
			case err == nil:
				if failure := s.Failure(errs); failure != nil {
					f.core.Log.Warn("serving a file from another archive", "file", f.wanted.Text, "from", f.core.Store.Path(""), "cause", failure)
				}
				return nil
			case !errors.Is(err, ErrAbsent):
				errs[i] = err
			}
		}
	}
	switch {
	case errors.Join(errs...) != nil:
		return errSomeFailed
	case padded.usable():
		return fetchers[0].serveSpooled(&padded)
	}
	return ErrAbsent
}
