// Package logfs is the folder of a log: files that are written in place, cut,
// flushed and locked. Tests put a simulated disk behind the same interfaces.
package logfs

import (
	"errors"
	"io"
)

// ErrLocked means that another open file holds the lock.
var ErrLocked = errors.New("locked")

// Access says what a file is opened for.
type Access int

const (
	// Read needs no right to write.
	Read Access = iota
	// Write is for reading and writing a file that exists.
	Write
	// Create is Write, and makes the file if it is absent.
	Create
)

// Dir is one folder. Changes to its names survive a power cut once Sync has returned nil.
type Dir interface {
	// Path returns the path of a file in the folder, or of the folder for "".
	Path(name string) string
	// Make creates the folder and its parents, durably, if they are absent.
	Make() error
	List() ([]Info, error)
	Open(name string, access Access) (File, error)
	// Rename replaces any file that has the new name.
	Rename(from, to string) error
	Remove(name string) error
	Sync() error
}

// Info describes a file.
type Info struct {
	Name string
	Size int64
}

// File is an open file. It is safe for concurrent use.
type File interface {
	io.ReaderAt
	io.WriterAt
	// Close also gives up the lock.
	io.Closer
	Size() (int64, error)
	Truncate(size int64) error
	// Sync makes the content and the size durable. If it fails, what was written
	// since the last one may stay readable and yet never reach the disk.
	Sync() error
	// Lock takes the file's lock, or returns ErrLocked.
	Lock() error
	// Locked reports whether another open file holds the lock, and never stands in the way of Lock.
	Locked() (bool, error)
}
