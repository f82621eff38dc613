// Package datafile compresses chunks of a cluster's files, either whole or as
// the difference from the chunk's version in an earlier backup.
//
// Any bytes round-trip. Pages of 8 KiB are taken apart into tuples and columns,
// and all else is coded with zstd. A coding has no checksum of its own: the caller
// hashes the chunk. docs/formats/data-chunks.md specifies the format.
package datafile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/compress/general"
	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/sys/workers"
)

var le = binary.LittleEndian

// MaxChunk is the longest chunk.
const MaxChunk = 8 << 20

// The kinds of coding. They reach disk, and never change: a better model is a new kind.
const (
	kindZstd       = 1 // any bytes
	kindPages      = 2 // pages, of which some may be left as they are
	kindDifference = 3 // pages, coded against the previous version
)

var (
	// ErrCorrupt means that a coding is damaged, or was made against another previous version.
	ErrCorrupt = errors.New("damaged chunk")
	// ErrUnsupported means that a coding needs a newer release, or that its first byte is damaged.
	ErrUnsupported = errors.New("unsupported chunk")
)

// A Chunk is a piece of a file.
type Chunk struct {
	// Data is any bytes, at most MaxChunk.
	Data []byte
	// FirstBlock is the relation's block number of Data[0]. Checksums and ctids
	// depend on it, so a wrong one costs size, and nothing else.
	FirstBlock uint32
}

// Previous is what is known of a chunk's version in the previous backup. The zero
// value is nothing: the chunk is coded whole.
type Previous struct {
	// Data is that version, of any length, or nil if only Same is known.
	Data []byte
	// Same tells, if Data is nil, for each 8 KiB page of the new chunk whether the
	// previous version has the same bytes there. Pages past its end count as changed.
	Same []bool
}

// A Coder serves one goroutine and keeps its buffers: about 40 MB for chunks of 4 MiB.
// The zero value is ready to use.
type Coder struct {
	encoder *encoder
	decoder *decoder

	// The two share these, since only one is at work at a time.
	model   model
	set     column.Set
	scratch column.Scratch
}

// takeBack ends the loan of the scratch memory.
func (c *Coder) takeBack(lent *column.Scratch) { c.scratch, *lent = *lent, column.Scratch{} }

// valueLimit bounds the values, and the bytes of rows, in the groups of a chunk.
func valueLimit(size int) int { return size + 1024 }

// Encode appends the coding of chunk to dst. It does not modify chunk or previous.
func (c *Coder) Encode(dst []byte, chunk Chunk, previous Previous) ([]byte, error) {
	if len(chunk.Data) > MaxChunk {
		return dst, fmt.Errorf("a chunk of %d bytes is over the limit of %d", len(chunk.Data), MaxChunk)
	}
	if c.encoder == nil {
		c.encoder = newEncoder()
	}
	e, start := c.encoder, len(dst)
	e.model, e.columns.Scratch, c.model.set, c.set.Extended = &c.model, c.scratch, &c.set, true
	defer c.takeBack(&e.columns.Scratch)
	if previous.Data != nil {
		previous.Same = nil
	}
	previous.Data = previous.Data[:min(len(previous.Data), (len(chunk.Data)+page.Size-1)/page.Size*page.Size)]
	whole := len(previous.Data) == 0 && !slices.Contains(previous.Same, true)
	// A single page has too few tuples to pay for columns.
	if whole && len(chunk.Data) <= page.Size {
		return e.appendZstd(dst, chunk.Data), nil
	}
	if parsed := e.putPages(chunk, previous); whole && parsed == 0 {
		return e.appendZstd(dst, chunk.Data), nil
	}

	if len(previous.Data) == 0 {
		dst = appendHeader(dst, kindPages, len(chunk.Data), int(chunk.FirstBlock))
	} else {
		dst = appendHeader(dst, kindDifference, len(chunk.Data), int(chunk.FirstBlock), len(previous.Data))
	}
	coded, err := e.set.Encode(dst, &e.columns, e.alone)
	if err != nil {
		return dst[:start], err
	}
	if end := len(coded); whole && e.zstdMayWin(chunk.Data, end-start) {
		if coded = e.appendZstd(coded, chunk.Data); len(coded)-end < end-start {
			end = start + copy(coded[start:], coded[end:])
		}
		coded = coded[:end]
	}
	return coded, nil
}

func appendHeader(dst []byte, kind byte, numbers ...int) []byte {
	dst = append(dst, kind)
	for _, n := range numbers {
		dst = binary.AppendUvarint(dst, uint64(n))
	}
	return dst
}

func (e *encoder) appendZstd(dst, data []byte) []byte {
	return e.columns.Bulk.Append(appendHeader(dst, kindZstd, len(data)), data)
}

// zstdMayWin reports whether plain zstd might code data in less than size bytes. It does
// if columns repeat each other, or if there are too few tuples to pay for their plans.
func (e *encoder) zstdMayWin(data []byte, size int) bool {
	const small, stride, longestSample = 4 * page.Size, 128 * page.Size, 3 * page.Size
	if len(data) <= small {
		return true
	}
	sampled, coded := 0, 0
	for part := range slices.Chunk(data, stride) {
		sample := part[len(part)/2/page.Size*page.Size:]
		sample = sample[:min(len(sample), longestSample, max(len(part)/8, page.Size))]
		e.trial = e.columns.Text.Append(e.trial[:0], sample)
		sampled, coded = sampled+len(sample), coded+len(e.trial)
	}
	return size*sampled > coded*len(data)
}

func newEncoder() *encoder {
	return &encoder{
		columns: column.Encoder{
			Effort: column.Effort{Sample: 128, Thrifty: true, BlockCount: 1 << 15, OpenRatio: 3, PglzRounds: 1},
			Text:   general.ZstdBlocks{Level: general.ZstdFastest},
			Bulk:   general.ZstdBlocks{Level: general.ZstdDefault},
		},
		alone: workers.New(1, func() *column.Encoder { return nil }),
	}
}

// Decode turns previous, the version that coded was made against, into the coded
// chunk in place. It grows or cuts the slice as append would, and returns it. For a
// whole chunk, previous is only memory to reuse. A coding that was made with
// Previous.Same reads nothing of previous, and leaves those pages as they are.
// After an error, the content of previous is undefined.
func (c *Coder) Decode(previous, coded []byte) ([]byte, error) {
	if len(coded) == 0 {
		return nil, fmt.Errorf("%w: it is empty", ErrCorrupt)
	}
	kind := coded[0]
	if kind < kindZstd || kind > kindDifference {
		return nil, fmt.Errorf("%w: it is of the unknown kind %d; upgrade pgcinch", ErrUnsupported, kind)
	}
	if c.decoder == nil {
		c.decoder = &decoder{alone: workers.New(1, func() *column.Decoder { return nil })}
	}
	d := c.decoder
	d.model, d.columns.Scratch, c.model.set, c.set.Extended = &c.model, c.scratch, &c.set, true
	defer c.takeBack(&d.columns.Scratch)
	// The columns are read by whole words, also past their end.
	d.coded = append(slices.Grow(d.coded[:0], len(coded)+column.Slack), coded[1:]...)
	d.columns.Begin(d.coded)
	size, firstBlock, used := d.columns.Count(MaxChunk), 0, 0
	if kind != kindZstd {
		firstBlock = d.columns.Count(1<<32 - 1)
	}
	if kind == kindDifference {
		used = d.columns.Count(MaxChunk)
	}
	if d.columns.Err() != nil {
		return nil, fmt.Errorf("%w: its header is cut short, or its size is over the limit of %d bytes", ErrCorrupt, MaxChunk)
	}
	if used > len(previous) {
		return nil, fmt.Errorf("%w: it needs %d bytes of the previous version, which has %d", ErrCorrupt, used, len(previous))
	}

	data := slices.Grow(previous, max(size-len(previous), 0))[:size]
	var err error
	if kind == kindZstd {
		err = d.columns.Zstd.Fill(data, d.columns.Rest())
	} else if err = d.set.Decode(d.columns.Rest(), valueLimit(size), &d.columns, d.alone); err == nil {
		err = d.takePages(Chunk{data, uint32(firstBlock)}, data[:used])
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	return data, nil
}
