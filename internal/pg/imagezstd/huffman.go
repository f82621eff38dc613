package imagezstd

const maxCodeLength = 11

type huffmanCode struct {
	weights [256]uint8 // 1 for the longest codes, and one more for each bit less
	codes   [256]struct{ value, length uint16 }
}

// A leaf is a byte that occurs.
type leaf struct{ count, symbol uint16 }

// build makes the code for counts of at least two bytes, no longer than limit.
func (h *huffmanCode) build(counts []int, limit int, version Version) {
	leaves := sortLeaves(new([256]leaf), counts, version)
	var ends codeLengths
	longest := ends.grow(leaves)
	if longest > limit {
		ends.shorten(leaves, longest, limit)
		longest = limit
	}
	// Values count up from the longest codes to the shortest, and within a length by the byte.
	var next [maxCodeLength + 1]uint16
	for length, value := longest, 0; length > 0; length-- {
		for _, l := range leaves[ends[length-1]:ends[length]] {
			h.weights[uint8(l.symbol)] = uint8(longest + 1 - length)
		}
		next[length], value = uint16(value), (value+ends[length]-ends[length-1])/2
	}
	for symbol, weight := range h.weights[:len(counts)] {
		if length := longest + 1 - int(weight); weight > 0 {
			h.codes[symbol].value, h.codes[symbol].length = next[length], uint16(length)
			next[length]++
		}
	}
}

// encode returns the stream for src, whose last byte comes first.
func (h *huffmanCode) encode(w bitWriter, src []byte) []byte {
	add := func(w bitWriter, b byte) bitWriter { return w.add(uint64(h.codes[b].value), uint(h.codes[b].length)) }
	n := len(src)
	for ; n >= 5; n -= 5 {
		five := src[n-5 : n]
		w = add(add(add(add(add(w, five[4]), five[3]), five[2]), five[1]), five[0]).flush()
	}
	for ; n > 0; n-- {
		w = add(w, src[n-1])
	}
	return w.end()
}

// sortLeaves puts the most frequent bytes first. The order of equally frequent ones
// decides which of them get the shorter codes, so the way of sorting matters.
func sortLeaves(leaves *[256]leaf, counts []int, version Version) []leaf {
	// Each small count has a bucket to itself. Larger ones share one for each power of two.
	const shared = 165
	bucket := func(count int) uint8 {
		if count < shared {
			return uint8(count)
		}
		return uint8(shared - 7 + log2(count))
	}
	var next [256]uint16
	for _, count := range counts {
		next[bucket(count)]++
	}
	var start uint16
	for b := int(bucket(MaxSize)); b >= 0; b-- {
		next[b], start = start, start+next[b]
	}
	for symbol, count := range counts {
		b := bucket(count)
		leaves[uint8(next[b])] = leaf{uint16(count), uint16(symbol)}
		next[b]++
	}
	for b := bucket(MaxSize); b >= shared-1; b-- {
		if part := leaves[next[b+1]:next[b]]; version < V151 {
			insertionSort(part)
		} else {
			quicksort(part)
		}
	}
	return leaves[:next[1]]
}

func insertionSort(leaves []leaf) {
	for i := range leaves {
		for ; i > 0 && leaves[i-1].count < leaves[i].count; i-- {
			leaves[i-1], leaves[i] = leaves[i], leaves[i-1]
		}
	}
}

func quicksort(leaves []leaf) {
	if len(leaves) <= 8 {
		insertionSort(leaves)
		return
	}
	for len(leaves) > 1 {
		pivot, last := 0, len(leaves)-1
		for i, l := range leaves {
			if l.count > leaves[last].count {
				leaves[pivot], leaves[i] = l, leaves[pivot]
				pivot++
			}
		}
		leaves[pivot], leaves[last] = leaves[last], leaves[pivot]
		smaller, larger := leaves[:pivot], leaves[pivot+1:]
		if len(smaller) >= len(larger) {
			smaller, larger = larger, smaller
		}
		quicksort(smaller)
		leaves = larger
	}
}

// codeLengths holds, for each length, how many of the sorted leaves have a code no
// longer than that. A tree over a page's bytes is less than 20 deep.
type codeLengths [32]int

// grow builds Huffman's tree, and returns its depth.
func (ends *codeLengths) grow(leaves []leaf) (longest int) {
	var sums, parents [256]uint16
	nextLeaf, nextNode, root := len(leaves)-1, uint8(0), uint8(len(leaves)-2)
	for node := range root + 1 {
		var sum uint16
		sums[node] = 1<<16 - 1 // it cannot be its own child
		for range 2 {
			if nextLeaf >= 0 && leaves[nextLeaf].count < sums[nextNode] {
				sum += leaves[nextLeaf].count
				nextLeaf--
			} else {
				sum, parents[nextNode] = sum+sums[nextNode], uint16(node)
				nextNode++
			}
		}
		sums[node] = sum
	}
	// The children of one level's nodes are the next level's nodes and leaves.
	for first, nodes := int(root), 1; nodes > 0; longest++ {
		above := first
		for first > 0 && int(parents[first-1]) >= above {
			first--
		}
		ends[longest+1], nodes = ends[longest]+2*nodes-(above-first), above-first
	}
	return longest
}

// shorten cuts the longest codes to limit, and makes room by lengthening others.
func (ends *codeLengths) shorten(leaves []leaf, longest, limit int) {
	ends[limit] = ends[longest]
	excess := -1 << limit // in codes of the greatest length
	for length := 1; length <= limit; length++ {
		excess += (ends[length] - ends[length-1]) << (limit - length)
	}
	// rarest returns the count of the last leaf of a length, or 0 if there is none.
	rarest := func(length int) int {
		if length < 1 || ends[length] == ends[length-1] {
			return 0
		}
		return int(leaves[ends[length]-1].count)
	}
	for excess > 0 {
		// One code of a length frees as much as two of the next. Take whichever costs less.
		length := limit - 1 - log2(excess)
		for length < limit-1 && (rarest(length) == 0 || rarest(length+1) > 0 && rarest(length) > 2*rarest(length+1)) {
			length++
		}
		for rarest(length) == 0 {
			length--
		}
		ends[length]--
		excess -= 1 << (limit - 1 - length)
	}
	ends[limit-1] -= excess // what was freed too much goes to the first of the longest codes
}
