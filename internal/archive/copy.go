package archive

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"

	"github.com/pgcinch/pgcinch/internal/storage"
)

// This file is for an archive that is filled from another.

const (
	rekeyedMarker  = "pgcinch.rekeyed"
	rekeyedContent = "copies must be encrypted anew\n"
)

// ErrRekeyed means that an archive was given keys of its own, and is offered files under others.
var ErrRekeyed = errors.New("was encrypted anew when it was copied")

// BindCopy is Bind for the files of an archive that has some markers. Unless this one has
// public keys, the files come as they are stored, so an encrypted archive needs none.
func (a *Archive) BindCopy(ctx context.Context, source Markers, survey Survey) (m Markers, err error) {
	_, rekeyed, err := a.readMarker(ctx, rekeyedMarker)
	if err != nil {
		return m, err
	} else if rekeyed && !a.Keys.Encrypts() {
		return m, fmt.Errorf("%w: the archive %s %w", ErrRefused, a.Store.Path(""), ErrRekeyed)
	}
	if !source.Bound {
		return m, errors.New("the archive to copy holds no segment that can be read; try again after its first push")
	}
	taker := *a
	taker.takesSealed = source.Sealed
	return taker.Bind(ctx, source.Owner, survey)
}

// MarkRekeyed makes BindCopy demand public keys from now on.
func (a *Archive) MarkRekeyed(ctx context.Context) error {
	return a.WriteMarker(ctx, rekeyedMarker, rekeyedContent)
}

// PrepareCopy reads an object of another archive into an upload, and shows check what a commit would store.
func (a *Archive) PrepareCopy(ctx context.Context, object string, from *Archive, original string, check func(io.Reader) error) (storage.Upload, error) {
	stored, err := from.Store.Get(ctx, original)
	if err != nil {
		return nil, err
	}
	defer stored.Close()
	upload, err := a.Store.Create(ctx, object)
	if err != nil {
		return nil, err
	}
	var written io.ReadCloser
	if _, err = io.Copy(upload, stored); err == nil {
		written, err = upload.ReadBack()
	}
	if err == nil {
		err = errors.Join(check(written), written.Close())
	}
	if err != nil {
		upload.Discard()
		return nil, err
	}
	return upload, nil
}

// CopyOnce stores an object of another archive under the same name, or makes sure that it is there already.
func (a *Archive) CopyOnce(ctx context.Context, from *Archive, object string, check func(stored []byte) error) error {
	var digest [sha256.Size]byte
	upload, err := a.PrepareCopy(ctx, object, from, object, func(r io.Reader) error {
		stored, err := io.ReadAll(r)
		if digest = sha256.Sum256(stored); err != nil {
			return err
		}
		return check(stored)
	})
	if err != nil {
		return err
	}
	defer upload.Discard()
	if err := upload.Commit(ctx); !errors.Is(err, storage.ErrExists) {
		return err
	}
	held, err := a.Store.Get(ctx, object)
	if err != nil {
		return err
	}
	defer held.Close()
	heldDigest := sha256.New()
	if _, err := io.Copy(heldDigest, held); err != nil {
		return err
	}
	if !bytes.Equal(heldDigest.Sum(nil), digest[:]) {
		return a.Unusable(object, fmt.Errorf("it differs from %s; verify both archives", from.Store.Path(object)))
	}
	return a.Store.Sync(ctx, object)
}
