package storage

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
)

// Put stores a small object, or returns ErrExists.
func Put(ctx context.Context, s Store, name, content string) error {
	upload, err := s.Create(ctx, name)
	if err != nil {
		return err
	}
	defer upload.Discard()
	if _, err := io.WriteString(upload, content); err != nil {
		return err
	}
	return upload.Commit(ctx)
}

// ReadSmall returns the first 4 KiB of an object.
func ReadSmall(ctx context.Context, s Store, name string) (string, error) {
	object, err := s.Get(ctx, name)
	if err != nil {
		return "", err
	}
	defer object.Close()
	content, err := io.ReadAll(io.LimitReader(object, 4096))
	return string(content), err
}

// CheckNeverReplaces makes sure that a store refuses a name that is taken.
func CheckNeverReplaces(ctx context.Context, s Store) error {
	if !s.Capabilities().UnprovenCreate {
		return nil
	}
	probe := "pgcinch.probe-" + rand.Text()
	if err := Put(ctx, s, probe, "1"); err != nil && !errors.Is(err, ErrExists) {
		return err
	}
	defer s.Remove(ctx, probe) //nolint:errcheck // a writer need not have the right to delete
	switch err := Put(ctx, s, probe, "2"); {
	case err == nil:
		return fmt.Errorf("the server of %s ignores conditional writes, as do Google Cloud Storage's S3 interface (use gs:// there), "+
			"old S3 servers and some SFTP servers, so %w", s.Path(""), ErrMayReplace)
	case !errors.Is(err, ErrExists):
		return err
	}
	return nil
}
