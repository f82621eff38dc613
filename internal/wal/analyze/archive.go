package analyze

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"math"

	"github.com/pgcinch/pgcinch/internal/archive/stream"
	"github.com/pgcinch/pgcinch/internal/compress/general"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/walcodec"
)

// Names of the forms that the advice compares.
const (
	zstdForm    = "zstd"
	defaultForm = "pgcinch default"
)

// form is a way to store a segment.
type form struct {
	name       string
	compress   func(dst io.Writer, src io.Reader) error
	decompress func(src io.Reader) io.ReadCloser
	sum        estimate
	stored     growth // by piece
}

func generalForm(name string, format general.FileFormat) *form {
	return &form{name: name, decompress: format.NewReader, compress: func(dst io.Writer, src io.Reader) error {
		return stream.CompressAs(format, dst, src)
	}}
}

func cinchForm(level walcodec.Level) *form {
	return &form{
		name: "pgcinch " + level.String(),
		compress: func(dst io.Writer, src io.Reader) error {
			return stream.Compress(dst, src, walcodec.WithLevel(level), walcodec.WithThreads(1))
		},
		decompress: func(src io.Reader) io.ReadCloser { return walcodec.NewReader(src, walcodec.WithThreads(1)) },
	}
}

// archiveTrials runs the archive's codecs on pieces of segments.
type archiveTrials struct {
	forms      []*form
	plainBytes int64 // of all pieces, tried or not
	triedBytes int64
	triedWAL   int64 // leaves out the zeros of segments that were closed early
	pieces     int
	tried      growth // triedWAL by piece
	plain      growth // plainBytes by segment

	relations map[string]int64 // their shares of the default form
	// The codec mixes the types of record, so their shares come from coding each alone.
	logs   map[part]*xlog.Writer // of the piece that is being read
	alone  map[part]int64
	blocks []xlog.Block
	stored bytes.Buffer
}

// part is the page images of a type of record, or all else of it.
type part struct {
	xlog.Type
	images bool
}

func newArchiveTrials() *archiveTrials {
	return &archiveTrials{
		forms: []*form{
			generalForm("lz4", general.FileLZ4), generalForm("gzip", general.FileGzip), generalForm(zstdForm, general.FileZstd),
			cinchForm(walcodec.Fast), cinchForm(walcodec.Default), cinchForm(walcodec.Max),
		},
		relations: map[string]int64{}, logs: map[part]*xlog.Writer{}, alone: map[part]int64{},
	}
}

// addByType puts a record's images, and the rest of it, in the logs of its type.
func (t *archiveTrials) addByType(r *xlog.Record) {
	log := func(images bool) *xlog.Writer {
		w := entry(t.logs, part{r.Type(), images})
		if len(w.Log) == 0 {
			w.Magic, w.LSN = r.Magic, r.LSN-r.LSN%xlog.PageSize
		}
		return w
	}
	rest := *r
	t.blocks = append(t.blocks[:0], r.Blocks...)
	rest.Blocks = t.blocks
	for i := range rest.Blocks {
		if b := &rest.Blocks[i]; len(b.Image) > 0 {
			log(true).Append(xlog.ImageRecord(*b))
			b.Flags, b.Image = b.Flags&^xlog.BlockHasImage, nil
		}
	}
	log(false).Append(&rest)
}

func (t *archiveTrials) try(piece []byte, walBytes int64) error {
	t.triedBytes += int64(len(piece))
	t.triedWAL += walBytes
	t.pieces++
	t.tried.note(t.pieces, t.triedWAL)
	for _, f := range t.forms {
		if err := t.roundTrip(f, piece); err != nil {
			return fmt.Errorf("trying %s: %w", f.name, err)
		}
		if f.stored.note(t.pieces, whole(f.sum.bytes)); f.name != defaultForm {
			continue
		}
		if err := t.apportion(f); err != nil {
			return err
		}
	}
	return nil
}

func (t *archiveTrials) roundTrip(f *form, piece []byte) error {
	var compressErr, decompressErr error
	t.stored.Reset()
	f.sum.compress += timed(func() { compressErr = f.compress(&t.stored, bytes.NewReader(piece)) })
	f.sum.bytes += float64(t.stored.Len())
	f.sum.decompress += timed(func() {
		r := f.decompress(bytes.NewReader(t.stored.Bytes()))
		defer r.Close()
		_, decompressErr = io.Copy(io.Discard, r)
	})
	return cmp.Or(compressErr, decompressErr)
}

// apportion finds out where the bytes went that the default form has just stored.
func (t *archiveTrials) apportion(f *form) error {
	inspected, err := walcodec.Inspect(&t.stored)
	if err != nil {
		return err
	}
	for _, p := range inspected.Parts {
		t.relations[p.Relation] += p.StoredBytes
	}
	for p, w := range t.logs {
		t.stored.Reset()
		if err := f.compress(&t.stored, bytes.NewReader(w.Log)); err != nil {
			return err
		}
		t.alone[p] += int64(min(t.stored.Len(), len(w.Log)-xlog.ShortHeaderSize)) // a few records would pay for a whole file's framing
	}
	clear(t.logs)
	return nil
}

// scale returns the factor that takes the trials' results to walBytes of WAL.
func (t *archiveTrials) scale(walBytes int64) float64 {
	return float64(walBytes) / float64(max(1, t.triedWAL))
}

// margin is that of a form's size, which is its ratio on the tried pieces times the WAL, and errs with both.
func (t *archiveTrials) margin(f *form, walBytes, walMargin int64) int64 {
	ratio := f.sum.bytes / float64(max(1, t.triedWAL))
	pieces := float64(t.pieces) * t.scale(walBytes)
	return whole(math.Hypot(f.stored.plus(-ratio, t.tried.series).margin(t.pieces, pieces), ratio*float64(walMargin)))
}
