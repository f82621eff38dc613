package frame

import (
	"bytes"
	"encoding/hex"
	"errors"
	"io"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"

	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/compress/general"
	"github.com/pgcinch/pgcinch/internal/sys/workers"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// example returns the bytes of the annotated dump in a page of the specification.
func example(t *testing.T, name string) []byte {
	t.Helper()
	_, text, _ := strings.Cut(string(pgtest.ReadFile(t, "../../../docs/formats/"+name)), "## An example")
	b, err := hex.DecodeString(regexp.MustCompile(`#.*|\s`).ReplaceAllString(strings.Split(text, "```")[1], ""))
	pgtest.Must(t, err)
	return b
}

func TestExampleOfAFile(t *testing.T) {
	file, content := example(t, "wal-file.md"), make([]byte, 6)
	var f Frame
	r := NewReader(bytes.NewReader(file))
	pgtest.Must(t, r.Next(&f))
	pgtest.Must(t, new(general.ZstdBlocks).Fill(content, f.Payload))
	want := Frame{Kind: Zstd, Size: 8198, ZeroTail: 8192, Digest: xxhash.Sum64String("hello\n"), Payload: f.Payload, Offset: 6}
	if err := r.Next(new(Frame)); !reflect.DeepEqual(f, want) || string(content) != "hello\n" || !errors.Is(err, io.EOF) {
		t.Errorf("read %+v with %q, and then %v", f, content, err)
	}

	var written bytes.Buffer
	w := NewWriter(&written)
	if pgtest.Must(t, errors.Join(w.Write(&f), w.End())); !bytes.Equal(written.Bytes(), file) {
		t.Errorf("wrote % x", written.Bytes())
	}
}

func TestExampleOfAPayload(t *testing.T) {
	var set column.Set
	pgtest.Must(t, set.Decode(example(t, "columns.md"), 100, new(column.Decoder), workers.New(1, func() *column.Decoder { return nil })))
	numbers, rows := set.Ints(column.Label{}), set.Rows(column.Label{})
	got := []any{numbers.Take(), numbers.Take(), numbers.Take(), numbers.Take(), string(rows.Take()), string(rows.Take()), string(rows.Take())}
	if pgtest.Must(t, set.Finish()); !reflect.DeepEqual(got, []any{uint32(100), uint32(103), uint32(106), uint32(109), "ab", "cd", "ab"}) {
		t.Errorf("got %v", got)
	}
}
