package pack

import (
	"fmt"
	"os"

	"github.com/pgcinch/pgcinch/internal/compress/replay"
	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

const (
	// maxPages is how many pages a pack follows: the first that it meets. It reaches disk.
	maxPages = 1 << 18
	// pagesInMemory is how many of them are held at a time.
	pagesInMemory = 1 << 14
)

type pageKey struct {
	relation    xlog.Relation
	fork, block uint32
}

func keyOf(b *xlog.Block) pageKey {
	return pageKey{b.Relation, uint32(b.Flags & xlog.BlockFork), b.Number}
}

// pages has the latest version of each page. Pages are numbered as they come. Number n
// is in cell n modulo the number of cells, or else in the file at pageOffset(n).
type pages struct {
	numbers map[pageKey]int32
	cells   []cell
	file    *os.File
	err     error // the first of the file's; pages are wrong from then on
}

type cell struct {
	page    *replay.Page
	number  int32
	changed bool // since it was read from the file
}

func pageOffset(number int32) int64 { return int64(number) * page.Size }

// reset forgets all pages.
func (ps *pages) reset() {
	if ps.cells == nil {
		ps.cells = make([]cell, pagesInMemory)
	}
	for i := range ps.cells {
		ps.cells[i] = cell{page: ps.cells[i].page, number: -1}
	}
	ps.numbers, ps.err = map[pageKey]int32{}, nil
}

// find returns a page that the caller may change, or nil. It is valid until the next find or add.
func (ps *pages) find(key pageKey) *replay.Page {
	number, ok := ps.numbers[key]
	if !ok {
		return nil
	}
	c, held := ps.claim(number)
	if !held && ps.err == nil {
		_, err := ps.file.ReadAt(c.page[:], pageOffset(number))
		ps.fail(err)
	}
	return c.page
}

// add is find for a caller that overwrites the page. It returns nil only if no more can be followed.
func (ps *pages) add(key pageKey) *replay.Page {
	number, ok := ps.numbers[key]
	if !ok {
		if number = int32(len(ps.numbers)); number == maxPages {
			return nil
		}
		ps.numbers[key] = number
	}
	c, _ := ps.claim(number)
	return c.page
}

// claim gives a page its cell, and reports whether it was there already.
func (ps *pages) claim(number int32) (c *cell, held bool) {
	c = &ps.cells[int(number)%len(ps.cells)]
	if held = c.number == number; !held {
		ps.flush(c)
	}
	if c.page == nil {
		c.page = new(replay.Page)
	}
	c.number, c.changed = number, true
	return c, held
}

func (ps *pages) flush(c *cell) {
	if !c.changed || ps.err != nil {
		return
	}
	if ps.file == nil {
		file, err := os.CreateTemp("", "pgcinch-pages-")
		if ps.fail(err); err != nil {
			return
		}
		_ = os.Remove(file.Name()) // at worst it stays behind
		ps.file = file
	}
	_, err := ps.file.WriteAt(c.page[:], pageOffset(c.number))
	ps.fail(err)
	c.changed = false
}

func (ps *pages) fail(err error) {
	if err != nil {
		ps.err = fmt.Errorf("a pack's pages need up to %d GiB of scratch space: %w", maxPages*page.Size>>30, err)
	}
}

func (ps *pages) close() {
	if ps.file != nil {
		_ = ps.file.Close() // its content is not wanted
	}
	*ps = pages{}
}
