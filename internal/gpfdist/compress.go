package gpfdist

import (
	"encoding/binary"
	"errors"
	"strconv"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/pgcinch/pgcinch/internal/compress/smallzstd"
)

// Level is a zstd level from 1 to 9, Plain or Auto.
type Level int

// The levels that have names.
const (
	Plain        Level = 0
	Auto         Level = -1
	DefaultLevel Level = 3
)

// ParseLevel reads "1" to "9", or "auto".
func ParseLevel(text string) (Level, error) {
	if text == "auto" {
		return Auto, nil
	}
	level, err := strconv.Atoi(text)
	if err != nil || level < 1 || level > 9 {
		return Plain, errors.New("give a level from 1 to 9, or auto")
	}
	return Level(level), nil
}

// effort is one of the library's levels, or stored. For fastest, smallzstd does most of the work.
type effort int

const (
	stored   effort = 0
	fastest         = effort(zstd.SpeedFastest)
	standard        = effort(zstd.SpeedDefault)
	better          = effort(zstd.SpeedBetterCompression)
)

func (l Level) effort() effort {
	switch {
	case l <= DefaultLevel:
		return fastest
	case l <= 5:
		return standard
	}
	return better
}

func (e effort) String() string {
	if e == stored {
		return "stored"
	}
	return zstd.EncoderLevel(e).String()
}

// A segment's decoder reads past its buffer on a zstd block of more than about
// 65,500 bytes. Rows of up to maxZstdBlock bytes make one such block. Longer ones
// take longRowWindow, which is then also the size of the library's blocks.
const (
	maxZstdBlock  = smallzstd.MaxFrameSize
	longRowWindow = 32 << 10
)

// compressor makes the frames of all sessions, on a fixed number of threads.
type compressor struct {
	jobs    chan job
	workers sync.WaitGroup
}

type job struct {
	block *block
	tuner *tuner
}

func (c *compressor) start(threads int) {
	c.jobs = make(chan job, 4*threads)
	for range threads {
		c.workers.Go(func() {
			e := newEncoders()
			for j := range c.jobs {
				b := j.block
				b.frame = e.appendFrame(b.frame[:0], b.Data, b.effort)
				j.tuner.finish()
				b.ready <- struct{}{}
			}
		})
	}
}

func (c *compressor) stop() {
	close(c.jobs)
	c.workers.Wait()
}

func (c *compressor) submit(b *block, t *tuner) {
	b.effort = t.begin()
	c.jobs <- job{b, t}
}

// encoders are one thread's, each made on first use.
type encoders struct {
	small   func() *smallzstd.FrameEncoder
	library map[encoderKind]*zstd.Encoder
}

func newEncoders() encoders {
	return encoders{sync.OnceValue(func() *smallzstd.FrameEncoder { return new(smallzstd.FrameEncoder) }), map[encoderKind]*zstd.Encoder{}}
}

type encoderKind struct {
	effort effort
	window int
}

// appendFrame makes exactly one frame, with no checksum: a segment would take
// anything after the last row for the next message.
func (e encoders) appendFrame(dst, rows []byte, effort effort) []byte {
	if effort == stored {
		return appendStored(dst, rows)
	}
	if effort == fastest {
		if frame, ok := e.small().Append(dst, rows); ok {
			return frame
		}
	}
	kind := encoderKind{effort, 64 << 10}
	if len(rows) > maxZstdBlock {
		kind.window = longRowWindow
	}
	if e.library[kind] == nil {
		encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.EncoderLevel(effort)), zstd.WithWindowSize(kind.window),
			zstd.WithEncoderCRC(false), zstd.WithEncoderConcurrency(1), zstd.WithAllLitEntropyCompression(true))
		if err != nil {
			panic(err) // the options are constants
		}
		e.library[kind] = encoder
	}
	return e.library[kind].EncodeAll(rows, dst)
}

// appendStored makes a frame of raw blocks (RFC 8878, 3.1.1), which the library
// cannot be asked for. A connection cannot leave zstd once it has begun.
func appendStored(dst, rows []byte) []byte {
	const noFlags, window64KiB = 0, (16 - 10) << 3
	dst = append(binary.LittleEndian.AppendUint32(dst, 0xFD2FB528), noFlags, window64KiB)
	for len(rows) > 0 {
		n := min(len(rows), maxZstdBlock)
		header := n << 3
		if n == len(rows) {
			header |= 1
		}
		dst = append(append(dst, byte(header), byte(header>>8), byte(header>>16)), rows[:n]...)
		rows = rows[n:]
	}
	return dst
}
