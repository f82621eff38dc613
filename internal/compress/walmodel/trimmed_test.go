package walmodel

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// trimmed returns an update that leaves out the first 8 bytes of the row's data.
func trimmed(xid uint32, from, to byte, middle []byte) *xlog.Record {
	r := update(xid, from, to, slices.Concat(page.AppendLoggedHeader([]byte{8, 0}, 0x2802_8002), []byte{0}, middle))
	r.Main[updateFlagsAt] = 0x20
	return r
}

// lastForm returns the form of the last record's data in the second edition, once that has given the records back.
func lastForm(t *testing.T, records []*xlog.Record) dataForm {
	t.Helper()
	wal, e := logOf(records...), &Encoder{OpenImages: true}
	e.Set.Extended = true
	e.Split(append(make([]byte, 0, e.BufferSize(len(wal))), wal...))
	d, again, err := join(t, e, len(wal))
	if pgtest.Must(t, err); !bytes.Equal(again, wal) {
		t.Fatal("other bytes came back")
	}
	return d.transactions.previous.blocks[0].head.data()
}

func TestFormsOfTrimmedUpdates(t *testing.T) {
	const text = "a text that is long enough to be worth a copy from the old row"
	// Each of four rows is updated in turn.
	updates := func(value func(i uint32) uint32) (records []*xlog.Record) {
		for i := range uint32(40) {
			records = append(records, trimmed(900+i, byte(i+1), byte(i+5), le.AppendUint32(nil, value(i))))
		}
		return records
	}
	for name, c := range map[string]struct {
		records []*xlog.Record
		want    dataForm
	}{
		"counters":   {updates(func(i uint32) uint32 { return i%4<<30 - i }), dataCounter},
		"times":      {updates(func(i uint32) uint32 { return 1<<20 + 1000*i }), dataOpaque},
		"moved text": {[]*xlog.Record{insert(900, 1, tuple(1, text)), trimmed(901, 1, 2, []byte("new"+text))}, dataEditedMiddle},
		"other text": {[]*xlog.Record{insert(900, 1, tuple(1, text)), trimmed(901, 1, 2, bytes.ToUpper([]byte(text)))}, dataOpaque},
	} {
		if got := lastForm(t, c.records); got != c.want {
			t.Errorf("%s: form %d instead of %d", name, got, c.want)
		}
	}
}

func TestAnyUpdatesAndPrunesRoundTrip(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 1))
		few := func() byte { return byte(random.IntN(6)) }
		var records []*xlog.Record
		for i := range uint32(400) {
			xid, row := 900+i/2, few()
			r := trimmed(xid, row, row+few()/5, []byte{40*row + few(), 40 * row, row, few() / 5, 1}[:few()])
			if i%5 == 4 {
				main := le.AppendUint32([]byte{0, 0}, []uint32{0, xid, xid - 1, xid + 127, xid + 128, 7}[few()])
				r = record(0, xlog.RmgrHeap2, xlog.Heap2Prune, main[:1+few()], []byte{few(), 0, few(), 0, few(), 0, few()}[:1+few()])
			} else if data := r.Blocks[0].Data; random.IntN(10) == 0 {
				data[6], r.Blocks[0].Data = 20+few(), data[:1+random.IntN(len(data))]
			}
			records = append(records, r)
		}
		lastForm(t, records)
	}
}
