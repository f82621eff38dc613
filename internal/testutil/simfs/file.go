package simfs

import (
	"io"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/pgcinch/pgcinch/internal/sys/logfs"
)

// sectorSize is what the disk writes atomically. It is less than a real disk's, so that small tests tear too.
const sectorSize = 128

type sector [sectorSize]byte

type inode struct {
	cache  []byte           // what reads see
	disk   []byte           // what is durable
	dirty  map[int][]sector // by index, the states of a sector since the last sync
	sizes  []int            // those of the file since then
	holder *file            // of the lock
}

func (n *inode) clone() *inode {
	dirty := maps.Clone(n.dirty)
	for i, states := range dirty {
		dirty[i] = slices.Clone(states)
	}
	return &inode{cache: slices.Clone(n.cache), disk: slices.Clone(n.disk), dirty: dirty, sizes: slices.Clone(n.sizes)}
}

func resized(p []byte, size int) []byte {
	return append(p[:min(size, len(p))], make([]byte, max(0, size-len(p)))...)
}

// touch records that the bytes in [from, to) have changed.
func (n *inode) touch(from, to int) {
	if n.dirty == nil {
		n.dirty = map[int][]sector{}
	}
	for i := from / sectorSize; i*sectorSize < to; i++ {
		var state sector
		copy(state[:], n.cache[min(i*sectorSize, len(n.cache)):])
		n.dirty[i] = append(n.dirty[i], state)
	}
	n.sizes = append(n.sizes, len(n.cache))
}

// written returns the disk's content once each dirty sector, and the size, have
// reached the state that pick chooses. Among n states, -1 is the durable one.
func (n *inode) written(pick func(n int) int) []byte {
	size := len(n.disk)
	if i := pick(len(n.sizes)); i >= 0 {
		size = n.sizes[i]
	}
	disk := resized(slices.Clone(n.disk), size)
	for _, index := range slices.Sorted(maps.Keys(n.dirty)) {
		if i := pick(len(n.dirty[index])); i >= 0 && index*sectorSize < size {
			copy(disk[index*sectorSize:], n.dirty[index][i][:])
		}
	}
	return disk
}

func (n *inode) afterPowerCut(random *rand.Rand) []byte {
	// If every sector were a toss of its own, a long write would never survive whole.
	survival := random.Float64() * 1.2
	return n.written(func(n int) int {
		if n == 0 || random.Float64() < survival {
			return n - 1
		}
		return random.IntN(n) - 1
	})
}

type file struct {
	dir      *Dir
	name     string
	node     *inode
	writable bool // guarded by dir.mu; false once closed
}

func (f *file) mustBeWritable() {
	if !f.writable {
		panic(f.name + " is changed, but is not open for writing")
	}
}

func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	f.dir.mu.Lock()
	defer f.dir.mu.Unlock()
	n := copy(p, f.node.cache[min(offset, int64(len(f.node.cache))):])
	if f.dir.read += int64(n); n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (f *file) WriteAt(p []byte, offset int64) (int, error) {
	err := f.dir.do(Write, f.name, func(fails bool) {
		f.mustBeWritable()
		from, n := int(offset), f.node
		if fails { // a short write ends with a sector
			end := (from + f.dir.random.IntN(len(p)+2*sectorSize)) / sectorSize * sectorSize
			p = p[:min(len(p), max(0, end-from))]
		}
		if len(p) > 0 {
			n.cache = resized(n.cache, max(len(n.cache), from+len(p)))
			copy(n.cache[from:], p)
			n.touch(from, from+len(p))
		}
	})
	return len(p), err
}

func (f *file) Truncate(size int64) error {
	return f.dir.doWholly(Truncate, f.name, func() {
		f.mustBeWritable()
		before := len(f.node.cache)
		f.node.cache = resized(f.node.cache, int(size))
		if int(size) != before {
			f.node.touch(int(size), before)
		}
	})
}

func (f *file) Sync() error {
	return f.dir.do(Sync, f.name, func(fails bool) {
		f.mustBeWritable()
		n := f.node
		if fails {
			n.disk = n.afterPowerCut(f.dir.random)
			if f.dir.Evict {
				n.cache = slices.Clone(n.disk)
			}
		} else {
			n.sizes = []int{len(n.cache)}
			n.disk = n.written(func(n int) int { return n - 1 })
		}
		n.dirty, n.sizes = nil, nil
	})
}

func (f *file) Size() (int64, error) {
	f.dir.mu.Lock()
	defer f.dir.mu.Unlock()
	return int64(len(f.node.cache)), nil
}

func (f *file) Lock() error {
	f.dir.mu.Lock()
	defer f.dir.mu.Unlock()
	if f.node.holder != nil {
		return logfs.ErrLocked
	}
	f.node.holder = f
	return nil
}

func (f *file) Locked() (bool, error) {
	f.dir.mu.Lock()
	defer f.dir.mu.Unlock()
	return f.node.holder != nil && f.node.holder != f, nil
}

func (f *file) Close() error {
	f.dir.mu.Lock()
	defer f.dir.mu.Unlock()
	if f.writable = false; f.node.holder == f {
		f.node.holder = nil
	}
	return nil
}
