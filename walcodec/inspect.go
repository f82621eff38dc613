package walcodec

import (
	"cmp"
	"errors"
	"io"
	"slices"

	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/compress/frame"
)

// A Report tells where the bytes of a compressed file went.
type Report struct {
	Files         int   `json:"files"`
	Frames        int   `json:"frames"`
	Records       int64 `json:"records"` // that were taken apart; one that spans two frames is not
	OriginalBytes int64 `json:"original_bytes"`
	StoredBytes   int64 `json:"stored_bytes"`
	// Parts add up to StoredBytes, and the largest comes first.
	Parts []Part `json:"parts"`
}

// A Part is one kind of value of one relation. Small parts are coded together,
// and share the cost by their numbers of values.
type Part struct {
	// Kind is meant for people, and may change between releases.
	Kind string `json:"kind"`
	// Relation is tablespace/database/relfilenode, or empty.
	Relation    string `json:"relation,omitempty"`
	Values      int64  `json:"values"`
	StoredBytes int64  `json:"stored_bytes"`
}

// Inspect decompresses and checks all of r, and reports on it.
func Inspect(r io.Reader) (*Report, error) {
	reader := NewReader(r)
	defer reader.Close()

	type partKey struct{ kind, relation string }
	var (
		report  Report
		indexes = map[partKey]int{}
	)
	add := func(p Part) {
		key := partKey{p.Kind, p.Relation}
		i, seen := indexes[key]
		if !seen {
			i, indexes[key] = len(report.Parts), len(report.Parts)
			report.Parts = append(report.Parts, Part{Kind: p.Kind, Relation: p.Relation})
		}
		report.Parts[i].Values += p.Values
		report.Parts[i].StoredBytes += p.StoredBytes
		report.StoredBytes += p.StoredBytes
	}
	for {
		if err := reader.nextFrame(); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		f := reader.current
		report.Frames++
		report.OriginalBytes += int64(f.Size)
		if f.Kind == frame.Zstd {
			add(Part{Kind: "unparsed", Values: 1, StoredBytes: int64(len(f.Payload))})
			continue
		}
		report.Records += int64(f.model.Records)
		f.model.Set.Usage(func(label column.Label, values, stored int) {
			kind, relation := f.model.Describe(label)
			add(Part{kind, relation, int64(values), int64(stored)})
		})
	}
	report.Files = reader.in.Files()
	add(Part{Kind: "framing and directories", Values: int64(report.Frames), StoredBytes: reader.in.Offset() - report.StoredBytes})
	slices.SortStableFunc(report.Parts, func(a, b Part) int { return cmp.Compare(b.StoredBytes, a.StoredBytes) })
	return &report, nil
}
