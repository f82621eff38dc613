// Package wirecodec turns one direction of a PostgreSQL connection into frames, and back.
//
// Parsing only chooses a coding: any bytes, cut anywhere, come out as they went
// in. docs/formats/link-protocol.md specifies the frames.
package wirecodec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"time"

	"github.com/pgcinch/pgcinch/internal/compress/general"
)

var be = binary.BigEndian

// ErrMalformed means that the other end sent a frame that this one cannot decode.
var ErrMalformed = errors.New("malformed frame")

// Side is who wrote the bytes. A message type means different things from each.
type Side uint8

// The sides.
const (
	Client Side = iota
	Server
)

// Settings are what the two ends have agreed on.
type Settings struct {
	Compression Compression
	// ForgetQueries clears the history after each query.
	ForgetQueries bool
	// Keepalive is how long an encoder may be silent. It is the end's own choice, and 0 means for ever.
	Keepalive time.Duration
}

type algorithm uint8

const (
	auto algorithm = iota
	zstd
	gzip
	lz4
	none
)

var algorithms = [...]struct {
	name                       string
	defaultLevel, highestLevel int
}{auto: {name: "auto"}, zstd: {"zstd", 3, 22}, gzip: {"gzip", 6, 9}, lz4: {name: "lz4"}, none: {name: "none"}}

// Compression is an algorithm and its level. The zero value is auto.
type Compression struct {
	algorithm algorithm
	level     int
}

// ParseCompression reads auto, zstd[:level], gzip[:level], lz4 or none.
func ParseCompression(text string) (Compression, error) {
	name, levelText, hasLevel := strings.Cut(strings.ToLower(text), ":")
	for a, known := range algorithms {
		if name != known.name {
			continue
		}
		level, err := strconv.Atoi(levelText)
		switch {
		case !hasLevel:
			level = known.defaultLevel
		case known.highestLevel == 0:
			return Compression{}, fmt.Errorf("%s has no levels", name)
		case err != nil || level < 1 || level > known.highestLevel:
			return Compression{}, fmt.Errorf("the levels of %s are 1 to %d", name, known.highestLevel)
		}
		return Compression{algorithm(a), level}, nil
	}
	return Compression{}, fmt.Errorf("unknown compression %q: use auto, zstd[:level], gzip[:level], lz4 or none", text)
}

// String returns the text that ParseCompression reads.
func (c Compression) String() string {
	if c.level == 0 {
		return algorithms[c.algorithm].name
	}
	return algorithms[c.algorithm].name + ":" + strconv.Itoa(c.level)
}

// Agree returns the compression for a client and a server end. Either can turn
// it off, and otherwise the client's choice comes first.
func Agree(client, server Compression) Compression {
	if server.algorithm == none || client.algorithm == auto {
		return server
	}
	return client
}

// The windows of zstd's streams. That of auto is small since it codes bulk data without one.
const (
	autoWindowLog = 17
	zstdWindowLog = 19
)

func (c Compression) newStreamEncoder() general.Encoder {
	switch c.algorithm {
	case zstd:
		return general.NewZstdEncoder(general.ZstdLevelOf(c.level), zstdWindowLog)
	case gzip:
		return general.NewGzipEncoder(c.level)
	case lz4:
		return general.LZ4.NewEncoder()
	default:
		return general.NewZstdEncoder(general.ZstdDefault, autoWindowLog)
	}
}

func (c Compression) newStreamDecoder() general.Decoder {
	switch c.algorithm {
	case zstd:
		return general.NewZstdDecoder(zstdWindowLog)
	case gzip:
		return general.Gzip.NewDecoder()
	case lz4:
		return general.LZ4.NewDecoder()
	default:
		return general.NewZstdDecoder(autoWindowLog)
	}
}

// A frame starts with a varint: its kind in the low bits, and above them the length of its payload.
type frameKind uint8

const (
	framePredicted frameKind = iota
	frameStored
	frameLearned // stored, and added to the predictor's history
	frameStream
	frameBulk
	frameControl // has an operation in place of a length, and no payload

	kindBits = 3
)

// The operations of control frames.
const (
	controlEnd = iota
	controlForget
	controlRest
)

// The operations of bulk frames.
const (
	bulkZstd = iota
	bulkDataRows
	bulkCopy
	bulkWAL
	bulkLogical
)

const (
	// maxContent is the most bytes that a frame may stand for.
	maxContent = 1 << 20
	maxPayload = 2 * maxContent
)

func checksum(content []byte) uint32 {
	return crc32.Checksum(content, crc32.MakeTable(crc32.Castagnoli))
}
