package smallzstd

// maxBitstream holds the sequences of any block. Each stands for at least minMatch bytes,
// and takes 26 bits of states, WindowLog for its offset, and more only if it is long.
const maxBitstream = 2 * maxBlock

// bitBuffer has room for a word at each masked position, so writes need no bounds check.
type bitBuffer [maxBitstream + wordSize]byte

// bitWriter fills a buffer from the lowest bit up. It is passed by value, to stay
// in registers. It takes 56 bits between flushes.
type bitWriter struct {
	bits  uint64
	count uint8
	size  int // of the whole bytes in the buffer
}

// add needs a value that fits count bits.
func (w bitWriter) add(value uint64, count uint8) bitWriter {
	return bitWriter{w.bits | value<<(w.count%64), w.count + count, w.size}
}

// addLow takes the low count bits of value.
func (w bitWriter) addLow(value uint32, count uint8) bitWriter {
	return w.add(uint64(value&(1<<(count%32)-1)), count)
}

func (w bitWriter) flush(buf *bitBuffer) bitWriter {
	at := w.size & (maxBitstream - 1)
	le.PutUint64(buf[at:at+wordSize], w.bits)
	return bitWriter{w.bits >> (w.count & 56), w.count % 8, w.size + int(w.count/8)}
}

// finish returns all that was written, with the last byte padded with zeros.
func (w bitWriter) finish(buf *bitBuffer) []byte {
	w.flush(buf)
	return buf[:w.size+int(w.count+7)/8]
}
