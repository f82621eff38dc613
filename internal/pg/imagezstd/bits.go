package imagezstd

// streamSize is more than any bit stream of a page takes.
const streamSize = 4 * MaxSize

// A bitWriter fills a buffer from the lowest bit up. It is passed by value, so that
// it stays in registers. At most 56 bits may be added between two flushes.
type bitWriter struct {
	buf     *[streamSize + 8]byte
	size    uint // of the whole bytes in buf
	pending uint64
	count   uint // of the pending bits
}

// add takes a value that fits count bits.
func (w bitWriter) add(value uint64, count uint) bitWriter {
	return bitWriter{w.buf, w.size, w.pending | value<<(w.count&63), w.count + count}
}

func (w bitWriter) flush() bitWriter {
	le.PutUint64(w.buf[w.size%streamSize:][:8], w.pending)
	return bitWriter{w.buf, w.size + w.count>>3, w.pending >> (w.count & 56), w.count & 7}
}

// bytes pads the stream with zeros.
func (w bitWriter) bytes() []byte { return w.flush().buf[:w.size+(w.count+7)/8] }

// end adds the mark by which a decoder, reading backwards, finds the last bit.
func (w bitWriter) end() []byte { return w.flush().add(1, 1).bytes() }
