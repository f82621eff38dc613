package pack

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"runtime"

	"github.com/cespare/xxhash/v2"

	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/compress/general"
	"github.com/pgcinch/pgcinch/internal/compress/replay"
	"github.com/pgcinch/pgcinch/internal/compress/walmodel"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/sys/workers"
)

// maxThreads bounds the memory of those that code columns. Records are taken in order, by one.
const maxThreads = 4

func threads() int { return min(runtime.GOMAXPROCS(0), maxThreads) }

var errClosed = errors.New("the pack is closed")

// A Writer makes one pack. It serves one goroutine, and after an error every call fails.
// It does not verify what it writes: the caller reads the pack back.
type Writer struct {
	dst     io.Writer
	size    int64
	content int64 // of the segments so far, without their zero tails
	check   uint32
	name    string // of the last segment
	err     error

	input, out []byte
	model      walmodel.Encoder
	history    history
	columns    *column.Encoder
	workers    *workers.Pool[column.Encoder]
}

// NewWriter starts a pack. The caller defers Discard.
func NewWriter(dst io.Writer) *Writer {
	w := &Writer{dst: dst, columns: newColumnEncoder(), workers: workers.New(threads(), newColumnEncoder)}
	w.model.OpenImages, w.model.OpenMore, w.model.Set.Extended, w.model.History = true, true, true, &w.history
	w.history.pages.reset()
	w.input = make([]byte, maxFrame, w.model.BufferSize(maxFrame))
	return w
}

func newColumnEncoder() *column.Encoder {
	return &column.Encoder{
		Effort: column.Effort{Sample: 128, BlockCount: 1 << 16, OpenRatio: 4, PglzRounds: 1},
		Text:   general.ZstdBlocks{Level: general.ZstdBetter},
		Bulk:   general.ZstdBlocks{Level: general.ZstdBetter},
	}
}

// Add appends a segment, which may be any bytes. Its name has 1 to 255 bytes, and sorts after the last one's.
func (w *Writer) Add(name string, segment io.Reader) error {
	if w.err == nil && (name <= w.name || len(name) > maxName) {
		w.err = fmt.Errorf("the name %q is over %d bytes or does not sort after %q", name, maxName, w.name)
	}
	w.name = name
	var next [1]byte // read ahead, to tell whether a frame is the last
	for carried, last := 0, false; !last && w.err == nil; {
		size := copy(w.input, next[:carried])
		size += w.read(segment, w.input[size:])
		if carried = 0; size == maxFrame {
			carried = w.read(segment, next[:])
		}
		if last = carried == 0; w.err == nil {
			w.err = workers.Catch(func() error { return w.addFrame(w.input[:size], last) })
		}
	}
	return w.err
}

// read fills b unless the segment ends. Unlike io.ReadFull, it does not take the segment's own ErrUnexpectedEOF for its end.
func (w *Writer) read(segment io.Reader, b []byte) (size int) {
	for size < len(b) && w.err == nil {
		n, err := segment.Read(b[size:])
		if size += n; err == io.EOF {
			break
		}
		w.err = err
	}
	return size
}

// addFrame overwrites original.
func (w *Writer) addFrame(original []byte, last bool) error {
	content := original
	for zeros := make([]byte, xlog.PageSize); bytes.HasSuffix(content, zeros); {
		content = content[:len(content)-len(zeros)]
	}
	w.content += int64(len(content))
	h := head{Last: last, NameSize: uint8(len(w.name)), Size: uint32(len(original)), ZeroTail: uint32(len(original) - len(content)), Digest: xxhash.Sum64(content)}
	body := append(append(w.out[:0], make([]byte, binary.Size(h))...), w.name...)
	recordsAt := len(body)

	var err error
	w.history.replayer = replay.Replayer{}
	w.history.series.Collect()
	if h.Modelled = w.model.Split(content); !h.Modelled {
		body = w.columns.Bulk.Append(body, content)
	} else if body, err = w.model.Set.Encode(body, w.columns, w.workers); err != nil {
		return err
	}
	if h.RecordsSize = uint32(len(body) - recordsAt); h.Modelled {
		if body, err = w.history.series.Set.Encode(body, w.columns, w.workers); err != nil {
			return err
		}
	}
	if _, err := binary.Encode(body, le, h); err != nil || w.history.pages.err != nil {
		return errors.Join(err, w.history.pages.err)
	}
	w.out = body
	return w.write(body)
}

// write frames a body. An empty one is the end.
func (w *Writer) write(body []byte) error {
	var before []byte
	if w.size == 0 {
		before = append([]byte(Magic), Version)
	}
	before = le.AppendUint32(before, uint32(len(body)))
	w.check = extend(extend(w.check, before[len(before)-4:]), body)
	for _, part := range [][]byte{before, body, le.AppendUint32(nil, w.check)} {
		n, err := w.dst.Write(part)
		if w.size += int64(n); err != nil {
			return err
		}
	}
	return nil
}

// Size returns how many bytes have been written.
func (w *Writer) Size() int64 { return w.size }

// Close completes the pack. It does not close dst.
func (w *Writer) Close() error {
	defer w.Discard()
	if w.err != nil {
		return w.err
	}
	return w.write(nil)
}

// Discard frees the Writer's memory and scratch space.
func (w *Writer) Discard() {
	w.history.pages.close()
	*w = Writer{size: w.size, err: errClosed}
}
