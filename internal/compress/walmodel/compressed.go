package walmodel

import (
	"bytes"

	"github.com/pgcinch/pgcinch/internal/pg/imagelz"
	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// An image that the server has compressed is opened: coded as the page that it
// holds, if compressing that page gives the same bytes again.

// maxFailures is how many images in a row may fail to open before the rest of a
// frame's are left closed. The server then compresses differently than we do.
const maxFailures = 8

// closed stands in for the method of an image that is not opened.
const closed imagelz.Method = 0

// openImage replaces b's compressed image by the page in it, a slice of e.buf,
// and returns the method that compresses it again.
func (e *Encoder) openImage(b *xlog.Block) imagelz.Method {
	size, compression := page.Size-int(b.HoleLength), b.Compression(e.scanner.Magic())
	if compression == xlog.Zstd || size <= 0 || !e.OpenImages || e.failures == maxFailures || e.spare() < size {
		return closed
	}
	opened := e.buf[len(e.buf):][:size]
	var methods []imagelz.Method
	if compression == xlog.Pglz && imagelz.DecompressPglz(opened, b.Image) {
		methods = e.pglzMethods[:]
	} else if compression == xlog.LZ4 && imagelz.DecompressLZ4(opened, b.Image) {
		methods = []imagelz.Method{imagelz.LZ4}
	}
	for i, method := range methods {
		if e.recompressed = e.closeImage(e.recompressed[:0], opened, method); bytes.Equal(e.recompressed, b.Image) {
			methods[0], methods[i] = method, methods[0]
			b.Image, e.buf, e.failures = opened, e.buf[:len(e.buf)+size], 0
			return method
		}
	}
	e.failures++
	return closed
}

func (m *model) closeImage(dst, opened []byte, method imagelz.Method) []byte {
	if m.compressor == nil {
		m.compressor = new(imagelz.Compressor)
	}
	return m.compressor.Append(dst, opened, method)
}

// openedKept is how many opened images are known at a time. They are not in the
// stream, so the decoder has to keep them apart from it.
const openedKept = 256

// countOpened comes before each opened image, and returns its place among those kept.
func (m *model) countOpened() int {
	place := m.known.opened % openedKept
	if m.known.opened++; place == 0 {
		clear(m.known.images)
	}
	return place
}

// roomForOpened returns an empty slice with room for an opened image.
func (d *Decoder) roomForOpened() []byte {
	if d.opened == nil {
		d.opened = make([]byte, openedKept*page.Size)
	}
	// Compressing takes long, so a frame may not ask for more of it than an encoder can.
	d.require(d.openedBytes <= maxSpare(d.frameSize))
	at := d.countOpened() * page.Size
	return d.opened[at : at : at+page.Size]
}
