package pagemodel

import (
	"math/bits"

	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/pg/page"
)

// postingGroups hold GIN's rising lists of TIDs. Each step from one to the next goes to a
// group that the steps before it select: a frequent word has short steps, and a rare one long ones.
type postingGroups struct {
	counts                    column.Ints
	firstBlocks, firstOffsets column.Ints
	steps                     [stepContexts]column.Ints
	offsets                   [offsetContexts]column.Ints
	first                     page.Posting // of the last list
}

const (
	stepContexts   = 24
	offsetContexts = 4
)

func (r *Relation) newPostingGroups() *postingGroups {
	g := &postingGroups{counts: r.ints(kindListCount), firstBlocks: r.ints(kindListBlock), firstOffsets: r.ints(kindListStart)}
	for i := range g.steps {
		g.steps[i] = r.ints(kindListStep)
	}
	for i := range g.offsets {
		g.offsets[i] = r.ints(kindListOffset)
	}
	return g
}

// A pace follows the lengths of a list's steps.
type pace struct {
	mean uint32 // of their recent numbers of bits, times 16
	near uint32 // 1 if the last step stayed within its block
}

func startingPace(count int) pace { return pace{mean: 16 * uint32(max(16-bits.Len(uint(count)), 6))} }

func (p pace) context() uint32 { return min(p.mean/24, stepContexts/2-1)*2 + p.near }

func (p pace) after(step uint32) pace {
	size := uint32(bits.Len32(step>>1)) + 6*(step&1)
	return pace{p.mean - p.mean/4 + 4*size, ^step & 1}
}

// offsetContext is for the first TID in a block. In a dense list that comes early.
func offsetContext(p pace, step uint32) uint32 {
	if step > 3 {
		return 0
	}
	return 1 + min(p.mean/48, offsetContexts-2)
}

// put codes postings. A step is twice the distance within a block, or twice that of the blocks plus 1.
func (g *postingGroups) put(postings []page.Posting) {
	if len(postings) == 0 {
		g.counts.Put(0)
		return
	}
	last := postings[0]
	if g.counts.Put(uint32(len(postings))<<1 | flagIf(last == g.first, uint32(1))); last != g.first {
		g.firstBlocks.Put(last.Block())
		g.firstOffsets.Put(last.Offset())
		g.first = last
	}
	pace := startingPace(len(postings))
	for _, p := range postings[1:] {
		step := uint32(p-last) << 1
		if p.Block() != last.Block() {
			step = (p.Block()-last.Block())<<1 | 1
		}
		if g.steps[pace.context()].Put(step); step&1 != 0 {
			g.offsets[offsetContext(pace, step)].Put(p.Offset())
		}
		last, pace = p, pace.after(step)
	}
}

// takePostingList appends to dst what put has coded.
func (d *Decoder) takePostingList(dst []page.Posting, g *postingGroups) []page.Posting {
	code := g.counts.Take()
	count := int(code >> 1)
	if !d.require(count < page.Size) || count == 0 {
		return dst
	}
	if code&1 == 0 {
		g.first = page.NewPosting(g.firstBlocks.Take(), g.firstOffsets.Take())
	}
	last, pace := g.first, startingPace(count)
	dst = append(dst, last)
	for range count - 1 {
		step := g.steps[pace.context()].Take()
		if step&1 == 0 {
			last += page.Posting(step >> 1)
		} else {
			last = page.NewPosting(last.Block()+step>>1, g.offsets[offsetContext(pace, step)].Take())
		}
		dst, pace = append(dst, last), pace.after(step)
	}
	return dst
}

// A ListFinder tells PutLists where in b, at an offset or later, the next posting list may start.
// It is called first with 0, and then with the end of each list. It returns len(b) if there is none.
type ListFinder func(b []byte, at int) int

// LeafLists is the ListFinder for the image of a posting tree's leaf.
func LeafLists(b []byte, at int) int {
	if at = max(at, page.GinListsAt); at >= min(page.Image(b).Lower(), len(b)) {
		return len(b)
	}
	return at
}

// PutLists codes any bytes, a slice of the Set's buffer, as posting lists and what lies between them.
func (r *Relation) PutLists(b []byte, find ListFinder) {
	g, done := r.ginGroups(), 0
	for {
		at := find(b, done)
		list := page.CutPostingList(b[at:])
		end, ok := at+len(list)+len(list)&1, len(list) > 0 && len(list) < page.Size
		if ok = ok && end <= len(b) && (len(list)&1 == 0 || b[end-1] == 0); ok {
			g.postings, ok = list.AppendTo(g.postings[:0])
		}
		if !ok {
			g.between.Put(b[done:])
			g.trees.put(nil)
			return
		}
		g.between.Put(b[done:at])
		g.trees.put(g.postings)
		done = end
	}
}

// AppendLists appends what PutLists has coded, and reports whether that is valid and at most limit bytes.
func (d *Decoder) AppendLists(dst []byte, r *Relation, limit int) ([]byte, bool) {
	g, start := r.ginGroups(), len(dst)
	for d.failed = false; len(dst)-start <= limit; {
		dst = append(dst, g.between.Take()...)
		if g.postings = d.takePostingList(g.postings[:0], g.trees); len(g.postings) == 0 {
			break
		}
		// The list is made elsewhere, since that may write past its end, and dst may have no room there.
		g.tuple = page.AppendPostingList(g.tuple[:0], g.postings)
		if dst = append(dst, g.tuple...); len(g.tuple)&1 != 0 {
			dst = append(dst, 0)
		}
	}
	return dst, !d.failed && len(dst)-start <= limit
}
