package wirecodec

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"github.com/pgcinch/pgcinch/internal/compress/general"
	"github.com/pgcinch/pgcinch/internal/link/predict"
)

// How auto codes a stretch, by its size.
const (
	maxPredicted = 2 << 10
	minColumns   = 24 << 10
	minBulkZstd  = 160 << 10
)

// restAfter is the silence after which a direction gives back its large buffers.
const restAfter = 5 * time.Second

// history is what one direction of a connection remembers, the same at both ends.
type history[Stream interface {
	comparable
	Reset()
}] struct {
	model  *predict.Model // nil until needed
	stream Stream         // likewise
}

func (h *history[Stream]) predictor() *predict.Model {
	if h.model == nil {
		h.model = new(predict.Model)
	}
	return h.model
}

func (h *history[Stream]) control(op int) {
	var absent Stream
	switch op {
	case controlRest:
		if h.stream = absent; h.model != nil {
			h.model.Rest()
		}
	case controlForget:
		if h.model = nil; h.stream != absent {
			h.stream.Reset()
		}
	}
}

type encoder struct {
	Settings
	sorter
	history[general.Encoder]
	governor
	// toStore is how many more large stretches are stored untried, after one that did not shrink.
	toStore int
}

// Encode writes frames for all of src to link, and then one that ends the stream.
// Any error of src is its end. Encode returns an error only if the link fails.
func Encode(link io.Writer, src Source, side Side, settings Settings) error {
	e := encoder{Settings: settings, sorter: sorter{side: side, forgetQueries: settings.ForgetQueries}, governor: governor{effort: usual}}
	first, quiet := make([]byte, firstRead), cmp.Or(settings.Keepalive, Forever)
	for patience := quiet; ; {
		n, end := src.ReadWithin(first, patience)
		b := newBatch()
		b.bytes = b.bytes[:copy(b.room(), first[:n])]
		if n == len(first) && end == nil {
			end = e.gather(b, src)
		}
		started := time.Now()
		err := e.code(b)
		if patience = min(restAfter, quiet); errors.Is(end, os.ErrDeadlineExceeded) {
			end, patience = nil, quiet
			e.addControl(b, controlRest)
		} else if end != nil {
			e.addControl(b, controlEnd)
		}
		if err == nil {
			err = e.send(link, b, started)
		}
		if batches.Put(b); err != nil || end != nil {
			return err
		}
	}
}

func (e *encoder) send(link io.Writer, b *batch, started time.Time) error {
	busy := time.Since(started)
	_, err := link.Write(b.frames)
	if len(b.bytes) >= minColumns {
		e.record(started, busy, time.Since(started)-busy)
	}
	return err
}

// code makes the batch's frames.
func (e *encoder) code(b *batch) error {
	e.sort(b, true)
	coded, start := 0, 0 // between them are runs that need no frame of their own
	for i, r := range b.runs {
		apart := r.content == secret || r.content != other && r.end-start >= minColumns && e.Compression.algorithm == auto
		if apart {
			if err := e.addGeneral(b, b.bytes[coded:start]); err != nil {
				return err
			}
			if coded = start; e.addApart(b, r, b.bytes[start:r.end]) {
				coded = r.end
			}
		}
		if start = r.end; r.forget || i == len(b.runs)-1 {
			if err := e.addGeneral(b, b.bytes[coded:r.end]); err != nil {
				return err
			}
			coded = r.end
		}
		if r.forget {
			e.addControl(b, controlForget)
		}
	}
	return nil
}

// addApart adds a frame that touches no history, unless the run turns out not to suit one.
func (e *encoder) addApart(b *batch, r run, p []byte) bool {
	if r.content == secret {
		b.addFrame(frameStored, p)
		return true
	}
	return e.toStore == 0 && e.addBulk(b, r, p)
}

func (e *encoder) addBulk(b *batch, r run, p []byte) bool {
	w := hire()
	defer w.release()
	payload := w.encodeBulk(r, p, e.effort)
	if payload == nil || !e.shrank(payload, p) {
		return false
	}
	b.addFrame(frameBulk, payload)
	return true
}

// shrank reports whether coding p was worth the time. If not, its like are stored for a while.
func (e *encoder) shrank(coded, p []byte) bool {
	if len(p) < minColumns || len(coded) < len(p)-len(p)/64 {
		return true
	}
	e.toStore = 4
	return false
}

// addGeneral adds a frame for bytes of any kind.
func (e *encoder) addGeneral(b *batch, p []byte) error {
	switch algorithm := e.Compression.algorithm; {
	case len(p) == 0:
	case algorithm == none:
		b.addFrame(frameStored, p)
	case algorithm != auto:
		return e.addStream(b, p)
	case len(p) <= maxPredicted || len(p) <= predict.MaxFlight && e.atLeisure(len(p), time.Now()):
		start := len(b.frames)
		if b.frames = e.predictor().Encode(b.frames, p); len(b.frames)-start < len(p) {
			b.closeFrame(framePredicted, start)
		} else {
			b.frames = b.frames[:start]
			b.addFrame(frameLearned, p)
		}
	case len(p) >= minColumns && e.toStore > 0:
		e.toStore--
		b.addFrame(frameStored, p)
	case len(p) < minBulkZstd:
		return e.addStream(b, p)
	case !e.addBulk(b, run{content: other}, p):
		b.addFrame(frameStored, p)
	}
	return nil
}

func (e *encoder) addStream(b *batch, p []byte) (err error) {
	if e.stream == nil {
		e.stream = e.Compression.newStreamEncoder()
	}
	start := len(b.frames)
	if b.frames, err = e.stream.Append(binary.AppendUvarint(b.frames, uint64(len(p))), p); err == nil {
		e.shrank(b.frames[start:], p)
		b.closeFrame(frameStream, start)
	}
	return err
}

func (e *encoder) addControl(b *batch, op int) {
	b.frames = appendHeader(b.frames, frameControl, op)
	e.control(op)
}

func appendHeader(dst []byte, kind frameKind, length int) []byte {
	return binary.AppendUvarint(dst, uint64(length)<<kindBits|uint64(kind))
}

func (b *batch) addFrame(kind frameKind, payload []byte) {
	b.frames = append(appendHeader(b.frames, kind, len(payload)), payload...)
}

// closeFrame puts a header before the payload that was appended from start on.
func (b *batch) closeFrame(kind frameKind, start int) {
	var header [binary.MaxVarintLen32]byte
	b.frames = slices.Insert(b.frames, start, appendHeader(header[:0], kind, len(b.frames)-start)...)
}
