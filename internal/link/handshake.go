package link

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/pgcinch/pgcinch/internal/link/wirecodec"
)

// Version is the newest version of the link protocol, and so far the only one.
const Version = 1

const magic = "\xC1LNK"

// hello is what a client end says first. Either end ignores fields that it does not know.
type hello struct {
	Versions      []int  `json:"versions"`
	Compression   string `json:"compression"`
	ForgetQueries bool   `json:"forget_queries,omitempty"`
	// Certificate is the SHA-256 of the one that the application was shown, if it uses TLS.
	Certificate []byte `json:"certificate,omitempty"`
	// Describe asks where the database is. The packet that follows is then dropped.
	Describe bool `json:"describe,omitempty"`
}

// welcome is the server end's answer.
type welcome struct {
	Refusal       *refusal `json:"refusal,omitempty"`
	Version       int      `json:"version,omitempty"`
	Compression   string   `json:"compression,omitempty"`
	ForgetQueries bool     `json:"forget_queries,omitempty"`
	Passwordless  bool     `json:"passwordless,omitempty"`
	Database      place    `json:"database,omitzero"`
}

// A place is where the server end reaches the database, as libpq would be told.
type place struct {
	Host string `json:"host"` // or the folder of a socket
	Port string `json:"port"`
}

func appendHandshake[Message hello | welcome](dst []byte, message Message) []byte {
	body, _ := json.Marshal(message) // neither type can fail
	return append(be.AppendUint16(append(dst, magic...), uint16(len(body))), body...)
}

var errNoLink = errors.New("the other side does not speak the link protocol")

func readHandshake[Message hello | welcome](r io.Reader) (message Message, err error) {
	var header [len(magic) + 2]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return message, err
	} else if string(header[:len(magic)]) != magic {
		return message, errNoLink
	}
	body := make([]byte, be.Uint16(header[len(magic):]))
	if _, err := io.ReadFull(r, body); err != nil {
		return message, err
	}
	if err := json.Unmarshal(body, &message); err != nil {
		return message, fmt.Errorf("%w: %w", errNoLink, err)
	}
	return message, nil
}

// agree returns the settings for a connection, given the server end's own.
func (h hello) agree(own wirecodec.Settings) (wirecodec.Settings, error) {
	if !slices.Contains(h.Versions, Version) {
		return own, fmt.Errorf("the link server speaks version %d of the link protocol, and the link client %v; upgrade the older", Version, h.Versions)
	}
	// A compression that only a later release knows gives way to this end's.
	if wanted, err := wirecodec.ParseCompression(h.Compression); err == nil {
		own.Compression = wirecodec.Agree(wanted, own.Compression)
	}
	own.ForgetQueries = own.ForgetQueries || h.ForgetQueries
	return own, nil
}

// settings returns those that the server end has chosen, given the client end's own.
func (w welcome) settings(own wirecodec.Settings) (_ wirecodec.Settings, err error) {
	if w.Refusal != nil {
		return own, w.Refusal
	}
	if own.Compression, err = wirecodec.ParseCompression(w.Compression); err != nil || w.Version != Version {
		return own, fmt.Errorf("the link server chose version %d and compression %q, which this end does not know; upgrade it", w.Version, w.Compression)
	}
	own.ForgetQueries = own.ForgetQueries || w.ForgetQueries
	return own, nil
}
