// Package s3 keeps a store in an S3 bucket.
package s3

import (
	"context"
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/pgcinch/pgcinch/internal/storage"

	"github.com/pgcinch/pgcinch/internal/sys/spill"
)

const lockObject = "pgcinch.lock"

// store is a store under a prefix of a bucket.
type store struct {
	client         *minio.Core
	bucket, prefix string
	retryFor       time.Duration
	pageSize       int // of listings
}

func (s *store) Path(name string) string {
	return strings.TrimSuffix("s3://"+s.bucket+"/"+s.prefix+name, "/")
}

func (s *store) Identity() string { return s.client.EndpointURL().String() + " " + s.Path("") }
func (s *store) Close() error     { return nil }
func (s *store) Capabilities() storage.Capabilities {
	return storage.Capabilities{Latency: true, UnprovenCreate: true}
}
func (s *store) Move(context.Context, string, string) error { return errors.ErrUnsupported }
func (s *store) Sync(context.Context, string) error         { return nil } // what S3 shows is durable

func (s *store) Get(ctx context.Context, name string) (io.ReadCloser, error) {
	d := &download{ctx: ctx, store: s, name: name}
	if err := s.retry(ctx, name, d.request); err != nil {
		return nil, err
	}
	return d, nil
}

// download reads an object, and after a broken reply asks for the rest.
type download struct {
	ctx          context.Context
	store        *store
	name, etag   string
	body         io.ReadCloser // nil after a failure
	offset, size int64
}

func (d *download) request() error {
	var options minio.GetObjectOptions
	if d.offset > 0 {
		options.Set("Range", fmt.Sprintf("bytes=%d-", d.offset))
	}
	body, info, _, err := d.store.client.GetObject(d.ctx, d.store.bucket, d.store.prefix+d.name, options)
	if err != nil {
		return err
	}
	if d.offset == 0 {
		d.etag, d.size = info.ETag, info.Size
	}
	if info.Size < 0 || info.ETag != d.etag || d.offset+info.Size != d.size {
		_ = body.Close()
		return errors.New("the reply states no length, or the object changed while it was read")
	}
	d.body = body
	return nil
}

func (d *download) Read(p []byte) (n int, err error) {
	if d.offset == d.size {
		return 0, io.EOF
	}
	err = d.store.retry(d.ctx, d.name, func() (err error) {
		if d.body == nil {
			if err := d.request(); err != nil {
				return err
			}
		}
		n, err = d.body.Read(p)
		if d.offset += int64(n); err != nil {
			_ = d.Close()
		}
		switch {
		case n > 0:
			return nil
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return errors.New("the reply was cut short")
		}
		return err
	})
	if errors.Is(err, storage.ErrNotFound) {
		err = fmt.Errorf("%s was removed while it was read", d.store.Path(d.name))
	}
	return n, err
}

func (d *download) Close() error {
	if d.body != nil {
		_ = d.body.Close() // a reply has nothing to flush
		d.body = nil
	}
	return nil
}

func (s *store) GetRange(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	info, err := s.Stat(ctx, name)
	if err != nil {
		return nil, err
	}
	if length > info.Size-offset {
		return nil, fmt.Errorf("%s has only %d bytes", s.Path(name), info.Size)
	}
	d := &download{ctx: ctx, store: s, name: name}
	if err := s.retry(ctx, name, d.request); err != nil {
		return nil, err
	}
	if _, err := io.CopyN(io.Discard, d, offset); err != nil {
		return nil, err
	}
	return struct {
		io.Reader
		io.Closer
	}{io.LimitReader(d, length), d}, nil
}

func (s *store) Stat(ctx context.Context, name string) (storage.Info, error) {
	for object, err := range s.List(ctx, name, "") {
		if err != nil {
			return storage.Info{}, err
		}
		if object.Name == name && !object.Folder {
			return object.Stat()
		}
	}
	return storage.Info{}, fmt.Errorf("%s: %w", s.Path(name), storage.ErrNotFound)
}

func (s *store) List(ctx context.Context, prefix, after string) iter.Seq2[storage.Object, error] {
	return func(yield func(storage.Object, error) bool) {
		for token, more := "", true; more; {
			var page minio.ListBucketV2Result
			err := s.retry(ctx, "", func() (err error) {
				page, err = s.client.ListObjectsV2(s.bucket, s.prefix+prefix, "", token, "/", s.pageSize)
				// A proxy's web page would pass for an empty listing.
				if err == nil && (page.Name == "" || page.IsTruncated && page.NextContinuationToken == token) {
					return errors.New("the reply is not a listing of the bucket")
				}
				return err
			})
			if err != nil {
				yield(storage.Object{}, err)
				return
			}
			for _, folder := range page.CommonPrefixes {
				page.Contents = append(page.Contents, minio.ObjectInfo{Key: folder.Prefix})
			}
			for _, item := range page.Contents {
				info := storage.Info{Size: item.Size, Stored: item.LastModified}
				name, folder := strings.CutSuffix(strings.TrimPrefix(item.Key, s.prefix), "/")
				object := storage.Object{Name: name, Folder: folder, Stat: func() (storage.Info, error) { return info, nil }}
				if len(name) >= len(prefix) && object.SortsAfter(after) && !yield(object, nil) {
					return
				}
			}
			token, more = page.NextContinuationToken, page.IsTruncated
		}
	}
}

func (s *store) Remove(ctx context.Context, names ...string) error {
	for _, name := range names {
		err := s.retry(ctx, name, func() error {
			return s.client.RemoveObject(ctx, s.bucket, s.prefix+name, minio.RemoveObjectOptions{})
		})
		if err != nil && !errors.Is(err, storage.ErrNotFound) {
			return err
		}
	}
	return nil
}

func (s *store) Lease(ctx context.Context, lease storage.Lease) (context.Context, func() error, error) {
	err := storage.Put(ctx, s, lockObject, lease.Purpose)
	if errors.Is(err, storage.ErrExists) {
		err = fmt.Errorf("%s is %w; wait, or remove %s", s.Path(""), storage.ErrLocked, s.Path(lockObject))
	}
	if err != nil {
		return nil, nil, err
	}
	return ctx, func() error { return s.Remove(context.WithoutCancel(ctx), lockObject) }, nil
}

func (s *store) Create(_ context.Context, name string) (storage.Upload, error) {
	return &upload{store: s, name: name}, nil
}

// upload is sent in one request, which S3 allows up to 5 GiB.
type upload struct {
	spill.Buffer
	store *store
	name  string
}

func (u *upload) ReadBack() (io.ReadCloser, error) { return io.NopCloser(u.Content()), nil }
func (u *upload) SetTime(time.Time)                {}
func (u *upload) Discard()                         { u.Close() }

// Commit can return storage.ErrExists for our own object, if the reply to a first try was lost.
func (u *upload) Commit(ctx context.Context, _ ...string) error {
	// The server checks both digests, so what it stores is what ReadBack gave.
	md5Sum, sha256Sum := md5.New(), sha256.New()
	size, err := io.Copy(io.MultiWriter(md5Sum, sha256Sum), u.Content())
	if err != nil {
		return err
	}
	options := minio.PutObjectOptions{DisableContentSha256: true} // which only turns chunked signing off
	options.SetMatchETagExcept("*")
	return u.store.retry(ctx, u.name, func() error {
		info, err := u.store.client.PutObject(ctx, u.store.bucket, u.store.prefix+u.name, u.Content(), size,
			base64.StdEncoding.EncodeToString(md5Sum.Sum(nil)), hex.EncodeToString(sha256Sum.Sum(nil)), options)
		if err == nil && info.ETag == "" {
			return errors.New("the reply has no ETag, so it does not come from an S3 server")
		}
		return err
	})
}
