package journal

import (
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/simfs"
)

// readHostile reads a folder in each way. Verify and a Reader must agree on whether it is sound.
func readHostile(t *testing.T, dir *simfs.Dir) {
	r, readErr := newReader(dir, nil, 0)
	var count int64
	for readErr == nil {
		if _, readErr = r.Next(); readErr == nil {
			count++
		}
	}
	if r != nil {
		if _, last := r.Bounds(); r.Seek(last) == nil {
			_, _ = r.Next()
		}
		check(t, r.Close())
	}
	if report, err := verify(dir); err == nil && (asDamage(readErr) != nil || report.Entries != count) {
		t.Fatalf("Verify counts %d entries, and a Reader %d before %v", report.Entries, count, readErr)
	}
}

// FuzzFiles changes the files as they are, which tests the search for frames.
func FuzzFiles(f *testing.F) {
	dir := simfs.New(1)
	j := mustOpen(f, dir, Options{Codec: LZ4, RestartSize: 200, SegmentSize: 1000})
	name, opened := segmentsOf(f, dir)[0].name(), dir.Get(stateName)
	appendRandom(f, j, seeded(1), 8, 40)
	check(f, j.Close())
	for _, state := range [][]byte{opened, dir.Get(stateName)} {
		f.Add(state[:stateSize-checksumSize], dir.Get(name))
	}
	f.Fuzz(func(t *testing.T, state, segment []byte) {
		readHostile(t, files{name: segment}.with(stateName, sealRecord(state[:len(state):len(state)])))
	})
}

// FuzzPayloads gives any bytes a sound checksum, which tests the decoders behind it.
func FuzzPayloads(f *testing.F) {
	for mode := range modes {
		for codec := range codecs {
			options, err := Options{Mode: modes[mode], Codec: codecs[codec], MinRecordSize: 1, DictionaryKeys: 2}.complete()
			check(f, err)
			encoder, random := newEncoder(options), seeded(1)
			payload := func() []byte {
				batch := []Entry{randomEntry(random, 300), {Key: []byte("k"), Value: text(random, 300), Hole: Hole{9, 9}}}
				written, err := encoder.encode(batch, 0, 0, position{}, 0)
				check(f, err)
				head, size, _ := new(frame).parseHeader(written.bytes)
				return append([]byte(nil), written.bytes[head:head+size]...)
			}
			f.Add(uint8(mode), uint8(codec), uint8(2), payload(), payload())
		}
	}
	f.Fuzz(func(t *testing.T, mode, codec, count uint8, first, second []byte) {
		seg := segment{number: 1, first: 1}
		s := parseSettings([]byte{codec % uint8(len(codecs)), mode % uint8(len(modes)), 2, 0})
		content, at := header{0, seg.number, seg.first, s}.bytes(), seg.start()
		flags := byte(flagRestart)
		for _, payload := range [][]byte{first, second} {
			commit := frame{flags: flags, settings: s, start: at, count: uint64(count)}
			newFrameKey(0, seg.number).seal(&commit, append(make([]byte, maxFrameHeader), payload...))
			content, at, flags = append(content, commit.bytes...), commit.end(), 0
		}
		recorded := state{first: 1, tail: seg.number, synced: at, end: at}
		readHostile(t, files{seg.name(): content}.with(stateName, recorded.append(nil)))
	})
}
