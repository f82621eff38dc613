package analyze

import (
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// estimate is a Cost while it is being added up.
type estimate struct{ bytes, compress, decompress float64 }

func (e estimate) plus(other estimate) estimate {
	return estimate{e.bytes + other.bytes, e.compress + other.compress, e.decompress + other.decompress}
}

func (e estimate) times(factor float64) estimate {
	return estimate{e.bytes * factor, e.compress * factor, e.decompress * factor}
}

func (e estimate) cost() Cost {
	return Cost{Bytes: whole(e.bytes), CompressSeconds: e.compress, DecompressSeconds: e.decompress}
}

func whole(x float64) int64 { return int64(x + 0.5) }

// timed returns the CPU seconds that work takes.
func timed(work func()) float64 {
	var before, after unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &before) // every system has this clock
	work()
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &after)
	return time.Duration(after.Nano() - before.Nano()).Seconds()
}

// batchSize is enough work to time, and still fits a cache.
const batchSize = 256 << 10

// trial estimates what methods make of many items, each compressed alone. It tries
// the first quota of them, and the nth after that with a chance of quota/n, so its
// work grows only with the logarithm of their number.
type trial struct {
	methods []method
	quota   float64
	random  *rand.Rand

	seen  float64
	bytes int64 // of all items

	batch, packed, plain []byte
	items                []item

	weighed float64    // the bytes that the tried items stand for
	sums    []estimate // what each method makes of those bytes
}

type item struct {
	data, packed []byte // packed is nil if the item is better left as it is
	overhead     int    // of storing it compressed
	weight       float64
}

// stored returns the item's size after a method has compressed the batch.
func (it item) stored() int {
	if it.packed != nil {
		return len(it.packed) + it.overhead
	}
	return len(it.data)
}

func newTrial(quota float64, methods ...method) *trial {
	return &trial{methods: methods, quota: quota, random: rand.New(rand.NewPCG(1, 1)), sums: make([]estimate, len(methods))}
}

// offer counts an item of size bytes. If it is to be tried, appendItem is called for its content.
func (t *trial) offer(size, overhead int, appendItem func([]byte) []byte) {
	t.seen++
	t.bytes += int64(size)
	weight := max(1, t.seen/t.quota)
	if t.random.Float64()*weight >= 1 {
		return
	}
	from := len(t.batch)
	t.batch = appendItem(t.batch)
	t.items = append(t.items, item{data: t.batch[from:], overhead: overhead, weight: weight})
	if len(t.batch) >= batchSize {
		t.run()
	}
}

func (t *trial) run() {
	if len(t.batch) == 0 {
		return
	}
	var weighed float64
	for _, it := range t.items {
		weighed += it.weight * float64(len(it.data))
	}
	t.plain = slices.Grow(t.plain[:0], len(t.batch))
	for i, m := range t.methods {
		spent := estimate{
			compress:   timed(func() { t.compress(m) }),
			decompress: timed(func() { t.decompress(m) }),
		}.times(weighed / float64(len(t.batch)))
		for _, it := range t.items {
			spent.bytes += it.weight * float64(it.stored())
		}
		t.sums[i] = t.sums[i].plus(spent)
	}
	t.weighed += weighed
	t.batch, t.items = t.batch[:0], t.items[:0]
}

func (t *trial) compress(m method) {
	t.packed = t.packed[:0]
	for i := range t.items {
		it, from := &t.items[i], len(t.packed)
		t.packed, it.packed = m.compress(t.packed, it.data), nil
		if size := len(t.packed) - from; size > 0 && size+it.overhead < len(it.data) {
			it.packed = t.packed[from:]
		}
	}
}

func (t *trial) decompress(m method) {
	for _, it := range t.items {
		if it.packed != nil && !m.decompress(t.plain[:len(it.data)], it.packed) {
			panic(m.name + " cannot read what it wrote")
		}
	}
}

// result returns what a method makes of all the items.
func (t *trial) result(method int) estimate {
	if t.run(); t.weighed == 0 {
		return estimate{bytes: float64(t.bytes)}
	}
	return t.sums[method].times(float64(t.bytes) / t.weighed)
}
