package imagezstd

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/cespare/xxhash/v2"
	"github.com/klauspost/compress/zstd"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// Tests in walcodec hold the compressor to what real servers write.

// someInputs vary in size, in how evenly their bytes are spread, and in how often, how
// far and how long they repeat. Together they reach each of the compressor's choices.
func someInputs(count int) (inputs [][]byte) {
	random := rand.New(rand.NewPCG(1, 1))
	upTo := func(log int) int { return 1 + random.IntN(1<<random.IntN(log+1)) }
	shuffled := func(counts ...[2]int) (src []byte) { // so many bytes that each occur so often
		symbol := 0
		for _, c := range counts {
			for range c[0] {
				src, symbol = append(src, bytes.Repeat([]byte{byte(symbol)}, c[1])...), symbol+1
			}
		}
		random.Shuffle(len(src), func(i, j int) { src[i], src[j] = src[j], src[i] })
		return src
	}
	noise := shuffled([2]int{256, 17})
	var rareLengths []byte
	for _, length := range shuffled([2]int{2, 220}, [2]int{1, 13}, [2]int{28, 1}) {
		piece := noise[len(rareLengths)/2:][:4+length]
		rareLengths = slices.Concat(rareLengths, piece, piece)
	}
	inputs = [][]byte{
		rareLengths, // shares that take two rounds to apportion
		slices.Concat(noise, noise[:3000], make([]byte, 99)), // the most extra bits in a sequence
		shuffled([2]int{192, 8}, [2]int{1, 512}),             // weights that cannot be described
		shuffled([2]int{11, 164}, [2]int{50, 60}),            // ties in the last bucket that quicksort gets
	}
	for range count {
		src := make([]byte, MaxSize>>max(0, random.IntN(12)-3))
		src = src[:len(src)-random.IntN(min(len(src), upTo(12))+1)]
		alphabet, skew, stride := upTo(9), random.IntN(4), 1+2*random.IntN(2)
		runLog, matchLog, distanceLog := random.IntN(14), random.IntN(13), random.IntN(14)
		for at := 0; at < len(src); {
			for end := min(len(src), at+upTo(runLog)); at < end; at++ {
				symbol := random.IntN(alphabet)
				for range skew {
					symbol = random.IntN(symbol + 1)
				}
				src[at] = byte(symbol * stride)
			}
			distance := min(at, upTo(distanceLog))
			for end := min(len(src), at+2+upTo(matchLog)); at < end; at++ {
				src[at] = src[at-distance]
			}
		}
		inputs = append(inputs, src)
	}
	return inputs
}

func framesOf(inputs [][]byte, version Version) (frames []byte) {
	var c Compressor
	for _, src := range inputs {
		frames = c.Append(frames, src, version)
	}
	return frames
}

// The digests are of what ZSTD_compress at level 3 made of the inputs, in the releases named. They never change.
func TestFramesAreThoseOfEachRelease(t *testing.T) {
	inputs := someInputs(3000)
	for version, want := range map[Version]string{
		V140: "0c1c4431c04a3538", // 1.4.4
		V147: "dafc7c0e7ad9dab5", // 1.4.8, 1.5.0
		V151: "03b87428a022a69a", // 1.5.2, 1.5.4, 1.5.5, 1.5.6
		V157: "1cff97809bc71e32", // 1.5.7
	} {
		if got := fmt.Sprintf("%016x", xxhash.Sum64(framesOf(inputs, version))); got != want {
			t.Errorf("the frames of version %d have the digest %s, not %s", version, got, want)
		}
	}
}

// If this fails with a new release of zstd, that release needs a Version of its own.
func TestSomeVersionIsTheZstdProgram(t *testing.T) {
	pgtest.Need(t, "zstd")
	inputs, dir, args := someInputs(300), t.TempDir(), []string{"-3", "--no-check", "--stdout"}
	for i, src := range inputs {
		if len(src) == 0 { // whose size the program would take for unknown
			inputs[i] = []byte{0}
		}
		args = append(args, filepath.Join(dir, strconv.Itoa(i)))
		pgtest.WriteFile(t, args[len(args)-1], inputs[i])
	}
	want, err := exec.Command("zstd", args...).Output()
	pgtest.Must(t, err)
	for version := range V157 + 1 {
		if bytes.Equal(framesOf(inputs, version), want) {
			return
		}
	}
	t.Error("no version makes the program's frames")
}

// A damaged file can make a decoder compress any bytes.
func FuzzAppend(f *testing.F) {
	for i, src := range someInputs(40) {
		f.Add(src, uint8(i))
	}
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
	pgtest.Must(f, err)
	var c Compressor
	f.Fuzz(func(t *testing.T, src []byte, version uint8) {
		src = src[:min(len(src), MaxSize)]
		if got, err := decoder.DecodeAll(c.Append(nil, src, Version(version)%(V157+1)), nil); err != nil || !bytes.Equal(got, src) {
			t.Fatalf("%d bytes do not come back: %v", len(src), err)
		}
	})
}
