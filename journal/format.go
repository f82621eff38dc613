package journal

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"

	"github.com/pgcinch/pgcinch/internal/compress/general"
)

// FormatVersion is the version of the files that this package writes. It reads that and every earlier one.
const FormatVersion = 1

// The names and the fixed records of docs/formats/journal.md. All of it is frozen.
const (
	lockName      = "journal.lock"
	stateName     = "journal.state"
	draftName     = "journal.draft" // a segment that is being started
	segmentSuffix = ".seg"

	stateMagic   = "pgcjrnS"
	segmentMagic = "pgcjrnL"
	prefixSize   = 8 // the magic and the version
	checksumSize = 4
	settingsSize = 4
	stateSize    = prefixSize + 8*8 + checksumSize
	headerSize   = prefixSize + 3*8 + settingsSize + checksumSize
)

var le = binary.LittleEndian

// checksum continues a CRC-32C. The library makes its table once, on first use.
func checksum(seed uint32, p []byte) uint32 {
	return crc32.Update(seed, crc32.MakeTable(crc32.Castagnoli), p)
}

// appendRecord appends the start of a state or a header.
func appendRecord(dst []byte, magic string, fields ...uint64) []byte {
	dst = append(append(dst, magic...), FormatVersion)
	for _, field := range fields {
		dst = le.AppendUint64(dst, field)
	}
	return dst
}

func sealRecord(record []byte) []byte { return le.AppendUint32(record, checksum(0, record)) }

// parseRecord checks a state or a header, reads its fields and returns what follows them.
func parseRecord(path string, record []byte, size int, magic string, fields ...*uint64) ([]byte, error) {
	if len(record) < size {
		return nil, &DamageError{path, 0, fmt.Sprintf("the file has only %d bytes", len(record))}
	}
	body := record[:size-checksumSize]
	if string(body[:len(magic)]) != magic || checksum(0, body) != le.Uint32(record[len(body):]) {
		return nil, &DamageError{path, 0, "the checksum of its header is wrong"}
	}
	if version := body[len(magic)]; version != FormatVersion {
		return nil, fmt.Errorf("%s has format version %d: %w", path, version, ErrUnsupported)
	}
	body = body[prefixSize:]
	for _, field := range fields {
		*field, body = le.Uint64(body), body[8:]
	}
	return body, nil
}

// position is a boundary between commits: its offset in a segment, and the sequence number that follows it.
type position struct {
	offset int64
	seq    uint64
}

// state is the content of the state file. It is written after what it describes,
// and mostly not synced, so after a power cut it may be old but is never wrong.
type state struct {
	salt       uint64 // random, and the same in all files of a journal
	generation uint64 // rises whenever bytes are taken back
	first      uint64 // entries before it are truncated; first <= synced.seq
	tail       uint64 // the number of the last segment, or 0 before there is one
	synced     position
	end        position // of what was acknowledged; synced <= end, both in the tail
}

func (s *state) append(dst []byte) []byte {
	return sealRecord(appendRecord(dst, stateMagic, s.salt, s.generation, s.first, s.tail,
		uint64(s.synced.offset), s.synced.seq, uint64(s.end.offset), s.end.seq))
}

func parseState(path string, record []byte) (s state, err error) {
	var synced, end uint64
	_, err = parseRecord(path, record, stateSize, stateMagic, &s.salt, &s.generation, &s.first, &s.tail,
		&synced, &s.synced.seq, &end, &s.end.seq)
	s.synced.offset, s.end.offset = int64(synced), int64(end)
	if err == nil && (s.first == 0 || s.first > s.synced.seq || s.synced.seq > s.end.seq || s.end.seq == unknownSeq ||
		s.synced.offset < headerSize || s.synced.offset > s.end.offset) {
		err = &DamageError{path, 0, "its positions contradict each other"}
	}
	return s, err
}

// settings say how a segment is compressed.
type settings struct {
	codec general.ID
	mode  uint8  // an index into modes
	keys  uint16 // the size of the dictionary
}

func (s settings) append(dst []byte) []byte {
	return le.AppendUint16(append(dst, byte(s.codec), s.mode), s.keys)
}

func parseSettings(p []byte) settings { return settings{general.ID(p[0]), p[1], le.Uint16(p[2:])} }

func (s settings) check(path string) error {
	if !s.codec.Known() || int(s.mode) >= len(modes) {
		return fmt.Errorf("%s has codec %d and mode %d: %w", path, s.codec, s.mode, ErrUnsupported)
	}
	return nil
}

// streams reports whether whole commits are compressed.
func (s settings) streams() bool { return modes[s.mode] == Stream && s.codec != general.None }

// segment is a file of commits. Its entries run from first to just before the
// first of the next segment, whatever more the file holds.
type segment struct {
	number uint64 // rises with every segment that is started
	first  uint64
	size   int64 // of the file; not kept up for the tail
}

func (s segment) name() string { return fmt.Sprintf("%010d-%020d%s", s.number, s.first, segmentSuffix) }

// start is the position of the segment's first commit.
func (s segment) start() position { return position{headerSize, s.first} }

func parseSegmentName(name string) (s segment, ok bool) {
	number, first, _ := strings.Cut(strings.TrimSuffix(name, segmentSuffix), "-")
	var numberErr, firstErr error
	s.number, numberErr = strconv.ParseUint(number, 10, 64)
	s.first, firstErr = strconv.ParseUint(first, 10, 64)
	return s, errors.Join(numberErr, firstErr) == nil && s.number > 0 && s.first > 0 && s.name() == name
}

// header starts a segment.
type header struct {
	salt, number, first uint64
	settings
}

func (h header) bytes() []byte {
	return sealRecord(h.append(appendRecord(nil, segmentMagic, h.salt, h.number, h.first)))
}

func parseHeader(path string, record []byte) (h header, err error) {
	rest, err := parseRecord(path, record, headerSize, segmentMagic, &h.salt, &h.number, &h.first)
	if err != nil {
		return h, err
	}
	h.settings = parseSettings(rest)
	return h, h.check(path)
}
