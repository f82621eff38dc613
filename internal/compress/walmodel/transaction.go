package walmodel

import (
	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/pg/page"
)

// transactions follows the recent transactions, whose records interleave. Each
// one's next record is far easier to predict from its own last than from the log's.
type transactions struct {
	recent      [256]transaction
	latest      uint32 // the xid of the last record that had one
	newest      uint32 // the highest recent xid
	previous    *shape // of the last record; at first the placeholder
	placeholder *shape // has the groups for the first record of a frame
	starts      context
	farXids     column.Ints
}

type transaction struct {
	xid  uint32
	last *shape
	// The heap tuple that it wrote last, to which its index entries point.
	tid page.TID
	row []byte
}

func (t *transactions) reset(m *model) {
	*t = transactions{
		placeholder: &shape{nextXids: m.ints(kindXid, nil), next: m.newContext()},
		starts:      m.newContext(),
		farXids:     m.ints(kindDefinition, nil),
	}
	t.previous = t.placeholder
}

// Codes of a record's xid. From xidNear on they are distances from the one after the newest.
const (
	xidSame = iota
	xidNone
	xidFar
	xidNear

	maxNear = 1 << 16
)

func (t *transactions) putXid(xid uint32) {
	codes := &t.previous.nextXids
	switch distance := column.Zigzag(xid - t.newest - 1); {
	case xid == 0:
		codes.Put(xidNone)
	case xid == t.latest:
		codes.Put(xidSame)
	case distance < maxNear:
		codes.Put(xidNear + distance)
	default:
		codes.Put(xidFar)
		t.farXids.Put(xid)
		t.newest = xid
	}
}

func (t *transactions) takeXid() uint32 {
	switch code := t.previous.nextXids.Take(); code {
	case xidNone:
		return 0
	case xidSame:
		return t.latest
	case xidFar:
		t.newest = t.farXids.Take()
		return t.newest
	default:
		return t.newest + 1 + column.Unzigzag(code-xidNear)
	}
}

// enter returns the transaction of a record, and the context of its shape.
func (t *transactions) enter(xid uint32) (*transaction, *context) {
	tx := &t.recent[uint8(xid)]
	if xid == 0 {
		return tx, &t.previous.next
	}
	if t.latest = xid; int32(xid-t.newest) > 0 {
		t.newest = xid
	}
	if tx.xid != xid {
		*tx = transaction{xid: xid}
		return tx, &t.starts
	}
	return tx, &tx.last.nextInTx
}

// leave ends a record.
func (t *transactions) leave(xid uint32, s *shape) {
	if t.previous = s; xid != 0 {
		t.recent[uint8(xid)].last = s
	}
}

// toggleRelativeXids turns the transaction ids in a record's main data into small numbers,
// if they are near the record's own. Doing so again turns them back.
func (t *transactions) toggleRelativeXids(main []byte, s *shape, xid uint32) {
	if xid == 0 {
		xid = t.newest
	}
	for _, end := range s.xidEnds {
		if end >= 4 && int(end) <= len(main) {
			field := main[end-4:]
			if v, mirror := le.Uint32(field), xid+128; v != 0 && v != mirror {
				le.PutUint32(field, mirror-v)
			}
		}
	}
}
