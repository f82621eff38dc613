package stream

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/pgcinch/pgcinch/internal/compress/general"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

var forms = map[string]func(io.Writer, io.Reader) error{
	"cinch": func(dst io.Writer, src io.Reader) error { return Compress(dst, src) },
	"zstd":  func(dst io.Writer, src io.Reader) error { return CompressAs(general.FileZstd, dst, src) },
}

func TestDecompressTellsTheFormsApart(t *testing.T) {
	for form, compress := range forms {
		for _, original := range []string{"", "x", strings.Repeat("text ", 100_000)} {
			var stored, restored bytes.Buffer
			pgtest.Must(t, compress(&stored, strings.NewReader(original)))
			if err := Decompress(&restored, iotest.OneByteReader(&stored)); err != nil || restored.String() != original {
				t.Errorf("%s, %d bytes: got %d bytes, %v", form, len(original), restored.Len(), err)
			}
		}
	}
}

func TestAFailedReadLeavesNoStreamThatLooksWhole(t *testing.T) {
	errRead := errors.New("bad sector")
	for form, compress := range forms {
		var stored bytes.Buffer
		err := compress(&stored, io.MultiReader(strings.NewReader("a part"), iotest.ErrReader(errRead)))
		if !errors.Is(err, errRead) {
			t.Errorf("%s: got %v", form, err)
		}
		if Decompress(io.Discard, &stored) == nil {
			t.Errorf("%s: the part decodes", form)
		}
	}
}

func TestComparer(t *testing.T) {
	original := strings.Repeat("0123456789", 30_000) // more than its buffer
	for given, want := range map[string]string{
		original:                 "",
		"":                       "at byte 0",
		original[:299_999]:       "at byte 299999",
		original[:299_999] + "x": "at byte 299999",
		original + "0":           "at byte 300000",
		"01x" + original[3:]:     "at byte 2",
	} {
		comparer := NewComparer(strings.NewReader(original))
		_, err := io.WriteString(comparer, given)
		pgtest.Must(t, err)
		err = comparer.Result()
		if want == "" && err != nil || want != "" && (!errors.Is(err, ErrDiffers) || !strings.HasSuffix(err.Error(), want)) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
