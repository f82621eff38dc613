// Package store keeps named objects in a folder or in S3. An object appears
// whole and durable, and is never replaced.
package store

import (
	"errors"
	"io"
	"iter"
	"time"

	"github.com/pgcinch/pgcinch/internal/sys/durable"
)

var (
	// ErrAbsent means that the store answered, and has no object of that name.
	ErrAbsent = errors.New("no such file")
	// ErrExists means that the name is taken.
	ErrExists = errors.New("the file exists already")
	// ErrUnreachable means that a remote store gave no answer in the time for retries.
	ErrUnreachable = errors.New("gave up")
	// ErrLocked means that another process holds the store's lock.
	ErrLocked = errors.New("locked")
)

// Store is a flat set of objects. It is safe for concurrent use.
type Store interface {
	// Path says where an object is kept, for messages. The empty name stands for the store.
	Path(name string) string
	// Identity differs between any two stores that this machine can reach.
	Identity() string
	// Remote reports whether each call costs a request over the network.
	Remote() bool

	// Get opens an object. Something unreadable under that name is never ErrAbsent.
	Get(name string) (io.ReadCloser, error)
	// Lookup returns the names that are stem with one of the endings, in a time that
	// does not grow with the store. A remote store adds all others that begin with stem.
	Lookup(stem string, endings []string) ([]string, error)
	// List yields every object, in no order and in bounded memory. It ends at the first error.
	List() iter.Seq2[Object, error]

	// Create starts an object, which stays invisible until Commit. The caller defers Discard.
	Create(name string) (Upload, error)
	// Sync makes sure of an object whose writer may have died just before it was durable.
	Sync(name string) error
	// Remove deletes an object, if it is there.
	Remove(name string) error
	// Lock keeps out those who lock for another purpose, or returns ErrLocked.
	// It hinders no other call.
	Lock(purpose string) (unlock func() error, err error)
}

// Upload is an object that is being written.
type Upload interface {
	io.Writer
	// ReadBack opens what has been written so far.
	ReadBack() (io.ReadCloser, error)
	// KeepTimeOf gives the object the time of another, where the store allows that.
	KeepTimeOf(name string)
	// Commit makes the object visible and durable, or returns ErrExists.
	Commit() error
	// Discard frees what the upload holds. A committed object stays.
	Discard()
}

// Object is an entry of a listing.
type Object struct {
	Name string
	// Stat returns ErrAbsent if the object has gone since.
	Stat func() (Info, error)
}

// Info describes an object.
type Info struct {
	Size   int64
	Stored time.Time
}

// Open returns the store at location: a path, a file:// URL or s3://bucket/prefix.
// It never creates a folder or a bucket: a missing one is more likely a typing
// error or a missing mount.
func Open(location string, disk *durable.Disk, options S3Options) (Store, error) {
	bucket, path, err := parseLocation(location)
	if err != nil {
		return nil, err
	}
	if bucket != "" {
		return openS3(bucket, path, options)
	}
	return openDir(path, disk)
}

// Put stores a small object, or returns ErrExists.
func Put(s Store, name, content string) error {
	upload, err := s.Create(name)
	if err != nil {
		return err
	}
	defer upload.Discard()
	if _, err := io.WriteString(upload, content); err != nil {
		return err
	}
	return upload.Commit()
}

// ReadSmall returns the first 4 KiB of an object.
func ReadSmall(s Store, name string) (string, error) {
	object, err := s.Get(name)
	if err != nil {
		return "", err
	}
	defer object.Close()
	content, err := io.ReadAll(io.LimitReader(object, 4096))
	return string(content), err
}
