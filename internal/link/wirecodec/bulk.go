package wirecodec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/pgcinch/pgcinch/walcodec"
)

// encodeBulk returns the payload of a bulk frame, or nil if the run has no structure to gain from.
// It is valid until the worker is released.
func (w *worker) encodeBulk(r run, content []byte, effort effort) []byte {
	coder, p := &w.coders[effort], &w.parcels
	start := func(op byte) []byte {
		return binary.AppendUvarint(append(be.AppendUint32(w.payload[:0], checksum(content)), op), uint64(len(content)))
	}
	switch r.content {
	case dataRows:
		if !w.tables.CutDataRows(content) {
			return nil
		}
		w.payload = w.tables.Append(start(bulkDataRows), coder)
	case copyData:
		if p.unwrap(content, r.head, headerSize); !w.tables.CutCopy(p.data) {
			return nil
		}
		w.payload = w.tables.Append(p.appendHeaders(start(bulkCopy), coder, w.tables.RowEnds()), coder)
	case replication:
		if p.unwrap(content, r.head, walHeaderSize); p.contiguous() {
			return w.appendWAL(p.appendHeaders(start(bulkWAL), coder, nil), efforts[effort].wal)
		}
		w.payload = coder.Text.Append(p.appendHeaders(start(bulkLogical), coder, nil), p.data)
	default:
		w.payload = coder.Text.Append(start(bulkZstd), content)
	}
	return w.payload
}

func (w *worker) appendWAL(dst []byte, level walcodec.Level) []byte {
	if w.walWriters[level] == nil {
		// These are the kinds that a peer which speaks protocol 1 can read.
		kinds := walcodec.WithFrameKinds(walcodec.FrameZstd, walcodec.FrameWAL)
		w.walWriters[level] = walcodec.NewWriter(nil, kinds, walcodec.WithLevel(level), walcodec.WithThreads(1))
	}
	writer, out := w.walWriters[level], bytes.NewBuffer(dst)
	writer.Reset(out)
	if _, err := writer.Write(w.parcels.data); err != nil || writer.Close() != nil {
		return nil // a fault of the codec costs only bytes
	}
	w.payload = out.Bytes()
	return w.payload
}

// decodeBulk returns the content of a bulk frame, in the memory of dst.
func (w *worker) decodeBulk(dst, payload []byte) (_ []byte, err error) {
	if len(payload) < 4 {
		return nil, errors.New("it has no checksum")
	}
	coder := &w.decoder
	coder.Begin(payload[4:])
	op, size := coder.Count(bulkLogical), coder.Count(maxContent)
	switch dst = slices.Grow(dst[:0], size); {
	case coder.Err() != nil:
		return nil, fmt.Errorf("its operation is unknown, or its content is over the limit of %d bytes", maxContent)
	case op == bulkZstd:
		dst = dst[:size]
		err = coder.Zstd.Fill(dst, coder.Rest())
	case op == bulkDataRows:
		dst, err = w.tableDecoder.Append(dst, coder, size)
	default:
		dst, err = w.decodeParcels(dst, op, size)
	}
	if err == nil && (len(dst) != size || checksum(dst) != be.Uint32(payload)) {
		err = errors.New("its content fails its checksum")
	}
	return dst, err
}

func (w *worker) decodeParcels(dst []byte, op, size int) (_ []byte, err error) {
	coder, p, header := &w.decoder, &w.parcels, walHeaderSize
	if op == bulkCopy {
		header = headerSize
	}
	if p.readHeaders(coder, header, size); coder.Err() != nil {
		return nil, coder.Err()
	}
	var rowEnds []uint32
	dataSize := size - header*len(p.sizes)
	switch p.data = slices.Grow(p.data[:0], dataSize)[:dataSize]; op {
	case bulkCopy:
		p.data, err = w.tableDecoder.Append(p.data[:0], coder, dataSize)
		rowEnds = w.tableDecoder.RowEnds()
	case bulkLogical:
		err = coder.Zstd.Fill(p.data, coder.Rest())
	default:
		err = w.readWAL(p.data, coder.Rest())
	}
	if err != nil {
		return nil, err
	}
	return p.wrap(dst, header, rowEnds)
}

func (w *worker) readWAL(dst, file []byte) error {
	if w.walReader == nil {
		w.walReader = walcodec.NewReader(nil, walcodec.WithThreads(1))
	}
	w.walReader.Reset(bytes.NewReader(file))
	defer w.walReader.Close()
	_, err := io.ReadFull(w.walReader, dst)
	return err
}
