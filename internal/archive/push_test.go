package archive

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/pgcinch/pgcinch/internal/archive/stream"
	"github.com/pgcinch/pgcinch/internal/compress/general"
	"github.com/pgcinch/pgcinch/internal/testutil/faultfs"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestRepeatedPush(t *testing.T) {
	otherSegment := segmentOf(ourCluster, 1)
	otherSegment[len(otherSegment)-1]++
	for name, versions := range map[string][][]byte{
		segment1: {segmentOf(ourCluster, 1), otherSegment},
		history:  {historyText, historyText[:10], slices.Concat(historyText, historyText), {}},
	} {
		f := newFixture(t)
		pgtest.Must(t, f.push(name, versions[0]))
		stored := pgtest.ReadFile(t, f.path(name+".cinch"))

		f.encode = Zstd.encode // the original bytes count, not the stored ones
		pgtest.Must(t, f.push(name, versions[0]))
		for _, other := range versions[1:] {
			wantFailure(t, f.push(name, other), name, "differs", "stored copy is kept")
		}
		if !bytes.Equal(pgtest.ReadFile(t, f.path(name+".cinch")), stored) {
			t.Errorf("%s was changed", name)
		}
	}
}

func TestRepeatedPushOverADamagedCopySaysWhatToDo(t *testing.T) {
	f := withSegment1(t)
	stored := f.path(segment1 + ".cinch")
	pgtest.Must(t, os.Truncate(stored, 30))
	wantFailure(t, f.push(segment1, segmentOf(ourCluster, 1)), stored, "move it out of the archive")

	pgtest.Must(t, os.Remove(stored))
	pgtest.Must(t, f.push(segment1, segmentOf(ourCluster, 1)))
	f.wantFile(segment1, segmentOf(ourCluster, 1))
}

func TestPushRefusesWhatFetchWouldRefuse(t *testing.T) {
	good := segmentOf(ourCluster, 1)
	for name, c := range map[string]struct {
		content []byte
		phrase  string
	}{
		"empty":        {nil, "does not begin like"},
		"zeroed":       {make([]byte, 1<<20), "does not begin like"},
		"odd size":     {pgtest.FakeSegment{Size: 3 << 20, LSN: 3 << 20}.Bytes(), "does not begin like"},
		"cut":          {good[:1<<19], "has 524288 bytes"},
		"too long":     {slices.Concat(good, []byte{0}), "has 1048577 bytes"},
		"another name": {segmentOf(ourCluster, 2), "LSN 0/200000"},
		"4 GiB later":  {segmentOf(ourCluster, 0x1001), "LSN 1/100000"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			wantFailure(t, f.push(segment1, c.content), c.phrase)
			wantFailure(t, f.push(segment1+".partial", c.content), c.phrase)
			if files := pgtest.Files(t, f.dir); len(files) > 0 {
				t.Errorf("the archive holds %q", files)
			}

			f = withSegment1(t)
			f.plant(segment1, c.content)
			_, err := f.fetch(segment1)
			wantFailure(t, err, c.phrase)
		})
	}
}

func TestTheFirstSegmentBindsTheArchive(t *testing.T) {
	f := newFixture(t)
	pgtest.Must(t, f.push(history, historyText))
	f.wantFile(history, historyText)
	f.wantAbsent("00000003.history")

	pgtest.Must(t, f.push(segment1, segmentOf(ourCluster, 1)))
	wantFailure(t, f.push(segment2, segmentOf(otherCluster, 2)), fmt.Sprint(ourCluster), fmt.Sprint(otherCluster))
	f.wantAbsent(segment2)
}

func TestLostMarkersAreMadeAnewForTheSameCluster(t *testing.T) {
	f := withSegment1(t)
	pgtest.Must(t, errors.Join(os.Remove(f.path(layoutMarker)), os.Remove(f.path(clusterMarker))))
	wantFailure(t, f.push(segment2, segmentOf(otherCluster, 2)), fmt.Sprint(ourCluster), fmt.Sprint(otherCluster))
	pgtest.Must(t, f.push(segment1, segmentOf(ourCluster, 1)))
	f.wantFile(segment1, segmentOf(ourCluster, 1))
}

// The rival acts at the worst moment: just before our own publication.
func TestLosingARace(t *testing.T) {
	for name, c := range map[string]struct {
		over   string
		rivals []byte
		phrase string // of our error, if there is to be one
	}{
		"same content":  {segment1 + ".cinch", segmentOf(ourCluster, 1), ""},
		"other content": {segment1 + ".cinch", pgtest.FakeSegment{SystemID: ourCluster, LSN: 1 << 20, Size: 1 << 20, Seed: 1}.Bytes(), "differs"},
		"same cluster":  {layoutMarker, segmentOf(ourCluster, 1), ""},
		"other cluster": {clusterMarker, segmentOf(otherCluster, 1), "belongs to " + fmt.Sprint(otherCluster)},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.fs.Fault = func(op faultfs.Op, path string) error {
				if op == faultfs.RenameNoReplace && path == f.path(c.over) {
					f.fs.Fault = nil
					pgtest.Must(t, f.push(segment1, c.rivals))
				}
				return nil
			}
			if err := f.push(segment1, segmentOf(ourCluster, 1)); c.phrase == "" {
				pgtest.Must(t, err)
			} else {
				wantFailure(t, err, c.phrase)
			}
			f.wantFile(segment1, c.rivals)
		})
	}
}

func TestAFaultyCodecCostsOnlyBytes(t *testing.T) {
	altered := func(alter func([]byte) []byte) encoder {
		return func(_ *stream.Coder, dst io.Writer, _ io.Reader) error {
			return stream.Compress(dst, bytes.NewReader(alter(segmentOf(ourCluster, 1))))
		}
	}
	for name, faulty := range map[string]encoder{
		"wrong byte": altered(func(b []byte) []byte { b[9999]++; return b }),
		"short":      altered(func(b []byte) []byte { return b[:9999] }),
		"garbage": func(_ *stream.Coder, dst io.Writer, src io.Reader) error {
			_, err := io.Copy(dst, src)
			return err
		},
		"nothing": func(*stream.Coder, io.Writer, io.Reader) error { return nil },
		"error":   func(*stream.Coder, io.Writer, io.Reader) error { return errors.New("out of order") },
		"panic":   func(*stream.Coder, io.Writer, io.Reader) error { panic("out of range") },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.encode = faulty
			pgtest.Must(t, f.push(segment1, segmentOf(ourCluster, 1)))
			if stream.FormatOf(pgtest.ReadFile(t, f.path(segment1+".cinch"))) != general.FileZstd {
				t.Error("the stored file is not zstd")
			}
			if log := f.log.String(); !strings.Contains(log, "WARN") || !strings.Contains(log, segment1) {
				t.Errorf("the log holds %q", log)
			}
			if files := pgtest.Files(t, f.dir); len(files) != 3 {
				t.Errorf("the archive holds %q", files)
			}
			f.wantFile(segment1, segmentOf(ourCluster, 1))
			pgtest.Must(t, f.push(segment1, segmentOf(ourCluster, 1)))
		})
	}
}

func TestTheZstdCopyIsCheckedToo(t *testing.T) {
	f := withSegment1(t)
	f.fs.Fault = func(op faultfs.Op, path string) error {
		if op == faultfs.Write {
			return os.Truncate(path, 1<<20) // a disk that adds to what it is given
		}
		return nil
	}
	wantFailure(t, f.push(segment2, segmentOf(ourCluster, 2)), "cannot be restored")
	f.wantAbsent(segment2)
}

// failFrom makes the calls numbered first to last fail, and returns the count of all calls.
func (f *fixture) failFrom(first, last int, hasNoReplace bool) *int {
	calls := new(int)
	f.fs.Fault = func(op faultfs.Op, _ string) error {
		if op == faultfs.RenameNoReplace && !hasNoReplace {
			return errors.ErrUnsupported
		}
		if *calls++; first <= *calls && *calls <= last {
			return syscall.ENOSPC
		}
		return nil
	}
	return calls
}

func TestPushWithAFaultAtEachStep(t *testing.T) {
	content := segmentOf(ourCluster, 1)
	for _, hasNoReplace := range []bool{true, false} {
		for _, faultLength := range []int{1, 1000} {
			if testing.Short() && faultLength > 1 {
				continue
			}
			failures := 0
			for step := 1; ; step++ {
				f := newFixture(t)
				calls := f.failFrom(step, step+faultLength-1, hasNoReplace)
				err := f.push(segment1, content)
				f.fs.Fault = nil
				if err != nil {
					failures++
					wantFailure(t, err, syscall.ENOSPC.Error())
					if _, err := os.Stat(f.path(segment1 + ".cinch")); err == nil {
						f.wantFile(segment1, content)
					}
					pgtest.Must(t, f.push(segment1, content))
				}
				for _, entry := range []string{layoutMarker, clusterMarker, segment1 + ".cinch"} {
					if !f.fs.SurvivesPowerCut(f.path(entry)) {
						t.Errorf("fault at step %d: %s was acknowledged, but is not durable", step, entry)
					}
				}
				f.wantFile(segment1, content)
				if *calls < step {
					break
				}
			}
			if failures < 15 { // three files, each created, flushed, closed, named and its folder flushed
				t.Errorf("only %d faults made the push fail", failures)
			}
		}
	}
}
