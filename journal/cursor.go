package journal

import "github.com/pgcinch/pgcinch/internal/sys/logfs"

// cursor decodes the entries of one segment after another.
type cursor struct {
	*scanner          // nil while no segment is open
	generation uint64 // of the view that it was opened in
	stop       uint64 // where the segment's entries end

	decoder decoder
	frame   frame    // the one that is being decoded
	ahead   position // of the frame after it
}

// open moves to the restart point from which an entry of v can be reached.
func (c *cursor) open(dir logfs.Dir, v *view, seq uint64) (err error) {
	var buf []byte
	if c.scanner != nil {
		buf = c.buf[:0]
		c.close()
	}
	i := v.find(seq)
	if i < 0 {
		return v.missingFront(dir)
	}
	end := v.bounds(i)
	if c.scanner, err = openScanner(dir, v.segments[i], v.salt, end.offset); err != nil {
		return err
	}
	c.buf, c.generation, c.stop = buf, v.generation, end.seq
	at, err := c.restartBefore(seq)
	if err == nil {
		_, err = c.header()
	}
	if err != nil {
		c.close()
	}
	c.jump(at)
	return err
}

// jump moves to a restart point.
func (c *cursor) jump(to position) { c.ahead, c.decoder.left = to, 0 }

// follow adapts the cursor to a later view.
func (c *cursor) follow(v *view) {
	if c.scanner == nil {
		return
	}
	i := v.find(c.segment.first)
	if v.generation != c.generation || i < 0 || newFrameKey(v.salt, v.segments[i].number) != c.key {
		c.close()
		return
	}
	end := v.bounds(i)
	c.limit, c.stop = end.offset, end.seq
}

func (c *cursor) close() {
	if c.scanner != nil {
		c.scanner.close()
		c.scanner = nil
	}
}

// seq returns the number of the entry that the cursor has come to.
func (c *cursor) seq() uint64 { return c.ahead.seq - c.decoder.left }

// read decodes up to the entry seq, which is at or after the cursor.
func (c *cursor) read(e *Entry, seq uint64) error {
	for {
		var err error
		if c.decoder.left == 0 {
			if c.ahead.offset == c.limit {
				return c.damage(c.limit, "the file ends, and entries %d to %d are missing", c.ahead.seq, c.stop-1)
			}
			if err := c.expect(&c.frame, c.ahead); err != nil {
				return err
			}
			c.ahead = c.frame.end()
			err = c.decoder.load(&c.frame)
		}
		if e.Seq = c.seq(); err == nil {
			err = c.decoder.next(e, e.Seq < seq)
		}
		if err != nil {
			return c.damage(c.frame.start.offset, "the commit there has a sound checksum, but %v (entry %d)", err, e.Seq)
		}
		if e.Seq >= seq {
			return nil
		}
	}
}
