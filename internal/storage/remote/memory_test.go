package remote

import (
	"context"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pgcinch/pgcinch/internal/storage"
)

// memory is a store's state, for tests that run in synctest's time. Its clock is wrong by
// skew, and shows whole seconds. It has no folders.
type memory struct {
	skew    time.Duration
	mu      sync.Mutex
	objects map[string]memoryObject
}

type memoryObject struct {
	content, crc string
	stored       time.Time
}

func newMemory(skew time.Duration) *memory {
	return &memory{skew: skew, objects: map[string]memoryObject{}}
}

func (m *memory) names() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Sorted(maps.Keys(m.objects))
}

// client is one process's way to a memory.
type client struct {
	*memory
	// network, if set, is called before each request takes effect. Its error takes the request's place.
	network func(context.Context) error
	// body, if set, stands between an object and its reader.
	body func(io.Reader) io.Reader
}

func (c client) open() storage.Store {
	return New(c, Config{Options: Options{RetryFor: DefaultRetryFor}, URL: "memory://", FirstReleaseLock: true})
}

func (c client) do(ctx context.Context, request func() error) error {
	if c.network != nil {
		if err := c.network(ctx); err != nil {
			return err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return request()
}

func (c client) Close() error { return nil }

func (c client) Get(ctx context.Context, name string, offset, _ int64) (reply Reply, err error) {
	err = c.do(ctx, func() error {
		object, ok := c.objects[name]
		if !ok {
			return storage.ErrNotFound
		}
		var body io.Reader = strings.NewReader(object.content[offset:])
		if c.body != nil {
			body = c.body(body)
		}
		reply = Reply{Body: io.NopCloser(body), Offset: offset, Size: int64(len(object.content)), Version: object.crc, CRC32C: object.crc}
		return nil
	})
	return reply, err
}

func (c client) List(ctx context.Context, q Query) (page Page, err error) {
	err = c.do(ctx, func() error {
		for name, object := range c.objects {
			if strings.HasPrefix(name, q.Prefix) {
				page.Entries = append(page.Entries, Entry{name, storage.Info{Stored: object.stored}})
			}
		}
		return nil
	})
	return page, err
}

func (c client) Put(ctx context.Context, name string, content Content, mode PutMode) error {
	return c.do(ctx, func() error {
		if _, taken := c.objects[name]; taken && mode == IfAbsent {
			return storage.ErrExists
		}
		text, err := io.ReadAll(content.Reader())
		c.objects[name] = memoryObject{string(text), content.CRC32C, time.Now().Round(0).Add(c.skew).Truncate(time.Second)}
		return err
	})
}

func (c client) Remove(ctx context.Context, names []string) (int, error) {
	return 1, c.do(ctx, func() error {
		delete(c.objects, names[0])
		return nil
	})
}
