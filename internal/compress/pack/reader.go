package pack

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/cespare/xxhash/v2"

	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/compress/replay"
	"github.com/pgcinch/pgcinch/internal/compress/walmodel"
	"github.com/pgcinch/pgcinch/internal/sys/workers"
)

// A Reader gives a pack's segments back. It serves one goroutine.
type Reader struct {
	open func() (io.Reader, error)
	src  io.Reader // at position.offset, or nil
	position
	err error // set once the pages no longer go with position

	// The frame that was read last.
	head
	body           bytes.Buffer
	records, diffs []byte
	original       []byte

	model   walmodel.Decoder
	history history
	columns column.Decoder
	workers *workers.Pool[column.Decoder]
}

// position is a place between two frames.
type position struct {
	offset int64
	check  uint32
	name   string // of the frame before
	inside bool   // that was not the last of its segment
}

// NewReader reads the pack that open gives, anew for each start. The caller defers Close.
func NewReader(open func() (io.Reader, error)) *Reader {
	r := &Reader{open: open, workers: workers.New(threads(), func() *column.Decoder { return new(column.Decoder) })}
	r.model.Set.Extended, r.model.History = true, &r.history
	r.restart()
	return r
}

// Next writes the next segment to dst, and returns its name. After the last it returns io.EOF.
// Only checked bytes reach dst.
func (r *Reader) Next(dst io.Writer) (string, error) {
	for {
		if err := r.nextFrame(); err != nil {
			return "", err
		}
		if _, err := dst.Write(r.original); err != nil {
			r.err = err
			return "", err
		} else if r.Last {
			return r.name, nil
		}
	}
}

// Fetch writes a segment to dst, or returns ErrNotInPack. Only checked bytes reach dst. It decodes
// all segments between the last one that was read and this one, or else from the pack's start.
func (r *Reader) Fetch(name string, dst io.Writer) error {
	if r.err != nil || r.inside || name <= r.name {
		r.restart()
	}
	for {
		switch err := r.nextFrame(); {
		case err == io.EOF || err == nil && r.name > name: //nolint:errorlint // nextFrame returns it bare
			return fmt.Errorf("%s is %w", name, ErrNotInPack)
		case err != nil:
			return err
		case r.name == name:
			if _, err := dst.Write(r.original); err != nil || r.Last {
				return err
			}
		}
	}
}

// restart goes to the start of the pack.
func (r *Reader) restart() {
	r.src, r.position, r.err = nil, position{}, nil
	r.history.pages.reset()
}

// Close frees the memory and the scratch space.
func (r *Reader) Close() {
	r.history.pages.close()
	*r = Reader{open: func() (io.Reader, error) { return nil, errClosed }}
}

// nextFrame fills r.original, or returns io.EOF at the end of the pack.
func (r *Reader) nextFrame() error {
	if r.err != nil {
		return r.err
	}
	next, err := r.readFrame()
	if err == nil {
		// A panic can only come of a fault here, but damage must not crash a recovery.
		if err = workers.Catch(r.decodeFrame); r.history.pages.err != nil {
			err = r.history.pages.err
		} else if err != nil {
			err = r.corrupt(err)
		}
	}
	if r.err = err; err == nil {
		r.position = next
	}
	return err
}

func (r *Reader) corrupt(cause error) error {
	return fmt.Errorf("%w: the frame at byte %d: %w", ErrCorrupt, r.offset, cause)
}

// read appends size bytes of the pack to r.body, which grows only as they come.
func (r *Reader) read(size int) error {
	n, err := r.body.ReadFrom(io.LimitReader(r.src, int64(size)))
	if err == nil && n < int64(size) {
		return r.corrupt(errors.New("it is cut short"))
	}
	return err
}

func (r *Reader) openSource() error {
	src, err := r.open()
	if err != nil {
		return err
	}
	r.src = src
	r.body.Reset()
	if err := r.read(len(Magic) + 1); err != nil {
		return err
	}
	if start := r.body.Bytes(); string(start[:len(Magic)]) != Magic {
		return fmt.Errorf("%w: it does not start as a pack does", ErrCorrupt)
	} else if start[len(Magic)] != Version {
		return fmt.Errorf("%w: it is of version %d, or that byte is damaged; upgrade pgcinch", ErrUnsupported, start[len(Magic)])
	}
	r.offset = int64(r.body.Len())
	return nil
}

// readFrame reads and checks a frame, and returns the position after it.
func (r *Reader) readFrame() (next position, err error) {
	if r.src == nil {
		if err := r.openSource(); err != nil {
			return next, err
		}
	}
	r.body.Reset()
	if err := r.read(4); err != nil {
		return next, err
	}
	size := int(le.Uint32(r.body.Bytes()))
	if size > maxBody {
		return next, r.corrupt(errors.New("its length is over the limit"))
	}
	if err := r.read(size + 4); err != nil {
		return next, err
	}
	r.body.Grow(column.Slack) // columns are read by whole words, also past their end
	frame := r.body.Bytes()
	next = position{offset: r.offset + int64(len(frame)), check: extend(r.check, frame[:4+size])}
	if next.check != le.Uint32(frame[4+size:]) {
		return next, r.corrupt(errors.New("it fails its checksum"))
	}
	if size == 0 && !r.inside {
		return next, r.readEnd()
	}
	body := frame[4 : 4+size]
	n, err := binary.Decode(body, le, &r.head)
	if err != nil || int(r.NameSize)+int(r.RecordsSize) > size-n || r.Size > maxFrame || r.ZeroTail > r.Size {
		return next, r.corrupt(errors.New("its sizes are invalid"))
	}
	next.name, next.inside, body = string(body[n:][:r.NameSize]), !r.Last, body[n+int(r.NameSize):]
	if next.name < r.name || (next.name == r.name) != r.inside {
		return next, r.corrupt(errors.New("its name is out of order"))
	}
	r.records, r.diffs = body[:r.RecordsSize], body[r.RecordsSize:]
	return next, nil
}

func (r *Reader) readEnd() error {
	if n, err := io.Copy(io.Discard, io.LimitReader(r.src, 1)); err != nil {
		return err
	} else if n > 0 {
		return r.corrupt(errors.New("bytes follow the end"))
	}
	return io.EOF
}

func (r *Reader) decodeFrame() error {
	r.original = column.Resize(r.original, int(r.Size))
	content := r.original[:r.Size-r.ZeroTail]
	clear(r.original[len(content):])
	var err error
	if r.Modelled {
		err = r.join(content)
	} else {
		err = r.columns.Zstd.Fill(content, r.records)
	}
	if err == nil && xxhash.Sum64(content) != r.Digest {
		err = errors.New("the restored bytes fail their checksum")
	}
	return err
}

func (r *Reader) join(content []byte) error {
	r.history.replayer = replay.Replayer{}
	if err := r.model.Set.Decode(r.records, r.model.Limit(len(content)), &r.columns, r.workers); err != nil {
		return err
	}
	if err := r.history.series.Decode(r.diffs, &r.columns, r.workers); err != nil {
		return err
	}
	if err := r.model.Join(content); err != nil {
		return err
	}
	return r.history.series.Set.Finish()
}
