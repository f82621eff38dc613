package wirecodec

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/cli/demo"
)

// script is a Source of pieces. A nil piece is a pause that outlasts any patience.
type script struct {
	pieces [][]byte
	waits  []time.Duration // the patience with which each pause was met
}

func (s *script) ReadWithin(p []byte, patience time.Duration) (int, error) {
	switch {
	case len(s.pieces) == 0:
		return 0, io.EOF
	case s.pieces[0] == nil:
		s.pieces, s.waits = s.pieces[1:], append(s.waits, patience)
		return 0, os.ErrDeadlineExceeded
	}
	n := copy(p, s.pieces[0])
	if s.pieces[0] = s.pieces[0][n:]; len(s.pieces[0]) == 0 {
		s.pieces = s.pieces[1:]
	}
	return n, nil
}

// roundTrip returns the frames for pieces.
func roundTrip(t testing.TB, side Side, settings Settings, pieces ...[]byte) []byte {
	t.Helper()
	var frames, got bytes.Buffer
	if err := Encode(&frames, &script{pieces: slices.Clone(pieces)}, side, settings); err != nil {
		t.Fatal(err)
	}
	if err := NewDecoder(bytes.NewReader(frames.Bytes()), settings).Decode(&got); err != nil || !bytes.Equal(got.Bytes(), bytes.Join(pieces, nil)) {
		t.Fatalf("with %+v, %d bytes came back as %d: %v", settings, len(bytes.Join(pieces, nil)), got.Len(), err)
	}
	return frames.Bytes()
}

// kindsOf names the kinds of frames, with the operation of a bulk or control frame.
func kindsOf(frames []byte) (kinds []string) {
	for len(frames) > 0 {
		header, n := binary.Uvarint(frames)
		kind, length := frameKind(header&(1<<kindBits-1)), int(header>>kindBits)
		switch frames = frames[n:]; kind {
		case frameControl:
			kinds, length = append(kinds, []string{"end", "forget", "rest"}[length]), 0
		case frameBulk:
			kinds = append(kinds, []string{"zstd", "rows", "copy", "wal", "logical"}[frames[4]])
		default:
			kinds = append(kinds, []string{"predicted", "stored", "learned", "stream"}[kind])
		}
		frames = frames[length:]
	}
	return kinds
}

func compression(t testing.TB, name string) Settings {
	t.Helper()
	c, err := ParseCompression(name)
	if err != nil {
		t.Fatal(err)
	}
	return Settings{Compression: c}
}

var compressionNames = []string{"auto", "zstd", "zstd:1", "gzip:9", "lz4", "none"}

func message(letter byte, body string) []byte {
	return append(be.AppendUint32([]byte{letter}, uint32(4+len(body))), body...)
}

func noise(seed byte, size int) string {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b)
	return string(b)
}

func resultRows(count int) (stream []byte) {
	for i := range count {
		body := be.AppendUint16(nil, 3)
		for _, cell := range []string{fmt.Sprint(i * 3), fmt.Sprint("customer ", i*i%97), fmt.Sprintf("2025-03-%02d", 1+i%28)} {
			body = append(be.AppendUint32(body, uint32(len(cell))), cell...)
		}
		stream = append(stream, message('D', string(body))...)
	}
	return stream
}

// copyRows sends lines in messages of a size, or one in each if that is 0.
func copyRows(count, messageSize int) (stream []byte) {
	var all []byte
	for i := range count {
		line := fmt.Sprintf("%d\t%d.%02d\titem %d\n", i, i%50, i%100, i*i%31)
		all, stream = append(all, line...), append(stream, message('d', line)...)
	}
	if messageSize > 0 {
		stream = nil
		for part := range slices.Chunk(all, messageSize) {
			stream = append(stream, message('d', string(part))...)
		}
	}
	return stream
}

var sampleWAL = sync.OnceValue(func() []byte {
	_, segment, err := demo.Sample()
	if err != nil {
		panic(err)
	}
	return segment
})

func walMessage(start, serverEnd int, data []byte) []byte {
	stamps := be.AppendUint64(be.AppendUint64(be.AppendUint64(nil, uint64(start)), uint64(serverEnd)), uint64(8e14+start))
	return message('d', "w"+string(stamps)+string(data))
}

// replicationStream sends real WAL in messages whose starts are a stride apart.
func replicationStream(size, messageSize, stride int) []byte {
	stream, start := message('W', "\x00\x00\x00"), 0
	for part := range slices.Chunk(sampleWAL()[:size], messageSize) {
		stream, start = append(stream, walMessage(start, size, part)...), start+stride
	}
	return stream
}

// conversation has every kind of traffic, and so needs every kind of frame.
func conversation() [][]byte {
	return [][]byte{
		message('R', "\x00\x00\x00\x00"), message('S', "TimeZone\x00UTC\x00"), message('Z', "I"), message('N', noise(1, 300)),
		resultRows(1000), nil, message('Z', "I"), resultRows(400), nil, nil, message('Z', "I"), copyRows(2000, 0), nil, copyRows(3000, 1000), nil,
		message('D', string(bytes.Repeat([]byte("long value "), 20_000))), nil,
		replicationStream(40_000, 8192, 8192), nil, replicationStream(30_000, 100, 150), nil, message('Z', "I"),
	}
}
