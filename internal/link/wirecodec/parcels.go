package wirecodec

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/pgcinch/pgcinch/internal/compress/column"
)

// parcels is a run of CopyData messages, with their contents apart from their headers.
type parcels struct {
	data  []byte   // the contents, end to end
	head  int      // how much of data is the rest of an earlier message
	sizes []uint64 // of each message's content; the last may go past the end of data

	// Of replication messages: how far each starts from the end of the one before, the server's end of WAL, and its clock.
	stamps [3][]uint64
}

// unwrap takes apart a run whose messages have headers of a size.
func (p *parcels) unwrap(messages []byte, head, header int) {
	p.data = append(slices.Grow(p.data[:0], len(messages)+column.Slack), messages[:head]...)
	p.head, p.sizes = head, p.sizes[:0]
	for i := range p.stamps {
		p.stamps[i] = p.stamps[i][:0]
	}
	var position uint64
	for messages = messages[head:]; len(messages) > 0; {
		size := int(be.Uint32(messages[1:])) + 1
		p.sizes = append(p.sizes, uint64(size-header))
		if header == walHeaderSize {
			start := be.Uint64(messages[6:])
			for i, stamp := range [...]uint64{start - position, be.Uint64(messages[14:]), be.Uint64(messages[22:])} {
				p.stamps[i] = append(p.stamps[i], stamp)
			}
			position = start + uint64(size-header)
		}
		size = min(size, len(messages))
		p.data, messages = append(p.data, messages[header:size]...), messages[size:]
	}
}

// contiguous reports whether the messages hold one stretch of WAL, as those of physical replication do.
func (p *parcels) contiguous() bool {
	jumps := p.stamps[0]
	return len(jumps) == 0 || !slices.ContainsFunc(jumps[1:], func(jump uint64) bool { return jump != 0 })
}

// appendHeaders codes all but the data, and overwrites it. A message that ends
// where its first row does has the size 0, and any other its size plus 1.
func (p *parcels) appendHeaders(dst []byte, coder *column.Encoder, rowEnds []uint32) []byte {
	at := uint64(p.head)
	for i, size := range p.sizes {
		if rowEnds = after(rowEnds, at); len(rowEnds) > 0 && uint64(rowEnds[0]) == at+size {
			p.sizes[i] = 0
		} else {
			p.sizes[i]++
		}
		at += size
	}
	dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(p.head)), uint64(len(p.sizes)))
	dst = coder.AppendNumbers(dst, p.sizes, 4)
	for _, stamps := range p.stamps {
		dst = coder.AppendNumbers(dst, stamps, 8)
	}
	return dst
}

func after(rowEnds []uint32, at uint64) []uint32 {
	for len(rowEnds) > 0 && uint64(rowEnds[0]) <= at {
		rowEnds = rowEnds[1:]
	}
	return rowEnds
}

func (p *parcels) readHeaders(coder *column.Decoder, header, limit int) {
	p.head = coder.Count(limit)
	count := coder.Count(limit / header)
	p.sizes = column.Resize(p.sizes, count)
	coder.Numbers(p.sizes, 4)
	for i := 0; i < len(p.stamps) && header == walHeaderSize; i++ {
		p.stamps[i] = column.Resize(p.stamps[i], count)
		coder.Numbers(p.stamps[i], 8)
	}
}

// wrap appends the messages.
func (p *parcels) wrap(dst []byte, header int, rowEnds []uint32) ([]byte, error) {
	if p.head > len(p.data) {
		return nil, errors.New("the rest of a message is longer than the data")
	}
	dst = append(dst, p.data[:p.head]...)
	at, position := uint64(p.head), uint64(0)
	for i, size := range p.sizes {
		if rowEnds = after(rowEnds, at); size == 0 && len(rowEnds) > 0 {
			size = uint64(rowEnds[0]) - at
		} else {
			size = uint64(uint32(size - 1))
		}
		dst = be.AppendUint32(append(dst, 'd'), uint32(size)+uint32(header)-1)
		if header == walHeaderSize {
			position += p.stamps[0][i]
			dst = be.AppendUint64(be.AppendUint64(be.AppendUint64(append(dst, 'w'), position), p.stamps[1][i]), p.stamps[2][i])
			position += size
		}
		end := min(at+size, uint64(len(p.data)))
		dst, at = append(dst, p.data[at:end]...), end
	}
	return dst, nil
}
