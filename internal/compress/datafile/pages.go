package datafile

import (
	"bytes"
	"errors"

	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/compress/pagemodel"
	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/sys/workers"
)

// A page's code is its form and these flags.
const (
	pageSame     = 0 // the previous version has it
	pageUnparsed = 1
	pageHeap     = 2
	pageIndex    = 3
	pageChanges  = 4 // the previous version, with changed items
	pageLists    = 5 // the leaf of a GIN posting tree
	pageForm     = 7

	validChecksum = 1 << 3
	sameSpecial   = 1 << 4 // as in the previous version

	freeZeros   = 0 << 5
	freeSame    = 1 << 5 // as in the previous version
	freePatched = 2 << 5
	freeForm    = 3 << 5

	// firstLast means that the first line pointer is coded after the others.
	firstLast = 1 << 7
)

var zeroPage [page.Size]byte

type encoder struct {
	*model
	columns column.Encoder
	alone   *workers.Pool[column.Encoder]

	buf       []byte // the pages that have changed, which the rows of the groups point into
	trial     []byte
	page, old page.Page
	base      [2 * page.Size]byte
	patcher   patcher
	differ    differ
}

type decoder struct {
	*model
	columns column.Decoder
	alone   *workers.Pool[column.Decoder]
	coded   []byte

	failed bool
	items  pagemodel.Decoder
	page   page.Page
	editor editor
}

func (d *decoder) require(ok bool) bool {
	d.failed = d.failed || !ok
	return ok
}

// pageAt returns the page of b that starts at an offset. It is short or empty at the end of b.
func pageAt(b []byte, at int) []byte { return b[min(at, len(b)):min(at+page.Size, len(b))] }

// putPages fills e.set, and returns how many pages it took apart.
func (e *encoder) putPages(chunk Chunk, previous Previous) (parsed int) {
	e.buf = e.set.Buffer(len(chunk.Data))
	e.set.Collect(e.buf)
	e.reset()
	for i := 0; i*page.Size < len(chunk.Data); i++ {
		data, old := pageAt(chunk.Data, i*page.Size), pageAt(previous.Data, i*page.Size)
		if i < len(previous.Same) && previous.Same[i] || bytes.HasPrefix(old, data) {
			e.pageCodes.Put(pageSame)
			continue
		}
		e.buf = append(e.buf, data...)
		if e.putPage(e.buf[len(e.buf)-len(data):], old, chunk.FirstBlock+uint32(i)) {
			parsed++
		}
	}
	return parsed
}

var errPages = errors.New("the pages cannot be rebuilt from the columns")

// takePages fills the chunk, whose memory starts with previous.
func (d *decoder) takePages(chunk Chunk, previous []byte) error {
	d.reset()
	d.failed = false
	for i := 0; i*page.Size < len(chunk.Data); i++ {
		if code := d.pageCodes.Take(); code != pageSame {
			old := append(d.editor.items[:0], pageAt(previous, i*page.Size)...)
			d.takePage(pageAt(chunk.Data, i*page.Size), old, chunk.FirstBlock+uint32(i), code)
		}
		if d.failed || d.set.Failed() {
			return errPages
		}
	}
	return d.set.Finish()
}

// parse reports whether data is a page whose items p can describe.
func parse(p *page.Page, data []byte) bool {
	// The first of two smaller pages would parse too, with the second as its special space.
	return len(data) == page.Size && p.Parse(data, 0) && p.Header.Flags>>16&0xFF00 == page.Size
}

// putPage may overwrite data. It reports whether it took the page apart.
func (e *encoder) putPage(data, old []byte, block uint32) bool {
	code, p := uint32(0), &e.page
	if len(data) == page.Size && le.Uint16(data[page.ChecksumAt:]) != 0 && le.Uint16(data[page.ChecksumAt:]) == page.Checksum(data, block) {
		code = validChecksum
	}
	isLeaf := len(data) == page.Size && page.GinFlags(data) == page.GinPostingLeaf
	// A page that will be coded whole is better off with its items in order.
	rotated := len(old) == 0 && !isLeaf && rotateHighKey(data)
	if !parse(p, data) {
		if rotated {
			rotatePointers(data, -1)
		}
		if code == validChecksum {
			le.PutUint16(data[page.ChecksumAt:], 0)
		}
		// A patch's new bytes cost more than postings do.
		if e.patcher.plan(data, old, 0, 1); isLeaf && 2*(page.Size-e.patcher.copied) > page.Image(data).Lower() {
			e.pageCodes.Put(code | pageLists)
			e.relation.PutLists(data, pagemodel.LeafLists)
			return true
		}
		e.pageCodes.Put(code | pageUnparsed)
		e.patcher.put(&e.unparsed, data)
		return false
	}

	form, lower := pagemodel.FormOf(p), p.Lower()
	changes := parse(&e.old, old) && e.differ.compare(p, &e.old, form)
	switch {
	case changes:
		code |= pageChanges
	case form == pagemodel.Heap:
		code |= pageHeap
	default:
		code |= pageIndex
	}
	if rotated {
		code |= firstLast
	}
	if changes && bytes.Equal(p.Special, e.old.Special) {
		code |= sameSpecial
	}
	switch {
	case len(old) == page.Size && bytes.HasPrefix(old[lower:], p.Free):
		code |= freeSame
	case !bytes.HasPrefix(zeroPage[:], p.Free):
		code |= freePatched
	}

	e.pageCodes.Put(code)
	e.pageLSNs[0].Put(uint32(p.Header.LSN))
	e.pageLSNs[1].Put(uint32(p.Header.LSN >> 32))
	e.pageFlags.Put(p.Header.Flags)
	if code&validChecksum == 0 {
		e.checksums.Put(uint32(p.Header.Checksum))
	}
	if code&sameSpecial == 0 {
		e.special.Put(p.Special)
	}
	if changes {
		e.putChanges(form, block)
	} else {
		e.pruneXids.Put(p.Header.PruneXid)
		pagemodel.PutItems(&pagemodel.Context{Relation: &e.relation, Form: form, Block: block}, p)
	}
	if code&freeForm == freePatched {
		base, home := freeBase(data, append(e.base[:0], old...))
		e.patcher.plan(p.Free, base, home, 4)
		e.patcher.put(&e.free, p.Free)
	}
	return true
}

// rotateHighKey moves the first line pointer behind the others if its item is the lowest,
// and reports whether it did. CREATE INDEX leaves B-trees so: it adds a page's high key last.
func rotateHighKey(data page.Image) bool {
	if len(data) < page.Size || !page.HasValidBounds(data) || data.SpecialAt() == page.Size || data.Count() < 2 || data.Pointer(0).Offset() != data.Upper() {
		return false
	}
	rotatePointers(data, 1)
	return true
}

// rotatePointers moves a page's line pointers one place to the front, or with -1 to the back.
func rotatePointers(data page.Image, direction int) {
	pointers := data[page.HeaderSize:data.Lower()]
	last := pointers[len(pointers)-4:]
	if direction > 0 {
		first := le.Uint32(pointers)
		copy(pointers, pointers[4:])
		le.PutUint32(last, first)
	} else {
		moved := le.Uint32(last)
		copy(pointers[4:], pointers)
		le.PutUint32(pointers, moved)
	}
}

// freeBase returns what a page's free space is likely to repeat, and the offset in that where it
// would start. Compaction leaves old bytes there, mostly those of items that it has only moved.
// It may append to old.
func freeBase(data page.Image, old []byte) (base []byte, home int) {
	if len(old) < page.Size {
		return data[data.Upper():], 0
	}
	return append(old, data[data.Upper():]...), data.Lower()
}

func (d *decoder) takePage(data, old []byte, block, code uint32) {
	switch form := code & pageForm; {
	case code == pageUnparsed:
		d.takePatch(&d.unparsed, data, old, 0)
	case len(data) < page.Size || code >= 2*firstLast || code&freeForm > freePatched:
		d.failed = true
	case code == pageUnparsed|validChecksum:
		d.takePatch(&d.unparsed, data, old, 0)
	case code&^validChecksum == pageLists:
		lists, ok := d.items.AppendLists(data[:0:page.Size], &d.relation, page.Size)
		d.require(ok && len(lists) == page.Size)
	case form == pageChanges || (form == pageHeap || form == pageIndex) && code&sameSpecial == 0:
		d.takeParsedPage(data, old, block, code)
	default:
		d.failed = true
	}
	if code&validChecksum != 0 && !d.failed {
		le.PutUint16(data[page.ChecksumAt:], page.Checksum(data, block))
	}
}

func (d *decoder) takeParsedPage(data, old []byte, block, code uint32) {
	p, changes := &d.page, code&pageForm == pageChanges
	if !d.require(len(old) == page.Size || !changes && code&freeForm != freeSame) || !d.require(!changes || page.HasValidBounds(old)) {
		return
	}
	p.Header = page.Header{LSN: uint64(d.pageLSNs[0].Take()) | uint64(d.pageLSNs[1].Take())<<32, Flags: d.pageFlags.Take()}
	if code&validChecksum == 0 {
		p.Header.Checksum = uint16(d.checksums.Take())
	}
	if code&sameSpecial == 0 {
		p.Special = d.special.Take()
	} else {
		p.Special = old[page.Image(old).SpecialAt():]
	}
	if changes {
		d.takeChanges(data, old, block)
	} else {
		p.Header.PruneXid = d.pruneXids.Take()
		c := pagemodel.Context{Relation: &d.relation, Form: pagemodel.Heap, Block: block}
		if code&pageForm == pageIndex {
			c.Form = pagemodel.Index
		}
		d.require(d.items.FillPage((*[page.Size]byte)(data), &c, p))
	}
	if d.failed {
		return
	}

	if code&firstLast != 0 && d.require(page.Image(data).Count() > 0) {
		rotatePointers(data, -1)
	}
	lower, upper := page.Image(data).Lower(), page.Image(data).Upper()
	switch code & freeForm {
	case freeZeros:
		clear(data[lower:upper])
	case freeSame:
		copy(data[lower:upper], old[lower:])
	default:
		base, home := freeBase(data, old)
		d.takePatch(&d.free, data[lower:upper], base, home)
	}
}
