package rows

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

var likeTheServer = Options{BlockSize: 64 << 10, MaxRow: 1 << 20, LongRow: 32 << 10}

// lines returns n numbered rows, with other values in some.
func lines(n int, values map[int]string) string {
	var text strings.Builder
	for i := 1; i <= n; i++ {
		value, ok := values[i]
		if !ok {
			value = "abcdefghij"
		}
		fmt.Fprintf(&text, "%d,%s\n", i, value)
	}
	return text.String()
}

func TestRunawayRows(t *testing.T) {
	t.Parallel()
	type values = map[int]string
	quoted := func(breaks, width int) string {
		return `"` + strings.Repeat(strings.Repeat("x", width)+"\n", breaks) + `say ""hi"""`
	}
	withCRLF, withCR, withBackslash := csv, csv, csv
	withCRLF.Terminator, withCR.Terminator, withBackslash.Escape = "\r\n", "\r", '\\'
	for name, c := range map[string]struct {
		format      Format
		input, want string // want is part of the error, if there is to be one
	}{
		"one quote":              {csv, lines(5000, values{100: `5" a`}), "quote on line 100 is never closed"},
		"in the last row":        {csv, lines(3, values{3: `"a`}), "quote on line 3 is never closed"},
		"after a true multiline": {csv, lines(5000, values{2: quoted(3, 1), 4990: `"a` + "\n" + `b","c`}), "quote on line 4994 is never closed"},
		"before quoted values":   {csv, lines(9, values{2: `5" a`, 4: `"a"`, 6: `"b"`}), "quote on line 2 is never closed"},
		"in the header":          {csvHeader, lines(5000, values{1: `5" a`, 50: `6" b`}), "quote on line 1 is in the middle of a value, and joins 50 lines"},
		"two, far apart":         {csv, lines(9000, values{100: `5" a`, 8000: `6" b`}), "quote on line 100 is in the middle of a value, and joins 7901 lines"},
		"two, ten lines apart":   {csv, lines(5000, values{4000: `5" a`, 4010: `6" b`}), "quote on line 4000"},
		"two, nine lines apart":  {csv, lines(5000, values{4000: `5" a`, 4009: `6" b`}), ""},
		"two, in wide rows":      {csv, lines(50, values{10: `5" a`, 11: strings.Repeat("x", 33_000), 12: `6" b`}), "quote on line 10"},
		"two that open a value":  {csv, lines(500, values{10: `"a`, 30: `"表`}), "quote on line 10"},
		"two that are a value":   {csv, lines(9000, values{10: `"`, 8000: `"`}), "row on line 10 has 7991 lines"},
		"closed at the very end": {csv, lines(500, values{10: `5" a`}) + `6"`, "quote on line 10"},
		"hidden by an escape":    {withBackslash, lines(500, values{10: `"C:\"`}), "quote on line 10 is never closed"},
		"in a file with CR":      {csv, strings.ReplaceAll(lines(500, values{10: `5" a`}), "\n", "\r"), "quote on line 10 is never closed"},
		"with NEWLINE CR":        {withCR, strings.ReplaceAll(lines(500, values{10: `5" a`, 30: `6"`}), "\n", "\r"), "quote on line 10"},
		"beyond the row limit":   {csv, lines(70_000, values{100: `5" a`}), "of the row on line 100"},
		"CSV with wrong NEWLINE": {withCRLF, lines(5000, nil), "row on line 1 has 5000 lines"},
		"TEXT with it":           {Format{Terminator: "\r"}, lines(5000, nil), "row at byte 0 has 5000 lines"},

		"a long row":               {csv, lines(9, values{5: quoted(0, 0) + "," + strings.Repeat("x", 200_000)}), ""},
		"a long row of some lines": {csv, lines(9, values{5: quoted(longBreaks-1, 2000)}), ""},
		"a long row of many":       {csv, lines(9, values{5: quoted(longBreaks, 2000)}), "row on line 5 has 101 lines"},
		"a short row of many":      {csv, lines(9, values{5: quoted(3000, 9)}), ""},
		"inches on one line":       {csv, lines(9, values{5: `5" by 6",` + quoted(50, 9)}), ""},
		"quotes in TEXT":           {text, lines(5000, values{100: `5" a`}), ""},
		"a file with CR":           {csv, strings.ReplaceAll(lines(9000, nil), "\n", "\r"), ""},
	} {
		for w := range ways {
			_, err := cutAll(NewCutter(c.format, likeTheServer), c.input, false, w)
			if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
				t.Errorf("%s, way %d: got %v, want %q", name, w, err, c.want)
			}
		}
		// Without LongRow only an open quote, or the row limit, is an error.
		_, err := cutAll(NewCutter(c.format, Options{BlockSize: 64 << 10, MaxRow: 1 << 20}), c.input, false, inBlocks)
		if (err != nil && !errors.Is(err, ErrTooLong)) != strings.Contains(c.want, "never closed") {
			t.Errorf("%s, without LongRow: %v", name, err)
		}
	}
}

// The scanner looks closely at only some blocks.
func TestRunawayIsFoundAnywhereInABlock(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 500 {
		before, between := random.IntN(20_000), strings.Repeat(strings.Repeat("x", random.IntN(900))+"\n", strayBreaks)
		if round%2 == 0 {
			between = strings.Repeat("x", likeTheServer.LongRow) + "\n"
		}
		input := strings.Repeat("1,abcd\n", before) + `5" a` + between + "6\" b\n1,abcd\n"
		_, err := cutAll(NewCutter(csv, likeTheServer), input, false, inBlocks)
		if !errors.Is(err, ErrRunaway) || !strings.Contains(err.Error(), fmt.Sprintf("on line %d ", before+1)) {
			t.Fatalf("%d bytes between quotes, after %d rows: %v", len(between), before, err)
		}
	}
}
