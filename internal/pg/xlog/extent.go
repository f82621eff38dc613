package xlog

import (
	"errors"
	"io"
)

// Extent is the part of a segment that a recovery replays.
type Extent struct {
	// Size is in bytes, and ends with the last record.
	Size    int64
	Records int
	Ending  Ending
}

// Measure follows the records of one segment.
func Measure(segment io.Reader) (e Extent, _ error) {
	var r Reader
	for page, offset := make([]byte, PageSize), int64(0); !r.switched && !r.damaged; offset += PageSize {
		if _, err := io.ReadFull(segment, page); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return e, err
		}
		h, _ := ParsePageHeader(page)
		if offset == 0 {
			if !h.IsKnown() {
				break
			}
			r.Begin(h)
		}
		// What is left of a record from an earlier segment counts too.
		if r.stop == nil && e.Records == 0 && len(r.begun) == 0 && h.LSN == r.nextPage {
			e.Size = offset + min(int64(h.Size())+int64(h.Remaining), PageSize)
		}
		for record := range r.Records(page) {
			if r.stop != nil {
				break
			}
			e.Size, e.Records = int64(r.end-r.first.LSN)-int64(Align(record.Size)-record.Size), e.Records+1
		}
		e.Ending = r.Ending()
	}
	return e, nil
}
