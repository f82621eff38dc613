package link

import (
	"bytes"
	"io"
	"slices"
)

// A greeting is the database's answer to a startup packet, up to its first message other than NegotiateProtocolVersion.
type greeting struct {
	before []byte // what is passed on unread
	letter byte   // 0 if no whole message followed
	body   []byte
}

// The codes of the Authentication messages.
const (
	authenticationOK   = "\x00\x00\x00\x00"
	authenticationSASL = "\x00\x00\x00\x0A"
)

// readGreeting cannot fail: the relay passes on whatever came, and then meets any error again.
func readGreeting(r io.Reader) (g greeting) {
	const headerSize, longest = messageHeaderSize, 64 << 10
	for len(g.before) < longest {
		message := make([]byte, headerSize)
		n, err := io.ReadFull(r, message)
		size := be.Uint32(message[1:])
		if err != nil || size < 4 || size > longest {
			return greeting{before: append(g.before, message[:n]...)}
		}
		message = slices.Grow(message, int(size))[:1+size]
		if n, err := io.ReadFull(r, message[headerSize:]); err != nil {
			return greeting{before: append(g.before, message[:headerSize+n]...)}
		}
		if message[0] != 'v' {
			return greeting{g.before, message[0], message[headerSize:]}
		}
		g.before = append(g.before, message...)
	}
	return g
}

func (g *greeting) bytes() []byte {
	if g.letter == 0 && g.body == nil {
		return g.before
	}
	return appendMessage(g.before, g.letter, g.body)
}

func (g *greeting) letsIn() bool { return g.letter == 'R' && string(g.body) == authenticationOK }

// rejects reports whether pg_hba.conf has turned the connection away.
func (g *greeting) rejects() bool {
	return g.letter == 'E' && bytes.Contains(g.body, []byte("\x00C"+invalidAuthorization+"\x00"))
}

const bindingSuffix = "-PLUS\x00"

func (g *greeting) offersChannelBinding() bool {
	return g.letter == 'R' && bytes.HasPrefix(g.body, []byte(authenticationSASL)) && bytes.Contains(g.body, []byte(bindingSuffix))
}

// withdrawChannelBinding is the one edit that the pair makes: libpq gives up if it is offered channel binding without TLS.
func (g *greeting) withdrawChannelBinding() {
	if g.offersChannelBinding() {
		mechanisms := bytes.SplitAfter(g.body[len(authenticationSASL):], []byte{0})
		mechanisms = slices.DeleteFunc(mechanisms, func(name []byte) bool { return bytes.HasSuffix(name, []byte(bindingSuffix)) })
		g.body = append([]byte(authenticationSASL), bytes.Join(mechanisms, nil)...)
	}
}

var errBindingFlag = &refusal{Code: invalidAuthorization, Message: "the client asks for channel binding without TLS, which a database with TLS takes for an attack; " +
	"turn it off (in node-postgres, enableChannelBinding), or connect with TLS to a link client that has the database's certificate"}

// bindingWatch reads along with a client from which channel binding was withdrawn. If that says it could
// have bound, the database will refuse it. The proof covers the flag, so all that can be done is to name the remedy.
type bindingWatch struct {
	start   []byte
	replies *replies
}

func (w *bindingWatch) Write(p []byte) (int, error) {
	const mechanism = "SCRAM-SHA-256\x00"
	const flagAt = messageHeaderSize + len(mechanism) + 4
	if missing := flagAt + 1 - len(w.start); missing > 0 {
		w.start = append(w.start, p[:min(missing, len(p))]...)
		if len(p) >= missing && w.start[0] == 'p' && bytes.HasPrefix(w.start[messageHeaderSize:], []byte(mechanism)) && w.start[flagAt] == 'y' {
			w.replies.farewell.Store(errBindingFlag)
		}
	}
	return len(p), nil
}
