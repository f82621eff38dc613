package store

import (
	"context"
	"crypto/md5"
	"crypto/rand"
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

	"github.com/pgcinch/pgcinch/internal/sys/spill"
)

const lockObject = "pgcinch.lock"

// s3 is a store under a prefix of a bucket.
type s3 struct {
	client         *minio.Core
	bucket, prefix string
	retryFor       time.Duration
	pageSize       int // of listings
}

func (s *s3) Path(name string) string {
	return strings.TrimSuffix("s3://"+s.bucket+"/"+s.prefix+name, "/")
}

func (s *s3) Identity() string  { return s.client.EndpointURL().String() + " " + s.Path("") }
func (s *s3) Remote() bool      { return true }
func (s *s3) Sync(string) error { return nil } // what S3 shows is durable

func (s *s3) Get(name string) (io.ReadCloser, error) {
	d := &download{store: s, name: name}
	if err := s.retry(name, d.request); err != nil {
		return nil, err
	}
	return d, nil
}

// download reads an object, and after a broken reply asks for the rest.
type download struct {
	store        *s3
	name, etag   string
	body         io.ReadCloser // nil after a failure
	offset, size int64
}

func (d *download) request() error {
	var options minio.GetObjectOptions
	if d.offset > 0 {
		options.Set("Range", fmt.Sprintf("bytes=%d-", d.offset))
	}
	body, info, _, err := d.store.client.GetObject(context.Background(), d.store.bucket, d.store.prefix+d.name, options)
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
	err = d.store.retry(d.name, func() (err error) {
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
	if errors.Is(err, ErrAbsent) {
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

func (s *s3) Lookup(stem string, _ []string) (names []string, err error) {
	for object, err := range s.list(stem) {
		if err != nil {
			return nil, err
		}
		names = append(names, object.Name)
	}
	return names, nil
}

func (s *s3) List() iter.Seq2[Object, error] { return s.list("") }

func (s *s3) list(stem string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		for token, more := "", true; more; {
			page, err := s.listPage(stem, token)
			if err != nil {
				yield(Object{}, err)
				return
			}
			for _, item := range page.Contents {
				info := Info{Size: item.Size, Stored: item.LastModified}
				name := strings.TrimPrefix(item.Key, s.prefix) // empty for the "folder" that consoles make
				if name != "" && !yield(Object{name, func() (Info, error) { return info, nil }}, nil) {
					return
				}
			}
			token, more = page.NextContinuationToken, page.IsTruncated
		}
	}
}

func (s *s3) listPage(stem, token string) (page minio.ListBucketV2Result, err error) {
	err = s.retry("", func() (err error) {
		page, err = s.client.ListObjectsV2(s.bucket, s.prefix+stem, "", token, "/", s.pageSize)
		// A proxy's web page would pass for an empty listing.
		if err == nil && (page.Name == "" || page.IsTruncated && page.NextContinuationToken == token) {
			return errors.New("the reply is not a listing of the bucket")
		}
		return err
	})
	return page, err
}

func (s *s3) Remove(name string) error {
	err := s.retry(name, func() error {
		return s.client.RemoveObject(context.Background(), s.bucket, s.prefix+name, minio.RemoveObjectOptions{})
	})
	if errors.Is(err, ErrAbsent) {
		return nil
	}
	return err
}

// Lock cannot tell a live holder from a killed one, so it lets the same purpose in.
func (s *s3) Lock(purpose string) (unlock func() error, err error) {
	err = Put(s, lockObject, purpose)
	if errors.Is(err, ErrExists) {
		var held string
		if held, err = ReadSmall(s, lockObject); err == nil && held != purpose {
			err = fmt.Errorf("%s is %w for %q, which is running or was killed; wait for it, run it again, or remove %s", s.Path(""), ErrLocked, held, s.Path(lockObject))
		}
	}
	if err != nil {
		return nil, err
	}
	return func() error { return s.Remove(lockObject) }, nil
}

// CheckNeverReplaces makes sure that a store refuses a name that is taken. Some
// S3 servers ignore the condition on a write.
func CheckNeverReplaces(s Store) error {
	if !s.Remote() {
		return nil
	}
	probe := "pgcinch.probe-" + rand.Text()
	if err := Put(s, probe, "1"); err != nil && !errors.Is(err, ErrExists) {
		return err
	}
	defer s.Remove(probe) //nolint:errcheck // a writer need not have the right to delete
	switch err := Put(s, probe, "2"); {
	case err == nil:
		return fmt.Errorf("the server of %s ignores conditional writes (If-None-Match), so it could replace archived WAL; upgrade it or use another", s.Path(""))
	case !errors.Is(err, ErrExists):
		return err
	}
	return nil
}

func (s *s3) Create(name string) (Upload, error) { return &s3Upload{store: s, name: name}, nil }

// s3Upload is sent in one request, which S3 allows up to 5 GiB.
type s3Upload struct {
	spill.Buffer
	store *s3
	name  string
}

func (u *s3Upload) ReadBack() (io.ReadCloser, error) { return io.NopCloser(u.Content()), nil }
func (u *s3Upload) KeepTimeOf(string)                {}
func (u *s3Upload) Discard()                         { u.Close() }

// Commit can return ErrExists for our own object, if the reply to a first try was lost.
func (u *s3Upload) Commit() error {
	// The server checks both digests, so what it stores is what ReadBack gave.
	md5Sum, sha256Sum := md5.New(), sha256.New()
	size, err := io.Copy(io.MultiWriter(md5Sum, sha256Sum), u.Content())
	if err != nil {
		return err
	}
	options := minio.PutObjectOptions{DisableContentSha256: true} // which only turns chunked signing off
	options.SetMatchETagExcept("*")
	return u.store.retry(u.name, func() error {
		info, err := u.store.client.PutObject(context.Background(), u.store.bucket, u.store.prefix+u.name, u.Content(), size,
			base64.StdEncoding.EncodeToString(md5Sum.Sum(nil)), hex.EncodeToString(sha256Sum.Sum(nil)), options)
		if err == nil && info.ETag == "" {
			return errors.New("the reply has no ETag, so it does not come from an S3 server")
		}
		return err
	})
}
