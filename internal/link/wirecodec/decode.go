package wirecodec

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/pgcinch/pgcinch/internal/compress/general"
	"github.com/pgcinch/pgcinch/internal/link/predict"
)

// A Decoder undoes Encode.
type Decoder struct {
	history[general.Decoder]
	link        *bufio.Reader
	compression Compression
}

// NewDecoder returns a Decoder of the frames in link.
func NewDecoder(link io.Reader, settings Settings) *Decoder {
	return &Decoder{link: bufio.NewReaderSize(link, 1<<10), compression: settings.Compression}
}

// Decode writes each frame's bytes to dst as soon as it has them. It returns nil only at the frame that ends the stream.
func (d *Decoder) Decode(dst io.Writer) error {
	for {
		kind, length, err := d.header()
		switch {
		case err != nil:
		case kind != frameControl:
			err = d.frame(dst, kind, length)
		case length == controlEnd:
			return nil
		case length > controlRest:
			err = fmt.Errorf("%w: unknown operation %d", ErrMalformed, length)
		default:
			d.control(length)
		}
		if errors.Is(err, io.EOF) && !errors.Is(err, ErrMalformed) {
			return io.ErrUnexpectedEOF
		} else if err != nil {
			return err
		}
	}
}

func (d *Decoder) header() (frameKind, int, error) {
	header := 0
	for shift := 0; shift < 28 && header>>kindBits <= maxPayload; shift += 7 {
		next, err := d.link.ReadByte()
		if err != nil {
			return 0, 0, err
		}
		if header |= int(next&0x7F) << shift; next < 0x80 && header>>kindBits <= maxPayload {
			return frameKind(header & (1<<kindBits - 1)), header >> kindBits, nil
		}
	}
	return 0, 0, fmt.Errorf("%w: its length is over the limit of %d bytes", ErrMalformed, maxPayload)
}

func (d *Decoder) frame(dst io.Writer, kind frameKind, length int) (err error) {
	b := newBatch()
	defer batches.Put(b)
	if b.frames, err = readFull(b.frames, d.link, length); err != nil {
		return err
	}
	content, err := d.content(b, kind)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	_, err = dst.Write(content)
	return err
}

// content returns the bytes that the payload in b.frames stands for.
func (d *Decoder) content(b *batch, kind frameKind) (_ []byte, err error) {
	payload := b.frames
	switch isAuto := d.compression.algorithm == auto; {
	case kind == frameStored:
		return payload, nil
	case kind == frameStream && d.compression.algorithm != none:
		size, n := binary.Uvarint(payload)
		if n <= 0 || size > maxContent {
			return nil, fmt.Errorf("its content is over the limit of %d bytes", maxContent)
		}
		if d.stream == nil {
			d.stream = d.compression.newStreamDecoder()
		}
		b.bytes, err = d.stream.Append(b.bytes, payload[n:], int(size))
	case kind == framePredicted && isAuto:
		b.bytes, err = d.predictor().Decode(b.bytes, payload)
	case kind == frameLearned && isAuto && len(payload) <= predict.MaxFlight:
		b.bytes = d.predictor().Encode(b.bytes, payload)
		return payload, nil
	case kind == frameBulk && isAuto:
		w := hire()
		defer w.release()
		b.bytes, err = w.decodeBulk(b.bytes, payload)
	default:
		err = fmt.Errorf("%v has no frame of kind %d and length %d", d.compression, kind, len(payload))
	}
	return b.bytes, err
}
