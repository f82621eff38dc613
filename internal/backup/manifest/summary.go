package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// Version is that of the format.
const Version = 1

// ErrNewer means that a backup is in a later version of the format.
var ErrNewer = errors.New("it needs a newer pgcinch")

// Summary is what anyone who can read the store may know of a backup. It is written last: a backup exists once it does.
type Summary struct {
	Version int `json:"format"`
	Facts
	// Recipients tells one set of public keys from another. It is empty if the backup is not encrypted.
	Recipients string `json:"recipients,omitempty"`
	// IndexKey is the key to the manifest, encrypted with a secret of the cluster's.
	IndexKey []byte `json:"index_key,omitempty"`
	Root     Part   `json:"root"`
	// Bundles are all that a restore reads.
	Bundles BundleSet `json:"bundles"`
}

// Facts are the part of a Summary that is for people.
type Facts struct {
	ID ID `json:"id"`
	// BasedOn is the backup that it was compared with. A restore does not need that one.
	BasedOn     ID     `json:"based_on,omitzero"`
	SystemID    uint64 `json:"system_identifier,string"`
	Major       int    `json:"postgresql_major"`
	SegmentSize int64  `json:"segment_size"`
	FromStandby bool   `json:"from_standby"`

	// A standby can change its timeline during a backup.
	StartTimeline uint32      `json:"start_timeline"`
	EndTimeline   uint32      `json:"end_timeline"`
	Start         walfile.LSN `json:"start_lsn"`
	End           walfile.LSN `json:"end_lsn"`
	// OwnWAL, unless it is 0, is where the segments begin that the backup holds itself. A standby archives no unfinished one.
	OwnWAL  walfile.LSN `json:"own_wal_lsn,omitzero"`
	Started time.Time   `json:"started"`
	Ended   time.Time   `json:"ended"`

	Files int64 `json:"files"`
	// Bytes is what a restore writes, and StoredBytes what the backup added to the archive.
	Bytes       int64 `json:"bytes"`
	StoredBytes int64 `json:"stored_bytes"`
	BadPages    int64 `json:"bad_pages"`
}

// envelope keeps the stored form readable as JSON, and yet checked.
type envelope struct {
	Backup json.RawMessage `json:"backup"`
	CRC    uint32          `json:"crc32"`
}

// Encode returns the stored form.
func (s *Summary) Encode() ([]byte, error) {
	body, err := json.Marshal(s)
	return fmt.Appendf(nil, "{\"backup\":%s,\"crc32\":%d}\n", body, crc32.ChecksumIEEE(body)), err
}

// DecodeSummary undoes Encode.
func DecodeSummary(stored []byte) (*Summary, error) {
	var e envelope
	if err := json.Unmarshal(stored, &e); err != nil || len(e.Backup) == 0 || crc32.ChecksumIEEE(e.Backup) != e.CRC {
		return nil, errors.New("its checksum is wrong")
	}
	s := &Summary{}
	switch err := json.Unmarshal(e.Backup, s); {
	case s.Version > Version:
		return nil, ErrNewer
	case err != nil:
		return nil, err
	case s.Version < 1 || s.ID == 0 || !xlog.IsSegmentSize(s.SegmentSize) || s.StartTimeline == 0 || s.EndTimeline < s.StartTimeline || s.End <= s.Start:
		return nil, errMalformed
	}
	return s, nil
}

// MarshalText implements encoding.TextMarshaler.
func (p Part) MarshalText() ([]byte, error) {
	return fmt.Appendf(nil, "%s %d %d %x", p.Bundle, p.Offset, p.Length, p.Hash), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Part) UnmarshalText(text []byte) error {
	var bundle string
	var hash []byte
	_, err := fmt.Sscanf(string(text), "%s %d %d %x", &bundle, &p.Offset, &p.Length, &hash)
	var ok bool
	if p.Bundle, ok = ParseBundle(bundle); err != nil || !ok || len(hash) != len(p.Hash) || p.Length > MaxPiece {
		return errMalformed
	}
	p.Hash = Hash(hash)
	return nil
}

// BundleSet has, for each run, the first and last numbers of its stretches of bundles, in order.
type BundleSet map[ID][][2]uint32

// SetOf returns the set of some bundles.
func SetOf(bundles iter.Seq[Bundle]) BundleSet {
	set := BundleSet{}
	for _, b := range slices.SortedFunc(bundles, func(a, b Bundle) int { return cmp.Compare(a.Number, b.Number) }) {
		if spans := set[b.Run]; len(spans) > 0 && spans[len(spans)-1][1]+1 >= b.Number {
			spans[len(spans)-1][1] = b.Number
		} else {
			set[b.Run] = append(spans, [2]uint32{b.Number, b.Number})
		}
	}
	return set
}

// All yields the bundles, in order.
func (s BundleSet) All() iter.Seq[Bundle] {
	return func(yield func(Bundle) bool) {
		for _, run := range slices.Sorted(maps.Keys(s)) {
			for _, span := range s[run] {
				for n := int64(span[0]); n <= int64(span[1]); n++ {
					if !yield(Bundle{run, uint32(n)}) {
						return
					}
				}
			}
		}
	}
}
