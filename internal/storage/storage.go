// Package storage is the interface to the places where an archive can be kept. Its
// subpackages implement it, and package location picks one by URL.
//
// An object appears whole and durable, and is never replaced. Its name is a relative
// path with slashes, and without empty, "." or ".." parts. Folders need not be made
// or removed: they come and go with their objects.
package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"
)

var (
	// ErrNotFound means that the store answered, and has no object of that name.
	ErrNotFound = errors.New("no such file")
	// ErrExists means that the name is taken.
	ErrExists = errors.New("the file exists already")
	// ErrCold means that an object is in a storage class, such as Glacier, from which
	// it has to be brought back before it can be read.
	ErrCold = errors.New("it is in cold storage")
	// ErrUnreachable means that the store gave no answer in the time for retries.
	ErrUnreachable = errors.New("gave up")
	// ErrLocked means that another process holds a lease.
	ErrLocked = errors.New("locked")
	// ErrMayReplace means that the server has no way to refuse a name that is taken.
	ErrMayReplace = errors.New("it could replace an archived file")
)

// Store is a set of named objects. It is safe for concurrent use.
type Store interface {
	// Path says where an object is kept, for messages. The empty name stands for the store.
	Path(name string) string
	// Identity differs between any two stores that this machine can reach.
	Identity() string
	Capabilities() Capabilities

	// Get opens an object. Something unreadable under that name is never ErrNotFound.
	Get(ctx context.Context, name string) (io.ReadCloser, error)
	// GetRange opens length bytes of an object. Either it or the reader fails if the object ends sooner.
	GetRange(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error)
	// Stat describes an object, or returns ErrNotFound as surely as Get does.
	Stat(ctx context.Context, name string) (Info, error)
	// List yields the objects and folders whose names begin with prefix, have no slash after
	// it, and sort after the name after, which may be empty. A folder sorts as if it ended in
	// a slash. They come in no order and in bounded memory. The first error ends them.
	// A missing folder is empty, but a missing store is an error.
	List(ctx context.Context, prefix, after string) iter.Seq2[Object, error]

	// Create starts an object, which stays invisible until Commit. The caller defers Discard.
	Create(ctx context.Context, name string) (Upload, error)
	// Sync makes sure of an object whose writer may have died just before it was durable.
	Sync(ctx context.Context, name string) error
	// Remove deletes the objects that are there. If the process is killed meanwhile, those
	// that are left are the last of names.
	Remove(ctx context.Context, names ...string) error
	// Move renames an object durably, or returns ErrExists. It is under one name or both at
	// every moment. Only a store with the capability Folders has it; others return errors.ErrUnsupported.
	Move(ctx context.Context, from, to string) error

	// Lease keeps out those who ask for a conflicting lease, or returns ErrLocked. It hinders
	// no other call. The lease of a killed process expires, and Lease waits for that. The
	// holder works under the context held, which ends before a lease that cannot be renewed does.
	Lease(ctx context.Context, lease Lease) (held context.Context, release func() error, err error)
	// Close frees the store's connections.
	Close() error
}

// Capabilities are the ways in which stores differ.
type Capabilities struct {
	// LocalDir is the folder on this machine that is the store, if it is one.
	LocalDir string
	// Latency means that each call waits for a network, so that caches and parallel calls pay.
	Latency bool
	// Folders means that the store is a file system. List then reads the whole folder whatever
	// the prefix, so a few calls of Stat are cheaper; and Move and Upload.SetTime work.
	Folders bool
	// UnprovenCreate means that some servers of this kind ignore the condition that keeps an
	// object from being replaced. CheckNeverReplaces finds out.
	UnprovenCreate bool
}

// Upload is an object that is being written.
type Upload interface {
	io.Writer
	// ReadBack opens what has been written so far. Commit stores exactly that, or fails.
	ReadBack() (io.ReadCloser, error)
	// SetTime gives the object another time than that of Commit, where the store allows that.
	SetTime(stored time.Time)
	// Commit makes the object visible and durable, or returns ErrExists. That may be for our
	// own object, if the reply to a first try was lost.
	//
	// A local folder also returns ErrExists if one of the aliases is taken, and lets no other
	// Commit come between its look and its rename. Other stores ignore them.
	Commit(ctx context.Context, aliases ...string) error
	// Discard frees what the upload holds. A committed object stays.
	Discard()
}

// Object is an entry of a listing.
type Object struct {
	// Name is the whole name. A folder's has no slash at its end.
	Name string
	// Folder is also set for a link to a folder.
	Folder bool
	// Stat costs no request, and returns ErrNotFound if the object has gone since.
	Stat func() (Info, error)
}

// Info describes an object.
type Info struct {
	Size   int64
	Stored time.Time
}

// Lease says what a process wants to hold.
type Lease struct {
	// Name is a lower-case word. Leases conflict if they have one name, unless both are shared.
	Name   string
	Shared bool
	// Purpose tells those who are kept out what is going on.
	Purpose string
}

// LockedError is an ErrLocked whose holder is at work.
type LockedError struct {
	// Store is its path.
	Store string
	// Purpose is that of the holder's lease. It is empty if that is just beginning or ending.
	Purpose string
	// Process names the holder, if the store knows it.
	Process string
}

func (e *LockedError) Unwrap() error { return ErrLocked }

func (e *LockedError) Error() string {
	text := fmt.Sprintf("%s is %v by a process that is still running", e.Store, ErrLocked)
	if e.Purpose != "" {
		text += fmt.Sprintf(", for %q", e.Purpose)
	}
	if e.Process != "" {
		text += fmt.Sprintf(" (%q)", e.Process)
	}
	return text + "; wait for it to end"
}

// Upkeep names the lease of those who remove WAL. It also keeps out the first release's convert.
const Upkeep = "upkeep"
