// Package simfs is a folder on a simulated disk, for tests. Its calls can be made
// to fail, and it can show what a power cut might leave at any moment.
package simfs

import (
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/pgcinch/pgcinch/internal/sys/logfs"
)

// Op names a call that changes the disk.
type Op string

// The calls that can fail.
const (
	Create   Op = "create"
	Write    Op = "write"
	Truncate Op = "truncate"
	Sync     Op = "sync"
	Rename   Op = "rename"
	Remove   Op = "remove"
	SyncDir  Op = "sync folder"
)

// Dir implements logfs.Dir.
type Dir struct {
	// Fault, if set, is asked before each call that changes the disk. If it returns
	// an error the call fails, after doing a random share of its work.
	Fault func(op Op, name string) error
	// Evict makes a failed sync drop what it did not write. Otherwise that stays
	// readable, as on Linux, although no later sync will write it.
	Evict bool

	mu      sync.Mutex // guards the rest, and the inodes
	random  *rand.Rand
	names   map[string]*inode
	durable map[string]*inode
	changes []change // from durable to names
	read    int64
}

// change is atomic: it removes the name from, and gives node the name to. Either may be empty.
type change struct {
	from, to string
	node     *inode
}

func (c change) apply(names map[string]*inode) {
	if delete(names, c.from); c.to != "" {
		names[c.to] = c.node
	}
}

// New returns an empty folder. The seed decides all that is left to chance.
func New(seed uint64) *Dir {
	return &Dir{random: rand.New(rand.NewPCG(seed, 0)), names: map[string]*inode{}, durable: map[string]*inode{}}
}

// AfterPowerCut returns the folder as the next boot might find it: with any of the
// unsynced changes to names, and each unsynced sector in any state that it has had.
func (d *Dir) AfterPowerCut() *Dir {
	d.mu.Lock()
	defer d.mu.Unlock()
	after := New(d.random.Uint64())
	names := maps.Clone(d.durable)
	for _, c := range d.changes {
		if after.random.IntN(2) == 0 {
			c.apply(names)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		after.Put(name, names[name].afterPowerCut(after.random))
	}
	return after
}

// AfterKill returns the folder as the next process would find it, with nothing more synced.
func (d *Dir) AfterKill() *Dir {
	d.mu.Lock()
	defer d.mu.Unlock()
	after := New(d.random.Uint64())
	copies := map[*inode]*inode{nil: nil}
	copyOf := func(n *inode) *inode {
		if _, ok := copies[n]; !ok {
			copies[n] = n.clone()
		}
		return copies[n]
	}
	for name, n := range d.names {
		after.names[name] = copyOf(n)
	}
	for name, n := range d.durable {
		after.durable[name] = copyOf(n)
	}
	for _, c := range d.changes {
		after.changes = append(after.changes, change{c.from, c.to, copyOf(c.node)})
	}
	return after
}

// Get returns a copy of a file's content, or nil.
func (d *Dir) Get(name string) []byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	if n := d.names[name]; n != nil {
		return slices.Clone(n.cache)
	}
	return nil
}

// Put sets a file's content, durably. Open files see it.
func (d *Dir) Put(name string, content []byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.names[name] == nil {
		d.names[name] = &inode{}
	}
	n := d.names[name]
	*n = inode{cache: slices.Clone(content), disk: slices.Clone(content), holder: n.holder}
	d.durable[name] = n
}

// BytesRead returns how much has been read from all files.
func (d *Dir) BytesRead() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.read
}

// do runs the work of a call, and tells it whether the call fails.
func (d *Dir) do(op Op, name string, work func(fails bool)) (err error) {
	if d.Fault != nil {
		if err = d.Fault(op, name); err != nil {
			err = &fs.PathError{Op: string(op), Path: d.Path(name), Err: err}
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	work(err != nil)
	return err
}

// doWholly is do for work that is done entirely or not at all.
func (d *Dir) doWholly(op Op, name string, work func()) error {
	return d.do(op, name, func(fails bool) {
		if !fails || d.random.IntN(2) == 0 {
			work()
		}
	})
}

func (d *Dir) change(c change) {
	c.apply(d.names)
	d.changes = append(d.changes, c)
}

func (d *Dir) find(op, name string) (*inode, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if n := d.names[name]; n != nil {
		return n, nil
	}
	return nil, &fs.PathError{Op: op, Path: d.Path(name), Err: fs.ErrNotExist}
}

// Path implements logfs.Dir.
func (d *Dir) Path(name string) string { return "sim/" + name }

// Make implements logfs.Dir.
func (d *Dir) Make() error { return nil }

// List implements logfs.Dir.
func (d *Dir) List() (infos []logfs.Info, _ error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(d.names)) {
		infos = append(infos, logfs.Info{Name: name, Size: int64(len(d.names[name].cache))})
	}
	return infos, nil
}

// Open implements logfs.Dir.
func (d *Dir) Open(name string, access logfs.Access) (logfs.File, error) {
	n, err := d.find("open", name)
	if err != nil && access == logfs.Create {
		n = &inode{}
		err = d.doWholly(Create, name, func() { d.change(change{to: name, node: n}) })
	}
	if err != nil {
		return nil, err
	}
	return &file{dir: d, name: name, node: n, writable: access != logfs.Read}, nil
}

// Rename implements logfs.Dir.
func (d *Dir) Rename(from, to string) error {
	n, err := d.find("rename", from)
	if err != nil {
		return err
	}
	return d.doWholly(Rename, to, func() { d.change(change{from, to, n}) })
}

// Remove implements logfs.Dir.
func (d *Dir) Remove(name string) error {
	if _, err := d.find("remove", name); err != nil {
		return err
	}
	return d.doWholly(Remove, name, func() { d.change(change{from: name}) })
}

// Sync implements logfs.Dir.
func (d *Dir) Sync() error {
	return d.doWholly(SyncDir, "", func() { d.durable, d.changes = maps.Clone(d.names), nil })
}
