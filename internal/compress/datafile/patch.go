package datafile

import (
	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/pg/page"
)

// A patch makes a target of known length from a base. It is a list of steps, each
// of which has some literal bytes and then copies some. A copy's shift is its
// offset in the base less its offset in the target.
type patchGroups struct {
	literals       column.Rows
	copies, shifts column.Ints
}

// Where a step copies from.
const (
	copyZeros     = iota
	copyHome      // the base, at the shift where the target is expected
	copyLastShift // the base, at the last new shift
	copyNewShift
)

// The shortest copies that are worth their codes.
const (
	minCopy     = 8
	minNewShift = 16
)

type step struct{ at, length, source, shift int }

// A patcher finds patches.
type patcher struct {
	steps  []step
	copied int
	// offsets has, for the hash of each aligned word of the base, where that is.
	offsets [1 << wordHashBits]uint16
}

const wordHashBits = 12

func hashWord(word uint64) uint64 { return word * 0x9E3779B97F4A7C15 >> (64 - wordHashBits) }

// matchAt returns how many bytes at the start of target the base has at an offset.
func matchAt(target, base []byte, at int) int {
	if at < 0 || at+minCopy > len(base) || le.Uint64(target) != le.Uint64(base[at:]) {
		return 0
	}
	return column.CommonPrefix(target, base[at:])
}

// plan finds the steps for target, which is expected at the offset home of base.
// It looks for a copy at every stride-th byte.
func (p *patcher) plan(target, base []byte, home, stride int) {
	p.steps, p.copied = p.steps[:0], 0
	if len(base) == 0 && string(target) != string(zeroPage[:len(target)]) {
		return // zstd does better with the bytes in one piece
	}
	lastShift, done, indexed := home, 0, false
	for at := 0; at+minCopy <= len(target); {
		rest := target[at:]
		best := step{at, matchAt(rest, base, at+home), copyHome, home}
		if lastShift != home {
			if n := matchAt(rest, base, at+lastShift); n > best.length {
				best = step{at, n, copyLastShift, lastShift}
			}
		}
		if n := matchAt(rest, zeroPage[:], 0); n > best.length {
			best = step{at, n, copyZeros, 0}
		}
		if best.length == 0 {
			if !indexed {
				p.index(base)
				indexed = true
			}
			from := int(p.offsets[hashWord(le.Uint64(rest))])
			if n := matchAt(rest, base, from); n >= minNewShift {
				best, lastShift = step{at, n, copyNewShift, from - at}, from-at
			}
		}
		if best.length == 0 {
			at += stride
			continue
		}
		for best.source != copyZeros && best.at > done && best.at+best.shift > 0 && target[best.at-1] == base[best.at+best.shift-1] {
			best.at, best.length = best.at-1, best.length+1
		}
		p.steps, p.copied = append(p.steps, best), p.copied+best.length
		done = best.at + best.length
		at = (done + stride - 1) &^ (stride - 1)
	}
}

func (p *patcher) index(base []byte) {
	clear(p.offsets[:])
	for at := len(base)&^7 - 8; at >= 0; at -= 8 {
		p.offsets[hashWord(le.Uint64(base[at:]))] = uint16(at)
	}
}

// put codes the planned steps. A copy's length is 0 if it reaches the end of the target.
func (p *patcher) put(g *patchGroups, target []byte) {
	done := 0
	for _, s := range p.steps {
		g.literals.Put(target[done:s.at])
		if done = s.at + s.length; done == len(target) {
			s.length = 0
		}
		if g.copies.Put(uint32(s.length<<2 | s.source)); s.source == copyNewShift {
			g.shifts.Put(column.Zigzag(uint32(s.shift)))
		}
	}
	if done < len(target) {
		g.literals.Put(target[done:])
	}
}

// takePatch fills target, which does not overlap base.
func (d *decoder) takePatch(g *patchGroups, target, base []byte, home int) {
	lastShift := home
	for at := 0; at < len(target); {
		literals := g.literals.Take()
		if !d.require(len(literals) <= len(target)-at) {
			return
		}
		if at += copy(target[at:], literals); at == len(target) {
			return
		}
		code := g.copies.Take()
		length, from := int(code>>2), base
		if length == 0 {
			length = len(target) - at
		}
		start := at + lastShift
		switch code & 3 {
		case copyZeros:
			from, start = zeroPage[:page.Size], 0
		case copyHome:
			start = at + home
		case copyNewShift:
			lastShift = int(int32(column.Unzigzag(g.shifts.Take())))
			start = at + lastShift
		}
		if !d.require(length <= len(target)-at && start >= 0 && start+length <= len(from)) {
			return
		}
		at += copy(target[at:at+length], from[start:])
	}
}
