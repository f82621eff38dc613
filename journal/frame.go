package journal

import "encoding/binary"

// A frame is a commit on disk:
//
//	flags     1 byte
//	tag       2 bytes, in a restart point or a sync mark: what a search looks for
//	settings  4 bytes, in a restart point
//	seq       uvarint, in a restart point: the number of the first entry
//	count     uvarint, unless the frame has a single entry
//	size      uvarint
//	payload   size bytes
//	checksum  4 bytes, of all the above, the frame's offset and its segment
const (
	flagRestart  = 1 << 0 // the history and the dictionary start afresh
	flagSyncMark = 1 << 1 // all before this frame was synced when it was written
	flagSingle   = 1 << 2
	flagsFixed   = 0xB0 // the other bits, so that zeros are no frame
	flagsVary    = flagRestart | flagSyncMark | flagSingle

	tagSize        = 2
	maxFrameHeader = 1 + tagSize + settingsSize + 3*binary.MaxVarintLen64
	// maxPayload leaves room for a batch that grows when it is compressed.
	maxPayload = MaxBatchSize + MaxBatchSize/4
)

type frame struct {
	flags    byte
	settings settings // of a restart point
	start    position // seq is known in a restart point, or from the frame before
	count    uint64
	payload  []byte
	bytes    []byte // the whole frame, once it is read
}

func (f *frame) restarts() bool { return f.flags&flagRestart != 0 }

func (f *frame) end() position {
	return position{f.start.offset + int64(len(f.bytes)), f.start.seq + f.count}
}

// frameKey ties frames to their segment. It comes from the salt, so no value that
// is stored in a frame can pass for one, not even a copy of another journal.
type frameKey uint32

func newFrameKey(salt, number uint64) frameKey {
	return frameKey(checksum(0, le.AppendUint64(le.AppendUint64(nil, salt), number)))
}

// tag has its high bits set, which zeros and ASCII text lack.
func (k frameKey) tag() [tagSize]byte { return [...]byte{byte(k) | 0x80, byte(k>>8) | 0x80} }

func (k frameKey) checksum(offset int64, p []byte) uint32 {
	return checksum(uint32(k)^uint32(offset), p)
}

// appendHeader appends what precedes the size of a frame's payload.
func (k frameKey) appendHeader(head []byte, f *frame) []byte {
	if f.flags |= flagsFixed; f.count == 1 {
		f.flags |= flagSingle
	}
	head = append(head, f.flags)
	if f.flags&(flagRestart|flagSyncMark) != 0 {
		tag := k.tag()
		head = append(head, tag[:]...)
	}
	if f.restarts() {
		head = binary.AppendUvarint(f.settings.append(head), f.start.seq)
	}
	if f.count != 1 {
		head = binary.AppendUvarint(head, f.count)
	}
	return head
}

// seal completes a frame whose payload follows maxFrameHeader free bytes in buf.
// It sets f.bytes, and returns buf with the checksum appended.
func (k frameKey) seal(f *frame, buf []byte) []byte {
	head := binary.AppendUvarint(k.appendHeader(buf[:0], f), uint64(len(buf)-maxFrameHeader))

	from := maxFrameHeader - len(head)
	copy(buf[from:], head)
	buf = le.AppendUint32(buf, k.checksum(f.start.offset, buf[from:]))
	f.bytes = buf[from:]
	return buf
}

// parseHeader reads what precedes the payload. It returns its size and the payload's, or false.
func (f *frame) parseHeader(p []byte) (headerSize, payloadSize int, ok bool) {
	in := fields{rest: p}
	if f.flags = in.byte(); f.flags&^flagsVary != flagsFixed {
		return 0, 0, false
	}
	if f.flags&(flagRestart|flagSyncMark) != 0 {
		in.bytes(tagSize)
	}
	if f.restarts() {
		if p := in.bytes(settingsSize); p != nil {
			f.settings = parseSettings(p)
		}
		f.start.seq = in.uvarint()
	}
	if f.count = 1; f.flags&flagSingle == 0 {
		f.count = uint64(in.size(MaxBatchSize / entryOverhead))
	}
	payloadSize = in.size(maxPayload)
	return len(p) - len(in.rest), payloadSize, !in.bad && f.count > 0
}

// fields takes values off the front of a buffer. What is missing or out of range
// reads as zero, and sets bad.
type fields struct {
	rest []byte
	bad  bool
}

func (f *fields) byte() byte {
	if p := f.bytes(1); p != nil {
		return p[0]
	}
	return 0
}

func (f *fields) bytes(n int) []byte {
	if n > len(f.rest) {
		f.bad = true
		return nil
	}
	p := f.rest[:n:n]
	f.rest = f.rest[n:]
	return p
}

func (f *fields) uvarint() uint64 {
	v, n := binary.Uvarint(f.rest)
	if n <= 0 {
		f.bad = true
		return 0
	}
	f.rest = f.rest[n:]
	return v
}

func (f *fields) size(limit int) int {
	v := f.uvarint()
	if v > uint64(limit) {
		f.bad = true
		return 0
	}
	return int(v)
}
