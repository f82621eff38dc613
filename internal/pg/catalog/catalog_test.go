package catalog

import (
	"slices"
	"testing"

	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// The tests in internal/e2e check this package against real servers. Here are the records that those cannot make.

const magic18 = 0xD118

var testFolder = xlog.Folder{Tablespace: defaultTablespace, Database: 20000}

// classTuple returns a table's row of pg_class as an insertion logs it.
func classTuple(oid, filenode uint32, name string) []byte {
	data := make([]byte, 144)
	le.PutUint32(data, oid)
	copy(data[4:], name)
	le.PutUint32(data[68:], 2200)
	le.PutUint32(data[88:], filenode)
	data[118], data[119] = 'p', 'r'
	return append([]byte{0, 0, 0, 0, 24, 0}, data...)
}

func onClass(xid uint32, operation byte, main, data []byte) *xlog.Record {
	return &xlog.Record{Magic: magic18, Xid: xid, Rmgr: xlog.RmgrHeap, Info: operation, Main: main, Blocks: []xlog.Block{{Relation: testFolder.File(uint32(Class)), Data: data}}}
}

func updateOf(from, to byte) []byte { return []byte{4: from, 12: to, 13: 0} }

func commitOf(c *Cluster, xid uint32) (t Transaction) {
	c.End(&xlog.Record{}, []uint32{xid}, true, func(done Transaction) { t = done })
	return t
}

func twoTables() *Cluster {
	c := New()
	c.Replay(onClass(10, xlog.HeapInsert, []byte{1, 0}, classTuple(30000, 30000, "orders")))
	c.Replay(onClass(10, xlog.HeapInsert, []byte{2, 0}, classTuple(30001, 30001, "Copy")))
	commitOf(c, 10)
	return c
}

// That is what pg_repack does.
func TestSwappingFilesIsNoTruncation(t *testing.T) {
	c := twoTables()
	c.Replay(onClass(11, xlog.HeapUpdate, updateOf(1, 3), classTuple(30000, 30001, "orders")))
	c.Replay(onClass(11, xlog.HeapUpdate, updateOf(2, 4), classTuple(30001, 30000, "Copy")))
	if changed := commitOf(c, 11).Changed; len(changed) != 2 || slices.ContainsFunc(changed, func(ch *Changed) bool { return ch.Truncated }) {
		t.Errorf("the changes are %+v", changed)
	}
	if name := c.Name(c.Relation(testFolder.File(30000))); name.String() != `20000.public."Copy"` || name.IsKnown() || !name.Assumed {
		t.Errorf("the file is that of %s", name)
	}
}

func TestACrashEndsTransactions(t *testing.T) {
	c := twoTables()
	c.Replay(onClass(1<<32-5, xlog.HeapUpdate, updateOf(1, 3), classTuple(30000, 30000, "lost")))
	c.Replay(onClass(4, xlog.HeapUpdate, updateOf(2, 4), classTuple(30001, 30001, "kept")))
	c.Replay(&xlog.Record{Magic: magic18, Rmgr: 8, Info: 0x10, Main: []byte{16: 4, 23: 0}}) // the oldest that runs, after a wraparound
	if len(c.open) != 1 || len(commitOf(c, 4).Changed) != 1 {
		t.Errorf("the open transactions are %v", c.open)
	}
}

func FuzzReplay(f *testing.F) {
	f.Add(byte(xlog.RmgrHeap), byte(xlog.HeapUpdate), byte(0), []byte{4: 1, 7: 0x60, 12: 3, 13: 0}, []byte{4, 0, 130, 0, 0, 0, 0, 0, 24, 0, 'x'}, []byte{})
	f.Add(byte(0), byte(0xB0), byte(0x10), []byte{}, []byte{}, []byte{12: 28, 14: 28, 17: 32, 24: 0xFF, 27: 0xFF})
	f.Add(byte(1), byte(0x80), byte(0), []byte{8: 0xFF, 23: 0xFF}, []byte{}, []byte{})
	f.Fuzz(func(t *testing.T, rmgr, info, imageFlags byte, main, data, image []byte) {
		c, r := twoTables(), onClass(11, info, main, data)
		if r.Rmgr, r.Blocks[0].Image, r.Blocks[0].ImageFlags = rmgr, image, imageFlags; len(data)+len(image) == 0 {
			r.Blocks = nil
		}
		c.Replay(r)
		c.End(r, r.AppendSubxacts([]uint32{11}), false, nil)
		if row := c.Row(Key{testFolder.Database, Class, 30000}); rmgr == xlog.RmgrHeap && row.name != "orders" {
			t.Errorf("a transaction that was rolled back has left %+v", row)
		}
	})
}
