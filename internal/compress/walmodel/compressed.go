package walmodel

import (
	"github.com/pgcinch/pgcinch/internal/pg/imagelz"
	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// An image that the server has compressed is opened: coded as the page that it
// holds, if compressing that page gives the same bytes again.

// openImage replaces b's compressed image by the page in it, a slice of e.buf,
// and returns the method that compresses it again.
func (e *Encoder) openImage(b *xlog.Block) imagelz.Method {
	size, compression := page.Size-int(b.HoleLength), b.Compression(e.scanner.Magic())
	if compression == xlog.Zstd && !e.Set.Extended || size <= 0 || !e.OpenImages || e.spare() < size {
		return imagelz.Closed
	}
	opened := e.buf[len(e.buf):][:size]
	method := e.opener.Open(opened, b.Image, compression)
	if method != imagelz.Closed {
		b.Image, e.buf = opened, e.buf[:len(e.buf)+size]
	}
	return method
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
	d.require(d.openedBytes <= maxSpare(d.frameSize, d.Set.Extended))
	at := d.countOpened() * page.Size
	return d.opened[at : at : at+page.Size]
}
