package scratch

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

const (
	testMagic   = 0xD118
	segmentSize = xlog.MinSegmentSize
)

// twoSegments returns the second and the third segment of a log that holds nothing but raw, at an offset.
func twoSegments(raw []byte, at int) []byte {
	le := binary.LittleEndian
	log := make([]byte, 2*segmentSize)
	for page, rest := 0, raw; page < len(log); page += xlog.PageSize {
		flags, start := uint16(0), page+xlog.ShortHeaderSize
		if page%segmentSize == 0 {
			flags, start = 2, page+xlog.LongHeaderSize
			le.PutUint32(log[page+32:], segmentSize)
			le.PutUint32(log[page+36:], xlog.PageSize)
		}
		if end := page + xlog.PageSize; page <= at && at < end {
			// The end of a record whose start the reader has not seen leads up to ours.
			le.PutUint32(log[page+16:], uint32(at-start))
			flags, rest = flags|1, rest[copy(log[at:end], rest):]
		} else if page > at && len(rest) > 0 {
			le.PutUint32(log[page+16:], uint32(len(rest)))
			flags, rest = flags|1, rest[copy(log[start:], rest):]
		}
		le.PutUint16(log[page:], testMagic)
		le.PutUint16(log[page+2:], flags)
		le.PutUint64(log[page+8:], uint64(segmentSize+page))
	}
	return log
}

func TestALocationIsCutWhereverAPageOrASegmentDividesItsRecord(t *testing.T) {
	t.Parallel()
	for _, boundary := range []int{xlog.PageSize, segmentSize} {
		for at := boundary - 64; at < boundary; at += 8 {
			record := xlog.Record{LSN: uint64(segmentSize + at), Rmgr: 5, Xid: 700, Extras: xlog.HasShortMain, Main: []byte("\x01\x40\x00\x00/srv/space\x00")}
			log := twoSegments(record.Encode(nil), at)
			for _, e := range cutLocation(record, segmentSize) {
				if log[e.at-segmentSize] != e.from {
					t.Errorf("at %d, the edit %v is misplaced", at, e)
				}
				log[e.at-segmentSize] = e.to
			}
			var reader xlog.Reader
			var locations []string
			for _, segment := range [][]byte{log[:segmentSize], log[segmentSize:]} {
				if err := readSegment(&reader, bytes.NewReader(segment), func(r *xlog.Record) {
					if location, ok := r.CreatedTablespace(); ok {
						locations = append(locations, location)
					}
				}); err != nil {
					t.Fatal(err)
				}
			}
			if len(locations) != 1 || locations[0] != "" {
				t.Errorf("at %d, the reader finds the locations %q, and stops at %v", at, locations, reader.Stop())
			}
		}
	}
}
