package storagetest

import (
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/pgcinch/pgcinch/internal/storage"
)

// Noise returns bytes that do not compress, the same for each size.
func Noise(size int) string {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // never fails
	return string(b)
}

// ReadAll returns what Get or GetRange has opened.
func ReadAll(object io.ReadCloser, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer object.Close()
	content, err := io.ReadAll(object)
	return string(content), err
}

// Names returns a listing in order. A folder's name ends in a slash.
func Names(t testing.TB, s storage.Store, prefix, after string) (names []string, err error) {
	for object, err := range s.List(t.Context(), prefix, after) {
		if err != nil {
			return nil, err
		}
		if object.Folder {
			object.Name += "/"
		}
		names = append(names, object.Name)
	}
	slices.Sort(names)
	return names, nil
}

// Put stores objects that hold their own names.
func Put(t testing.TB, s storage.Store, names ...string) {
	t.Helper()
	for _, name := range names {
		if err := storage.Put(t.Context(), s, name, name); err != nil {
			t.Fatal(err)
		}
	}
}

// WantContent demands that an object hold want.
func WantContent(t testing.TB, s storage.Store, name, want string) {
	t.Helper()
	if got, err := ReadAll(s.Get(t.Context(), name)); got != want || err != nil {
		t.Errorf("%s holds %d bytes, %.40q (%v); want %d, %.40q", name, len(got), got, err, len(want), want)
	}
}

// WantNames demands a listing, as Names returns it.
func WantNames(t testing.TB, s storage.Store, prefix, after string, want ...string) {
	t.Helper()
	if got, err := Names(t, s, prefix, after); !slices.Equal(got, want) || err != nil {
		t.Errorf("with the prefix %q, after %q: got %q, %v; want %q", prefix, after, got, err, want)
	}
}

// WantErr demands errors.Is(got, want).
func WantErr(t testing.TB, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// WantFault demands an error that has the phrase, and is neither absence nor a taken name.
func WantFault(t testing.TB, err error, phrase string) {
	t.Helper()
	if err == nil || errors.Is(err, storage.ErrNotFound) || errors.Is(err, storage.ErrExists) || !strings.Contains(err.Error(), phrase) {
		t.Errorf("got %v, want a failure with %q", err, phrase)
	}
}

// Together runs subtests at once. They mostly wait, so t.Parallel's limit would only slow them.
func Together(t *testing.T, tests map[string]func(*testing.T)) {
	var running sync.WaitGroup
	for name, test := range tests {
		running.Go(func() { t.Run(name, test) })
	}
	running.Wait()
}
