package gpfdist

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/pgcinch/pgcinch/internal/gpfdist/segment"
)

// dialect is a table's format, as far as it decides where rows end.
type dialect struct {
	csv, header   bool
	quote, escape byte
	eol           int
}

func (d dialect) options() string {
	digit := map[bool]int{true: 1}
	return fmt.Sprintf("m%dx%3dq%3dn%dh%d", digit[d.csv], d.escape, d.quote, d.eol, digit[d.header])
}

func (d dialect) terminator() string { return []string{"\n", "\n", "\r", "\r\n"}[d.eol] }

// row returns a row whose value is full of bytes that could be taken for its end.
func (d dialect) row(random *rand.Rand, id, length int) string {
	pieces := []string{"x", "value", `\\`, `\n`, `"`}
	open := ""
	if d.csv {
		open = string(d.quote)
		pieces = []string{"x", "value", "\n", "\r", "\r\n", string([]byte{d.escape, d.quote}), string([]byte{d.escape, d.escape})}
	}
	row := fmt.Append(nil, id, ",", open)
	for len(row) < length {
		row = append(row, pieces[random.IntN(len(pieces))]...)
	}
	return string(row) + open + []string{",end", `,end\`}[random.IntN(2)] + d.terminator()
}

func TestEveryRowArrivesOnceAndWhole(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		d := dialect{csv: rapid.Bool().Draw(t, "csv"), header: rapid.Bool().Draw(t, "header"), escape: '\\', eol: rapid.IntRange(0, 3).Draw(t, "eol")}
		if d.csv {
			d.quote = rapid.SampledFrom([]byte(`"'`)).Draw(t, "quote")
			d.escape = rapid.SampledFrom([]byte{d.quote, '\\', 0xA4}).Draw(t, "escape")
		}
		// -m also bounds the block size.
		maxRow := rapid.SampledFrom([]int{64, 65, 200, 1000, 4096, 100_000, 400_000}).Draw(t, "maxRow")
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		contents, starts := map[string]string{}, map[int]bool{0: true}
		var want strings.Builder
		for i := range 3 {
			var rows strings.Builder
			for id, size := 0, random.IntN(min(40*maxRow, 300_000)); rows.Len() < size; id++ {
				rows.WriteString(d.row(random, id, random.IntN(maxRow-30)>>random.IntN(8)))
				starts[want.Len()+rows.Len()] = true
			}
			want.WriteString(rows.String())
			content := rows.String()
			if d.header {
				content = d.row(random, -1, 20) + content
			}
			if i < 2 && random.IntN(2) == 0 {
				content = strings.TrimSuffix(content, d.terminator())
			}
			contents[fmt.Sprint("part", i)] = content
		}
		f := startIn(t, Config{Dir: dir, MaxRow: maxRow, Level: rapid.SampledFrom([]Level{Plain, Plain, 1, 3, Auto}).Draw(t, "level")}, contents)

		replies := make([]*segment.Reply, rapid.IntRange(1, 6).Draw(t, "segments"))
		for id := range replies {
			replies[id] = f.get("/part*", "scan", id, segment.Headers{"X-GP-CSVOPT": d.options(), "X-GP-ZSTD": []string{"1", "1", ""}[random.IntN(3)]})
		}
		blocks := readTogether(t, replies)
		at := 0
		for _, block := range blocks {
			if at += len(block.Rows); !starts[at] {
				t.Fatalf("the block at %d of %s ends within a row", block.Offset, block.File)
			}
		}
		wantText(t, joined(blocks), want.String())
	})
}

// readTogether returns the blocks of all replies, in the order of the files.
func readTogether(t tester, replies []*segment.Reply) []segment.Block {
	t.Helper()
	each, errs := make([][]segment.Block, len(replies)), make([]error, len(replies))
	var readers sync.WaitGroup
	for i, reply := range replies {
		readers.Go(func() { each[i], errs[i] = reply.ReadAll() })
	}
	readers.Wait()
	must(t, cmp.Or(errs...))
	return slices.SortedFunc(slices.Values(slices.Concat(each...)), func(a, b segment.Block) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Offset, b.Offset))
	})
}
