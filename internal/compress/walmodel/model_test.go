package walmodel

import (
	"bytes"
	"testing"

	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/compress/general"
	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/sys/workers"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

var table = xlog.Relation{1663, 5, 16384}

func logOf(records ...*xlog.Record) []byte {
	w := xlog.Writer{Magic: 0xD118, LSN: 0x1000000}
	for _, r := range records {
		w.Append(r)
	}
	return w.Log
}

func record(xid uint32, rmgr, info uint8, main, data []byte) *xlog.Record {
	r := &xlog.Record{Xid: xid, Rmgr: rmgr, Info: info, Extras: xlog.HasShortMain, Main: main}
	if data != nil {
		r.Blocks = []xlog.Block{{Flags: xlog.BlockHasData, Relation: table, Number: 7, Data: data}}
	}
	return r
}

// tuple returns a logged tuple of an int and a short text.
func tuple(id uint32, text string) []byte {
	row := le.AppendUint32(append(page.AppendLoggedHeader(nil, 0x0802_0002), 0), id)
	return append(append(row, byte(2*len(text)+3)), text...)
}

func insert(xid uint32, offset byte, logged []byte) *xlog.Record {
	return record(xid, xlog.RmgrHeap, xlog.HeapInsert, []byte{offset, 0, 0}, logged)
}

func update(xid uint32, from, to byte, logged []byte) *xlog.Record {
	main := make([]byte, updateSize)
	le.PutUint32(main, xid)
	main[oldOffsetAt], main[newOffsetAt] = from, to
	return record(xid, xlog.RmgrHeap, xlog.HeapHotUpdate, main, logged)
}

func split(t *testing.T, wal []byte) *Encoder {
	t.Helper()
	e := &Encoder{OpenImages: true}
	if !e.Split(append(make([]byte, 0, e.BufferSize(len(wal))), wal...)) {
		t.Fatal("no WAL was found")
	}
	return e
}

// join codes the encoder's groups, and rebuilds size bytes of WAL from them.
func join(t *testing.T, e *Encoder, size int) (*Decoder, []byte, error) {
	t.Helper()
	zstd := general.ZstdBlocks{Level: general.ZstdFastest}
	worker := &column.Encoder{Effort: column.Effort{Sample: 64, BlockCount: 1 << 15}, Text: zstd, Bulk: zstd}
	coded, err := e.Set.Encode(nil, worker, workers.New(1, func() *column.Encoder { return nil }))
	pgtest.Must(t, err)
	d, wal := new(Decoder), make([]byte, size)
	d.Set.Extended = e.Set.Extended
	pgtest.Must(t, d.Set.Decode(coded, d.Limit(size), new(column.Decoder), workers.New(1, func() *column.Decoder { return nil })))
	return d, wal, d.Join(wal)
}

func roundTrip(t *testing.T, wal []byte) *Decoder {
	t.Helper()
	d, again, err := join(t, split(t, wal), len(wal))
	if pgtest.Must(t, err); !bytes.Equal(again, wal) {
		t.Fatal("other bytes came back")
	}
	return d
}

func TestEachFormOfDataIsChosenAndRebuilt(t *testing.T) {
	const long = "a text that is long enough for an update to keep most of it"
	indexTuple := func(offset uint16) []byte {
		b := le.AppendUint64(make([]byte, page.IndexHeaderSize), 77)
		page.PutIndexHeader(b, page.TID{Block: 7, Offset: offset}, 0)
		return b
	}
	several := append(append([]byte{9, 0}, tuple(1, "abc")...), append([]byte{9, 0}, tuple(2, "def")...)...)
	for want, last := range map[dataForm]*xlog.Record{
		dataOpaque:      record(900, xlog.RmgrHeap, xlog.HeapInsert, []byte{2, 0, 0}, []byte("no tuple")),
		dataTuple:       update(900, 1, 2, tuple(78, "short")),
		dataEditedTuple: update(900, 1, 2, tuple(78, long)),
		dataTuples:      record(900, xlog.RmgrHeap2, xlog.Heap2MultiInsert, []byte{0, 0, 2, 0}, several),
		dataIndexTuples: record(900, xlog.RmgrBtree, 0, []byte{4, 0}, append(indexTuple(8), indexTuple(9)...)),
		dataIndexEntry:  record(900, xlog.RmgrBtree, 0, []byte{4, 0}, indexTuple(1)),
	} {
		d := roundTrip(t, logOf(insert(900, 1, tuple(77, long)), last))
		if got := d.transactions.previous.blocks[0].head.data(); d.Records != 2 || got != want {
			t.Errorf("%d records, and the last has form %d instead of %d", d.Records, got, want)
		}
	}
}

func TestInterleavedTransactionsShareShapesAcrossPages(t *testing.T) {
	var records []*xlog.Record
	for i := range uint32(600) {
		xid := []uint32{0, 1000 + i/9, 1256 + i/9, 1<<32 - 300 + i, 1 << 30}[i%5]
		records = append(records, insert(xid, byte(i), tuple(i, "row")), update(xid, byte(i), byte(i+1), tuple(i, "new")))
	}
	if d := roundTrip(t, logOf(records...)); d.Records != len(records) || len(d.shapes) > 3 || len(d.walPages) < 5 {
		t.Errorf("%d records with %d shapes on %d pages", d.Records, len(d.shapes), len(d.walPages))
	}
}

func TestSplitLeavesOtherInputAlone(t *testing.T) {
	e, text := new(Encoder), bytes.Repeat([]byte("no WAL"), 5000)
	if input := append(make([]byte, 0, e.BufferSize(len(text))), text...); e.Split(input) || !bytes.Equal(input, text) {
		t.Error("text was taken for WAL, or changed")
	}
}

// TestUndefinedShapesAreRefused codes a record under a shape that no encoder would choose.
func TestUndefinedShapesAreRefused(t *testing.T) {
	wal := logOf(record(900, xlog.RmgrHeap, xlog.HeapLock, []byte{1}, []byte("data")))
	for name, change := range map[string]func(*Encoder){
		"nothing":      func(*Encoder) {},
		"role 3":       func(e *Encoder) { e.head.role = roleUpdate + 1 },
		"extra 16":     func(e *Encoder) { e.head.extras |= 16 },
		"both mains":   func(e *Encoder) { e.head.extras |= xlog.HasLongMain },
		"image form 3": func(e *Encoder) { e.blockHeads[0] |= 3 << 25 },
		"data form 7":  func(e *Encoder) { e.blockHeads[0] |= 7 << 29; e.edit.finish([]byte("data")) },
	} {
		e := split(t, wal)
		r, stream := &e.scanner.Record, e.buf[:len(wal)-xlog.ShortHeaderSize]
		_, pages := xlog.Unpage(append(e.buf[:0], wal...), nil)
		e.Set.Collect(e.buf)
		e.reset()
		clear(e.shapeByKey)
		clear(e.relationByName)
		e.frame.counts.Put(1)
		e.putPage(&pages[0], 0)
		e.scanner.Reset(stream, pages)
		e.scanner.Scan()
		e.frame.gaps.Put(stream[:0])
		e.frame.firstPrev.Put(uint32(r.LSN))
		e.frame.firstPrev.Put(0)
		e.classify(r)
		change(e)
		e.putRecord(r)
		e.frame.counts.Put(1)
		e.frame.gaps.Put(stream[e.scanner.End:])
		e.frame.counts.Put(0)
		if _, _, err := join(t, e, len(wal)); (err == nil) != (name == "nothing") {
			t.Errorf("with %s changed, the error is %v", name, err)
		}
	}
}
