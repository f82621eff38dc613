package archive

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/archive/stream"
	"github.com/pgcinch/pgcinch/internal/compress/general"
	"github.com/pgcinch/pgcinch/internal/storage/location"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestAFaultyCodecCostsOnlyBytes(t *testing.T) {
	original := pgtest.FakeSegment{Size: 1 << 20}.Bytes()
	altered := func(alter func([]byte) []byte) func(io.Writer) error {
		return func(dst io.Writer) error { return stream.Compress(dst, bytes.NewReader(alter(bytes.Clone(original)))) }
	}
	for name, faulty := range map[string]func(io.Writer) error{
		"wrong byte": altered(func(b []byte) []byte { b[9999]++; return b }),
		"short":      altered(func(b []byte) []byte { return b[:9999] }),
		"garbage":    func(dst io.Writer) error { _, err := dst.Write(original); return err },
		"nothing":    func(io.Writer) error { return nil },
		"error":      func(io.Writer) error { return errors.New("out of order") },
		"panic":      func(io.Writer) error { panic("out of range") },
	} {
		t.Run(name, func(t *testing.T) {
			var log bytes.Buffer
			a, dir := newArchive(t, Config{Log: slog.New(slog.NewTextHandler(&log, nil))})
			a.encode = func(c Codec, coder *stream.Coder, dst io.Writer, src io.Reader) error {
				if c == Cinch {
					return faulty(dst)
				}
				return c.encode(coder, dst, src)
			}
			content, form := NewContent(io.NewSectionReader(bytes.NewReader(original), 0, 1<<20)), Form{Codec: Cinch}
			upload, err := a.Prepare(t.Context(), "file", form, NewestLayout, content)
			pgtest.Must(t, err)
			pgtest.Must(t, upload.Commit(t.Context()))
			upload.Discard()
			pgtest.Must(t, a.Compare(t.Context(), "file", form, content))
			if stream.FormatOf(pgtest.ReadFile(t, dir+"/file")) != general.FileZstd || !strings.Contains(log.String(), "WARN") || len(pgtest.Files(t, dir)) != 1 {
				t.Errorf("the store holds %q, and the log %q", pgtest.Files(t, dir), &log)
			}
		})
	}
}

func newArchive(t *testing.T, config Config) (_ *Archive, dir string) {
	t.Helper()
	dir = t.TempDir()
	store, err := location.Open(t.Context(), dir, location.Options{})
	pgtest.Must(t, err)
	return New(store, config), dir
}
