package journal

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pgcinch/pgcinch/internal/compress/general"
)

// Codec is a compression algorithm.
type Codec string

// The codecs. All but Snappy share history between commits in [Stream] mode.
const (
	None        Codec = "none"
	Snappy      Codec = "snappy"
	LZ4         Codec = "lz4"
	ZstdFastest Codec = "zstd-fastest"
	Zstd        Codec = "zstd"
	ZstdBest    Codec = "zstd-best"
	Gzip        Codec = "gzip"
	LZMA        Codec = "lzma"
)

// Mode says what is compressed together.
type Mode string

const (
	// Stream compresses whole commits, with the history of those since the last restart point.
	Stream Mode = "stream"
	// Record compresses each value alone, if its size is between MinRecordSize and
	// MaxRecordSize. A value that does not shrink is stored as it is.
	Record Mode = "record"
	// Images is like Record, but compresses only page images, of any size.
	Images Mode = "images"
)

// SyncPolicy says when commits are made durable. Under every policy, an entry
// survives the death of the process once its append has returned, and a power
// cut once [Journal.Sync] or [Journal.Close] has.
type SyncPolicy string

const (
	// SyncAlways syncs each commit before its appends return.
	SyncAlways SyncPolicy = "always"
	// SyncInterval syncs in the background, every [Options.Interval].
	SyncInterval SyncPolicy = "interval"
	// SyncNever syncs only when a segment is full, and before a truncation.
	SyncNever SyncPolicy = "never"
)

// DefaultSegmentSize is the default of [Options.SegmentSize].
const DefaultSegmentSize = 64 << 20

// Options are the settings of a writer. The zero value of each field means its
// default. They may differ from run to run, and readers need none of them.
type Options struct {
	// Codec is Zstd by default.
	Codec Codec
	// Mode is Stream by default.
	Mode Mode
	// MinRecordSize and MaxRecordSize bound the values that Record mode compresses,
	// not counting holes. They are 128 bytes and 64 MiB by default.
	MinRecordSize, MaxRecordSize int
	// DictionaryKeys is how many recent keys, of up to 512 bytes, are replaced by a
	// number when they recur: 4,096 by default, at most 65,535, and none if negative.
	DictionaryKeys int
	// RestartSize is how many bytes of entries lie between restart points, where
	// the history and the dictionary start afresh. That bounds what a seek has to
	// decode, and what damage takes with it. It is 1 MiB by default.
	RestartSize int
	// SegmentSize is the size at which a file is full, 64 MiB by default.
	// A commit is never split, so a file can be larger by one commit.
	SegmentSize int64
	// Sync is SyncAlways by default.
	Sync SyncPolicy
	// Interval is the period of SyncInterval, 100 ms by default.
	Interval time.Duration
}

// The index of a codec or a mode is its number on disk.
var (
	codecs = [...]Codec{
		general.None: None, general.Snappy: Snappy, general.LZ4: LZ4, general.ZstdFast: ZstdFastest,
		general.Zstd: Zstd, general.ZstdSmallest: ZstdBest, general.Gzip: Gzip, general.LZMA: LZMA,
	}
	modes = [...]Mode{Stream, Record, Images}
)

// complete fills in the defaults, and checks the result.
func (o Options) complete() (Options, error) {
	o.Codec = cmp.Or(o.Codec, Zstd)
	o.Mode = cmp.Or(o.Mode, Stream)
	o.MaxRecordSize = cmp.Or(o.MaxRecordSize, max(64<<20, o.MinRecordSize))
	o.MinRecordSize = cmp.Or(o.MinRecordSize, min(128, o.MaxRecordSize))
	o.DictionaryKeys = max(0, cmp.Or(o.DictionaryKeys, 4096))
	o.RestartSize = cmp.Or(o.RestartSize, 1<<20)
	o.SegmentSize = cmp.Or(o.SegmentSize, DefaultSegmentSize)
	o.Sync = cmp.Or(o.Sync, SyncAlways)
	o.Interval = cmp.Or(o.Interval, 100*time.Millisecond)

	switch {
	case o.MinRecordSize < 0 || o.MaxRecordSize < 0 || o.RestartSize < 0 || o.SegmentSize < 0 || o.Interval < 0:
		return o, fmt.Errorf("a size or the interval is negative in %+v", o)
	case o.MinRecordSize > o.MaxRecordSize:
		return o, fmt.Errorf("the smallest record size, %d, is above the largest, %d", o.MinRecordSize, o.MaxRecordSize)
	case o.DictionaryKeys > maxDictionaryKeys:
		return o, fmt.Errorf("the dictionary holds at most %d keys, not %d", maxDictionaryKeys, o.DictionaryKeys)
	}
	return o, cmp.Or(oneOf("codec", o.Codec, codecs[:]...), oneOf("mode", o.Mode, modes[:]...),
		oneOf("sync policy", o.Sync, SyncAlways, SyncInterval, SyncNever))
}

func oneOf[Name ~string](what string, name Name, known ...Name) error {
	if slices.Contains(known, name) {
		return nil
	}
	list := ""
	for _, k := range known[:len(known)-1] {
		list += string(k) + ", "
	}
	return fmt.Errorf("unknown %s %q: use %s or %s", what, name, strings.TrimSuffix(list, ", "), known[len(known)-1])
}

// settings returns the part of complete options that a segment records.
func (o Options) settings() settings {
	return settings{
		codec: general.ID(slices.Index(codecs[:], o.Codec)),
		mode:  uint8(slices.Index(modes[:], o.Mode)),
		keys:  uint16(o.DictionaryKeys),
	}
}
