package link

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// This file has the few messages of PostgreSQL's protocol that the ends read or write themselves.

var be = binary.BigEndian

// The codes of opening packets. Any other is a protocol version.
const (
	cancelRequest = 80877102
	sslRequest    = 80877103
	gssRequest    = 80877104
)

const (
	// maxPacket is the server's MAX_STARTUP_PACKET_LENGTH, with the length itself.
	maxPacket = 10_004
	alpnName  = "postgresql"

	messageHeaderSize = 5
)

// A packet is one of those that open a connection: a length, a code, and more.
type packet []byte

func (p packet) code() uint32 { return be.Uint32(p[4:]) }

func newCancelRequest(key []byte) packet {
	return append(be.AppendUint32(be.AppendUint32(nil, uint32(8+len(key))), cancelRequest), key...)
}

// readPacket reads nothing past the packet, so that no plaintext can wait behind a request for TLS.
func readPacket(r io.Reader) (packet, error) {
	p := make(packet, 4)
	if _, err := io.ReadFull(r, p); err != nil {
		return nil, err
	}
	size := be.Uint32(p)
	if size < 8 || size > maxPacket {
		return nil, &refusal{Code: protocolViolation, Message: fmt.Sprintf(
			"a startup packet has 8 to %d bytes, not %d; connect with a PostgreSQL client", maxPacket, size)}
	}
	p = slices.Grow(p, int(size))[:size]
	_, err := io.ReadFull(r, p[4:])
	return p, err
}

// The SQLSTATEs that the ends report or look for.
const (
	connectionFailure    = "08006"
	protocolViolation    = "08P01"
	invalidAuthorization = "28000"
	tooManyConnections   = "53300"
	adminShutdown        = "57P01"
	cannotConnectNow     = "57P03"
)

// A refusal is an error as a client is to see it.
type refusal struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (r *refusal) Error() string { return r.Message }

func asRefusal(err error) *refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r
	}
	firstLine, _, _ := strings.Cut(err.Error(), "\n")
	return &refusal{Code: connectionFailure, Message: firstLine}
}

// tellClient sends err as a fatal ErrorResponse, to a client that may have gone.
func tellClient(client io.Writer, err error) { _, _ = client.Write(fatal(err)) }

func fatal(err error) []byte {
	r, body := asRefusal(err), ""
	text := []string{"Mpgcinch link: " + r.Message}
	if r.Code == adminShutdown || r.Code == cannotConnectNow { // some clients know these by their words
		text = []string{"M" + r.Message, "DAn end of pgcinch link is being stopped."}
	}
	for _, field := range append([]string{"SFATAL", "VFATAL", "C" + r.Code}, text...) {
		body += strings.ReplaceAll(field, "\x00", " ") + "\x00"
	}
	return appendMessage(nil, 'E', []byte(body+"\x00"))
}

func appendMessage(dst []byte, letter byte, body []byte) []byte {
	return append(be.AppendUint32(append(dst, letter), uint32(4+len(body))), body...)
}
