package wirecodec

import "strings"

const (
	headerSize = 5
	// walHeaderSize adds the tag and three numbers that start a message of a replication stream.
	walHeaderSize = headerSize + 25
)

// Framing follows the messages of a stream that arrives in pieces.
type Framing struct {
	header [headerSize]byte
	have   int  // bytes of the header; 0 between messages
	left   int  // bytes of the body, once the header is whole
	lost   bool // a length was impossible, so the message never ends
}

// Between reports whether the stream so far ends with a whole message.
func (f *Framing) Between() bool { return f.have == 0 }

// Consume returns how much of p belongs to the current message, or else to the next.
func (f *Framing) Consume(p []byte) (n int) {
	if f.have < headerSize {
		n = copy(f.header[f.have:], p)
		if f.have += n; f.have < headerSize {
			return n
		}
		f.left = int(int32(be.Uint32(f.header[1:]))) - 4
		f.lost = f.left < 0
	}
	if f.lost {
		return len(p)
	}
	body := min(f.left, len(p)-n)
	if f.left -= body; f.left == 0 {
		f.have = 0
	}
	return n + body
}

// content is what a stretch of a batch holds.
type content uint8

const (
	other content = iota
	secret
	dataRows    // whole messages
	copyData    // messages, of which the first may lack its start and the last its end
	replication // likewise
)

// A run is a stretch of a batch. It starts where the one before ends.
type run struct {
	content content
	forget  bool // a query ends with it
	head    int  // how many of its bytes are the rest of an earlier batch's message
	end     int
}

// sorter cuts batches into runs.
type sorter struct {
	Framing
	side          Side
	forgetQueries bool
	replicating   bool
	current       traits // of the message that Framing is in
}

// traits are what the start of a message says about it.
type traits struct {
	content    content
	endsQuery  bool
	moreFollow bool // nobody waits for this message alone
}

// traitsOf takes a message, or any start of one.
func (s *sorter) traitsOf(message []byte) traits {
	letter := message[0]
	switch {
	case letter == 'D' && s.side == Server:
		return traits{content: dataRows, moreFollow: true}
	case letter == 'd' && len(message) >= headerSize && !s.replicating:
		return traits{content: copyData, moreFollow: true}
	case letter == 'd' && len(message) >= walHeaderSize && message[headerSize] == 'w':
		size, start, serverEnd := be.Uint32(message[1:])+1-walHeaderSize, be.Uint64(message[6:]), be.Uint64(message[14:])
		return traits{content: replication, moreFollow: start+uint64(size) < serverEnd}
	case s.side == Client && letter == 'p', s.side == Server && (letter == 'R' || letter == 'K'):
		return traits{content: secret}
	case s.side == Client:
		return traits{endsQuery: strings.IndexByte("QSFcf", letter) >= 0}
	}
	s.replicating = letter == 'W' || s.replicating && letter != 'Z'
	return traits{endsQuery: letter == 'Z', moreFollow: strings.IndexByte("12HT", letter) >= 0}
}

// sort adds runs for the messages that have become whole. If the batch is final, it adds the rest too.
func (s *sorter) sort(b *batch, final bool) {
	for b.sorted < len(b.bytes) {
		rest := b.bytes[b.sorted:]
		if !s.Between() {
			s.resume(b, rest)
			continue
		}
		if len(rest) >= headerSize {
			if size := int64(be.Uint32(rest[1:])) + 1; size >= headerSize && size <= int64(len(rest)) {
				s.add(b, s.traitsOf(rest[:size]), int(size), true)
				continue
			}
		}
		if !final {
			return
		}
		s.Consume(rest)
		if s.current = s.traitsOf(rest); s.current.content == dataRows {
			s.current.content = other
		}
		s.add(b, s.current, len(rest), false)
	}
}

// resume adds the next part of the message that an earlier batch ended in.
func (s *sorter) resume(b *batch, rest []byte) {
	n := s.Consume(rest)
	s.add(b, s.current, n, s.Between())
	b.runs[len(b.runs)-1].head += n
}

func (s *sorter) add(b *batch, t traits, size int, whole bool) {
	if s.lost {
		t.content = secret // it could be anything
	}
	b.sorted += size
	b.awaited = b.awaited || whole && !t.moreFollow
	if n := len(b.runs); n == 0 || b.runs[n-1].content != t.content || b.runs[n-1].forget {
		b.runs = append(b.runs, run{content: t.content})
	}
	last := &b.runs[len(b.runs)-1]
	last.end, last.forget = b.sorted, whole && t.endsQuery && s.forgetQueries
}
