package walmodel

import (
	"errors"

	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/compress/pagemodel"
	"github.com/pgcinch/pgcinch/internal/pg/imagelz"
	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// A frame is its page headers and its stream. The stream is a series of
// stretches: a gap of unparsed bytes, then records that follow each other.

// An Encoder splits frames of WAL into groups. The zero value is ready to use.
type Encoder struct {
	model
	// OpenImages makes it take apart the images that the server has compressed, which is slow.
	OpenImages bool
	// OpenMore gives opened images all the room that the second edition allows, and is only for that.
	// It matters where images shrank a lot, and there it doubles the time to decode.
	OpenMore bool

	// buf starts with the stream. After that come rows that are not part of it.
	buf       []byte
	walPages  []xlog.Page
	scanner   xlog.Scanner
	edit      edit
	itemSizes []uint16
	opener    imagelz.Opener

	// The shape of the scanner's record, and the pages of its images.
	head       head
	blockHeads [xlog.MaxBlocks]blockHead
	names      [xlog.MaxBlocks]xlog.Relation
	pages      [xlog.MaxBlocks]*page.Page

	key            []byte
	shapeByKey     map[string]*shape
	relationByName map[xlog.Relation]*relation
	sightings      sightings
}

// A Decoder rebuilds frames of WAL from groups. The zero value is ready to use.
type Decoder struct {
	model
	// Records is how many records the last frame had.
	Records int

	// out is the stream so far, in the caller's buffer. Growing past limit is a failure.
	out      []byte
	limit    int
	failed   bool
	walPages []xlog.Page
	items    pagemodel.Decoder
	page     page.Page
	main     []byte

	compressor             imagelz.Compressor
	opened, closed         []byte
	openedBytes, frameSize int
}

// BufferSize returns the capacity that Split needs for a frame of size bytes.
func (e *Encoder) BufferSize(size int) int {
	if e.OpenImages {
		return size + maxSpare(size, e.OpenMore) + column.Slack
	}
	return size + size/4 + column.Slack
}

// maxSpare is how many bytes of rows may be added to those of the stream.
func maxSpare(size int, extended bool) int {
	if extended {
		return 8 * size
	}
	return 3 * size
}

func (e *Encoder) spare() int { return cap(e.buf) - len(e.buf) - column.Slack }

// Limit bounds the values, and the bytes of rows, that a frame of size bytes has.
func (d *Decoder) Limit(size int) int { return size + maxSpare(size, d.Set.Extended) + 1024 }

// Split puts wal, which it overwrites, into e.Set. If there is no page of WAL
// in it, it returns false and leaves wal alone.
func (e *Encoder) Split(wal []byte) bool {
	var stream []byte
	if stream, e.walPages = xlog.Unpage(wal[:len(wal):e.BufferSize(len(wal))], e.walPages[:0]); len(e.walPages) == 0 {
		return false
	}
	e.buf = stream[:len(wal)]
	e.opener.Reset()
	e.Set.Collect(stream)
	e.reset()
	e.shapeByKey, e.relationByName, e.sightings = map[string]*shape{}, map[xlog.Relation]*relation{}, sightings{}

	// The page headers are put last, because each record that crosses a page clears its
	// continuation from that page's header. But the decoder takes them first, and groups
	// are numbered by first use. So the first header, which no record changes, is put now.
	e.frame.counts.Put(uint32(len(e.walPages)))
	e.putPage(&e.walPages[0], 0)
	e.magic = e.walPages[0].Magic()
	e.putStretches(stream)
	for i := 1; i < len(e.walPages); i++ {
		e.putPage(&e.walPages[i], e.walPages[i-1].At)
	}
	return true
}

func (e *Encoder) putPage(p *xlog.Page, previousAt int) {
	e.frame.pageSizes.Put(uint32(p.At - previousAt))
	for word := range e.frame.pageHeaders {
		e.frame.pageHeaders[word].Put(le.Uint32(p.Header[4*word:]))
	}
}

// takePages returns the size of the stream.
func (d *Decoder) takePages(frameSize int) (int, bool) {
	count := int(d.frame.counts.Take())
	if count < 1 || count > frameSize/xlog.PageSize+1 {
		return 0, false
	}
	d.walPages = d.walPages[:0]
	var p xlog.Page
	for range count {
		p.At += int(d.frame.pageSizes.Take())
		for word := range d.frame.pageHeaders {
			le.PutUint32(p.Header[4*word:], d.frame.pageHeaders[word].Take())
		}
		frameSize -= p.HeaderSize()
		d.walPages = append(d.walPages, p)
	}
	return frameSize, p.At <= frameSize
}

func (e *Encoder) putStretches(stream []byte) {
	s := &e.scanner
	s.Reset(stream, e.walPages)
	var (
		end, next int // where the last record ends, and where one that follows it would start
		lastLSN   uint64
		count     uint32
	)
	for s.Scan() && !e.Set.Full() {
		r := &s.Record
		e.chooseRelations(r)
		if e.classify(r); !e.hasRoomFor(e.head) && e.shapeByKey[string(e.shapeKey())] == nil {
			continue
		}
		if count == 0 || s.Start != next || r.Prev != lastLSN || le.Uint64(stream[end:end+8])&(1<<(8*uint(next-end))-1) != 0 {
			if count > 0 {
				e.frame.counts.Put(count)
			}
			e.frame.gaps.Put(stream[end:s.Start])
			e.frame.firstPrev.Put(uint32(r.LSN - r.Prev))
			e.frame.firstPrev.Put(uint32((r.LSN - r.Prev) >> 32))
			count = 0
		}
		e.putRecord(r)
		s.ToggleContinuations(s.End)
		end, next, lastLSN = s.End, s.Start+xlog.Align(s.End-s.Start), r.LSN
		count++
	}
	if count > 0 {
		e.frame.counts.Put(count)
	}
	e.frame.gaps.Put(stream[end:])
	e.frame.counts.Put(0)
}

var errRecords = errors.New("the records cannot be rebuilt from the columns")

// Join fills wal from d.Set, which has been decoded.
func (d *Decoder) Join(wal []byte) error {
	d.reset()
	d.out, d.failed, d.Records = wal[:0:len(wal)], false, 0
	d.openedBytes, d.frameSize = 0, len(wal)
	var ok bool
	if d.limit, ok = d.takePages(len(wal)); !ok || !d.takeStretches() {
		return errRecords
	}
	xlog.Repage(wal, d.limit, d.walPages)
	return d.Set.Finish()
}

func (d *Decoder) takeStretches() bool {
	walk := xlog.Walk{Pages: d.walPages}
	d.magic = d.walPages[0].Magic()
	for {
		d.out = append(d.out, d.frame.gaps.Take()...)
		count := d.frame.counts.Take()
		if count == 0 {
			return d.valid() && len(d.out) == d.limit
		}
		lsn := walk.LSN(len(d.out))
		prev := lsn - uint64(d.frame.firstPrev.Take()) - uint64(d.frame.firstPrev.Take())<<32
		for {
			start := len(d.out)
			if !d.takeRecord(prev) {
				return false
			}
			d.replay(&d.transactions.previous.record, lsn, len(d.out)-start)
			walk.ToggleContinuations(len(d.out))
			d.Records++
			if count--; count == 0 {
				break
			}
			var zeros [8]byte
			d.out = append(d.out, zeros[:(start-len(d.out))&7]...)
			prev, lsn = lsn, walk.LSN(len(d.out))
		}
	}
}

// valid reports whether nothing has gone wrong so far. Every loop that damaged
// input could make long, or that could grow the output far, checks it.
func (d *Decoder) valid() bool { return !d.failed && len(d.out) <= d.limit && !d.Set.Failed() }

func (d *Decoder) require(ok bool) bool {
	d.failed = d.failed || !ok
	return ok
}
