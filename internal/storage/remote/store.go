package remote

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/pgcinch/pgcinch/internal/storage"
)

// Defaults of Options.
const (
	DefaultTimeout  = 15 * time.Second
	DefaultRetryFor = 30 * time.Second
)

// Options are the settings that all remote stores have.
type Options struct {
	Timeout  time.Duration // see Watchdog; 0 for the default
	RetryFor time.Duration // after a request first fails; 0 for no retries
	// SingleWriter looks for a name and then writes it, for a server that cannot refuse a
	// name that is taken. Two processes that write one name at once may then both succeed.
	SingleWriter bool
	Log          *slog.Logger // nil for none
}

// Logger returns Log, or a logger that discards.
func (o Options) Logger() *slog.Logger {
	if o.Log == nil {
		return slog.New(slog.DiscardHandler)
	}
	return o.Log
}

// Config describes a store to New.
type Config struct {
	Options
	URL      string // of the store, for messages
	Endpoint string // of its server, for messages and its identity
	// UnprovenCreate is the capability of that name.
	UnprovenCreate bool
	// FirstReleaseLock is set for a kind of store that the first release can open too.
	FirstReleaseLock bool
}

type store struct {
	Config
	server Server
	files  FileServer // nil unless server is one
	// writing holds a channel for each name that is being written in single-writer mode.
	// It is closed when that ends.
	writing sync.Map
}

// New returns the store that server keeps.
func New(server Server, config Config) storage.Store {
	config.URL = strings.TrimSuffix(config.URL, "/")
	files, _ := server.(FileServer)
	return &store{Config: config, server: server, files: files}
}

func (s *store) Path(name string) string { return strings.TrimSuffix(s.URL+"/"+name, "/") }
func (s *store) Identity() string        { return s.Endpoint + " " + s.URL }
func (s *store) Close() error            { return s.server.Close() }

func (s *store) Capabilities() storage.Capabilities {
	return storage.Capabilities{Latency: true, Folders: s.files != nil, UnprovenCreate: s.UnprovenCreate && !s.SingleWriter}
}

func (s *store) Stat(ctx context.Context, name string) (info storage.Info, err error) {
	if err := storage.CheckName(name); err != nil {
		return info, err
	}
	err = s.retry(ctx, name, func() (err error) {
		info, err = s.stat(ctx, name)
		return err
	})
	return info, err
}

func (s *store) stat(ctx context.Context, name string) (storage.Info, error) {
	if s.files != nil {
		return s.files.Stat(ctx, name)
	}
	return StatByListing(ctx, s.server, name)
}

// StatByListing describes an object of an object store. The reply to a HEAD request has no
// body, so its 404 could as well be a proxy's, or be about the bucket.
func StatByListing(ctx context.Context, server Server, name string) (storage.Info, error) {
	// A name sorts before all others that begin with it. A page may be empty without being the last.
	for query := (Query{Prefix: name, Limit: 1}); ; {
		page, err := listPage(ctx, server, query)
		if err != nil {
			return storage.Info{}, err
		}
		for _, entry := range page.Entries {
			if entry.Name == name {
				return entry.Info, nil
			}
		}
		if len(page.Entries) > 0 || page.Next == "" {
			return storage.Info{}, storage.ErrNotFound
		}
		query.Token = page.Next
	}
}

func listPage(ctx context.Context, server Server, query Query) (Page, error) {
	page, err := server.List(ctx, query)
	if err == nil && page.Next != "" && page.Next == query.Token {
		err = errors.New("the server sends the same page of the listing again")
	}
	return page, err
}

// pageSize is the most that S3 and Google Cloud Storage list at once.
const pageSize = 1000

func (s *store) List(ctx context.Context, prefix, after string) iter.Seq2[storage.Object, error] {
	return func(yield func(storage.Object, error) bool) {
		for entry, err := range s.entries(ctx, prefix, after) {
			if err != nil {
				yield(storage.Object{}, err)
				return
			}
			name, isFolder := strings.CutSuffix(entry.Name, "/")
			if name == leaseFolder || name == firstReleaseLock {
				continue
			}
			if !yield(storage.Object{Name: name, Folder: isFolder, Stat: func() (storage.Info, error) { return entry.Info, nil }}, nil) {
				return
			}
		}
	}
}

func (s *store) entries(ctx context.Context, prefix, after string) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		folder, _, err := storage.SplitPrefix(prefix)
		for query := (Query{Prefix: prefix, After: after, Limit: pageSize}); err == nil; {
			var page Page
			err = s.retry(ctx, folder, func() (err error) {
				page, err = listPage(ctx, s.server, query)
				return err
			})
			if err != nil {
				break
			}
			for _, entry := range page.Entries {
				// Consoles make a folder as an empty object whose name ends in a slash.
				if entry.Name != folder && entry.Name != folder+"/" && entry.Name > after && !yield(entry, nil) {
					return
				}
			}
			if query.Token = page.Next; page.Next == "" {
				return
			}
		}
		yield(Entry{}, err)
	}
}

func (s *store) Remove(ctx context.Context, names ...string) error {
	for _, name := range names {
		if err := storage.CheckName(name); err != nil {
			return err
		}
	}
	for len(names) > 0 {
		var gone int
		err := s.retry(ctx, names[0], func() (err error) {
			gone, err = s.server.Remove(ctx, names)
			return err
		})
		if errors.Is(err, storage.ErrNotFound) {
			gone = 1
		} else if err != nil {
			return err
		}
		names = names[gone:]
	}
	return nil
}

func (s *store) Sync(ctx context.Context, name string) error {
	if err := storage.CheckName(name); err != nil || s.files == nil {
		return err // what an object store shows is durable
	}
	return s.retry(ctx, name, func() error { return s.files.Sync(ctx, name) })
}

func (s *store) Move(ctx context.Context, from, to string) error {
	if s.files == nil {
		return fmt.Errorf("%s cannot rename a file: %w", s.URL, errors.ErrUnsupported)
	}
	if err := errors.Join(storage.CheckName(from), storage.CheckName(to)); err != nil {
		return err
	}
	repeated := false
	return s.retry(ctx, from, func() error {
		err := s.files.Move(ctx, from, to)
		if repeated && errors.Is(err, storage.ErrNotFound) { // the reply to the first try may have been lost
			return s.files.Sync(ctx, to)
		}
		repeated = true
		return err
	})
}
