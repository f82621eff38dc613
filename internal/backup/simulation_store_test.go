package backup_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pgcinch/pgcinch/internal/storage"
)

// memory is a store with a clock of its own, whose calls can be made to fail.
type memory struct {
	mu      sync.Mutex
	name    string
	now     time.Time
	objects map[string]memoryObject
	leases  map[*storage.Lease]bool

	// failAt counts down to a call that fails; 0 for none. After a crash every later call fails too.
	failAt                         int
	crashes, failed, listingFailed bool
}

type memoryObject struct {
	content []byte
	stored  time.Time
}

var errInjected = errors.New("injected failure")

func (m *memory) call(work func() error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.failAt--; m.failAt == 0 || m.failed && m.crashes {
		m.failed = true
		return errInjected
	}
	return work()
}

func (m *memory) mend() { m.failAt, m.crashes, m.failed, m.listingFailed = 0, false, false, false }

func (m *memory) has(name string) bool {
	_, ok := m.objects[name]
	return ok
}

func (m *memory) names() []string { return slices.Sorted(maps.Keys(m.objects)) }

func (m *memory) Path(name string) string                    { return m.name + "/" + name }
func (m *memory) Identity() string                           { return m.name }
func (m *memory) Capabilities() storage.Capabilities         { return storage.Capabilities{} }
func (m *memory) Close() error                               { return nil }
func (m *memory) Move(context.Context, string, string) error { return errors.ErrUnsupported }

func (m *memory) find(name string) (o memoryObject, _ error) {
	err := m.call(func() error {
		if o = m.objects[name]; !m.has(name) {
			return storage.ErrNotFound
		}
		return nil
	})
	return o, err
}

func (m *memory) Get(_ context.Context, name string) (io.ReadCloser, error) {
	o, err := m.find(name)
	return io.NopCloser(bytes.NewReader(o.content)), err
}

func (m *memory) GetRange(_ context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	o, err := m.find(name)
	return io.NopCloser(io.NewSectionReader(bytes.NewReader(o.content), offset, length)), err
}

func (o memoryObject) info() (storage.Info, error) {
	return storage.Info{Size: int64(len(o.content)), Stored: o.stored}, nil
}

func (m *memory) Stat(_ context.Context, name string) (storage.Info, error) {
	o, err := m.find(name)
	if err != nil {
		return storage.Info{}, err
	}
	return o.info()
}

func (m *memory) Sync(_ context.Context, name string) error {
	_, err := m.find(name)
	return err
}

func (m *memory) List(_ context.Context, prefix, after string) iter.Seq2[storage.Object, error] {
	return func(yield func(storage.Object, error) bool) {
		found := map[string]storage.Object{}
		err := m.call(func() error {
			for name, o := range m.objects {
				if rest, ok := strings.CutPrefix(name, prefix); ok && name > after {
					first, _, isFolder := strings.Cut(rest, "/")
					found[first] = storage.Object{Name: prefix + first, Folder: isFolder, Stat: o.info}
				}
			}
			return nil
		})
		if err != nil {
			m.mu.Lock()
			m.listingFailed = true
			m.mu.Unlock()
			yield(storage.Object{}, err)
		}
		for _, o := range found {
			if !yield(o, nil) {
				return
			}
		}
	}
}

func (m *memory) Remove(_ context.Context, names ...string) error {
	for _, name := range names {
		if err := m.call(func() error { delete(m.objects, name); return nil }); err != nil {
			return err
		}
	}
	return nil
}

func (m *memory) Lease(ctx context.Context, lease storage.Lease) (context.Context, func() error, error) {
	release := func() error {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.leases, &lease)
		return nil
	}
	return ctx, release, m.call(func() error {
		for held := range m.leases {
			if held.Name == lease.Name && (!held.Shared || !lease.Shared) {
				return storage.ErrLocked
			}
		}
		m.leases[&lease] = true
		return nil
	})
}

func (m *memory) Create(_ context.Context, name string) (storage.Upload, error) {
	return &memoryUpload{store: m, name: name}, nil
}

type memoryUpload struct {
	bytes.Buffer
	store  *memory
	name   string
	stored time.Time
}

func (u *memoryUpload) SetTime(t time.Time) { u.stored = t }
func (u *memoryUpload) Discard()            {}

func (u *memoryUpload) ReadBack() (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(u.Bytes())), nil
}

func (u *memoryUpload) Commit(context.Context, ...string) error {
	return u.store.call(func() error {
		if u.store.has(u.name) {
			return storage.ErrExists
		}
		u.store.objects[u.name] = memoryObject{u.Bytes(), cmp.Or(u.stored, u.store.now)}
		return nil
	})
}
