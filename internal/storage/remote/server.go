// Package remote makes a store of a server across a network. A Server only makes single
// tries in its own protocol. This package adds what all of them need: retries, bounds in time,
// resumed and checked downloads, single-writer mode and leases.
package remote

import (
	"context"
	"errors"
	"io"

	"github.com/cenkalti/backoff/v5"

	"github.com/pgcinch/pgcinch/internal/storage"
)

// Server is one kind of remote store. Names are relative to the store, and errors need not
// repeat them. An error is tried again unless it is storage.ErrNotFound, ErrExists or ErrCold,
// or comes from Final. A reply that may be a proxy's is never one of those three.
type Server interface {
	// Get opens an object from offset up to end, which is ToEnd or greater than offset.
	Get(ctx context.Context, name string, offset, end int64) (Reply, error)
	// List returns a page of a listing. It may include names that do not sort after q.After.
	List(ctx context.Context, q Query) (Page, error)
	// Put stores an object durably, and has the server check its digest.
	Put(ctx context.Context, name string, content Content, mode PutMode) error
	// Remove deletes the first of names, or more, and returns how many are gone.
	Remove(ctx context.Context, names []string) (int, error)
	Close() error
}

// FileServer is a Server with the capability Folders.
type FileServer interface {
	Server
	Stat(ctx context.Context, name string) (storage.Info, error)
	Sync(ctx context.Context, name string) error
	Move(ctx context.Context, from, to string) error
}

// ToEnd stands for the end of an object.
const ToEnd = -1

// Reply is an object that has been opened.
type Reply struct {
	Body    io.ReadCloser
	Offset  int64  // of Body in the object
	Size    int64  // of the whole object
	Version string // changes with the content
	CRC32C  string // of the whole object, as in Content; empty if the server has none
}

// Query asks for a page of the listing that storage.Store.List describes.
type Query struct {
	Prefix, After string
	Token         string // the Next of the page before
	Limit         int
}

// Page is a part of a listing.
type Page struct {
	Entries []Entry
	Next    string // empty on the last page
}

// Entry is an object or a folder.
type Entry struct {
	Name string // a folder's ends in a slash
	storage.Info
}

// PutMode says what Put does about an object that has the name already.
type PutMode int

const (
	// IfAbsent has the server refuse, with storage.ErrExists.
	IfAbsent PutMode = iota
	// Unchecked sends no condition, since the caller has just found the name free.
	Unchecked
	// Renew writes the same content again, so that the object gets a new time. It must not
	// be missing from a listing meanwhile, and need not be durable.
	Renew
)

// Final marks an error that another try would not change.
func Final(err error) error { return backoff.Permanent(err) }

func isFinal(err error) bool {
	_, marked := errors.AsType[*backoff.PermanentError](err)
	return marked || errors.Is(err, storage.ErrNotFound) || errors.Is(err, storage.ErrExists) || errors.Is(err, storage.ErrCold)
}

// ErrTooShort means that a range lies beyond the end of its object.
var ErrTooShort = errors.New("the file ends before the range that is asked for")
