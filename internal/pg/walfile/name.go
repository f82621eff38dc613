// Package walfile knows the names of PostgreSQL's WAL files, the positions that
// they stand for, and timeline histories.
package walfile

import (
	"fmt"
	"strconv"
	"strings"
)

// LSN is a byte position in the WAL.
type LSN uint64

// ParseLSN reads a position such as 16/B374D848.
func ParseLSN(text string) (LSN, error) {
	highText, lowText, _ := strings.Cut(text, "/")
	high, highErr := strconv.ParseUint(highText, 16, 32)
	low, lowErr := strconv.ParseUint(lowText, 16, 32)
	if highErr != nil || lowErr != nil {
		return 0, fmt.Errorf("%q is not a WAL position such as 16/B374D848", text)
	}
	return LSN(high<<32 | low), nil
}

func (l LSN) String() string { return fmt.Sprintf("%X/%X", uint32(l>>32), uint32(l)) }

// SegmentStart rounds l down to the start of its segment.
func (l LSN) SegmentStart(segmentSize int64) LSN { return l - l%LSN(segmentSize) }

// Kind is a kind of file that an archive holds.
type Kind int

// The kinds. All but Received are PostgreSQL's own.
const (
	Segment Kind = iota
	// Partial is a timeline's unfinished last segment, as a promoted server archives it.
	Partial
	// Received is the same as a streaming receiver got it. The two differ after
	// the end of the timeline, so they cannot share a name.
	Received
	History
	Backup
)

const hex24 = "########################"

// patterns have # for a hex digit.
var patterns = [...]string{
	Segment: hex24, Partial: hex24 + ".partial", Received: hex24 + ".partial.received",
	History: "########.history", Backup: hex24 + ".########.backup",
}

// Name is the name of a file in an archive.
type Name struct {
	Text     string
	Kind     Kind
	Timeline uint32
	// Place orders segments whatever their timeline: it is the name's second and
	// third field. A history file has none.
	Place uint64
}

// Parse accepts a name exactly as PostgreSQL spells it.
func Parse(text string) (Name, error) {
	if name, ok := ParseAnyCase(text); ok && name.Text == text {
		return name, nil
	}
	return Name{}, fmt.Errorf("%q is not the name of a WAL segment, or of a .partial, .history or .backup file", text)
}

// ParseAnyCase accepts a name in either letter case, and corrects it.
func ParseAnyCase(text string) (Name, bool) {
	for kind, pattern := range patterns {
		if text, ok := respell(text, pattern); ok {
			name := Name{Text: text, Kind: Kind(kind)}
			timeline, _ := strconv.ParseUint(text[:8], 16, 32) // respell has checked the digits
			name.Timeline = uint32(timeline)
			if name.Kind != History {
				name.Place, _ = strconv.ParseUint(text[8:24], 16, 64)
			}
			return name, true
		}
	}
	return Name{}, false
}

// Cut finds the longest name, in either letter case, with which a stored file's own begins.
func Cut(text string) (name Name, rest string, ok bool) {
	for _, pattern := range patterns {
		if found, isName := ParseAnyCase(text[:min(len(text), len(pattern))]); isName && len(found.Text) > len(name.Text) {
			name, ok = found, true
		}
	}
	return name, text[len(name.Text):], ok
}

func respell(text, pattern string) (string, bool) {
	if len(text) != len(pattern) {
		return "", false
	}
	spelt := []byte(pattern)
	for i, want := range spelt {
		switch c := text[i]; {
		case want != '#' && (c == want || want != '.' && c|0x20 == want):
		case want == '#' && ('0' <= c && c <= '9' || 'A' <= c && c <= 'F'):
			spelt[i] = c
		case want == '#' && 'a' <= c && c <= 'f':
			spelt[i] = c - 'a' + 'A'
		default:
			return "", false
		}
	}
	return string(spelt), true
}

// SegmentAt names the segment that holds the byte at lsn.
func SegmentAt(timeline uint32, lsn LSN, segmentSize int64) Name {
	place := uint64(lsn)>>32<<32 | uint64(uint32(lsn))/uint64(segmentSize)
	return Name{Text: fmt.Sprintf("%08X%016X", timeline, place), Kind: Segment, Timeline: timeline, Place: place}
}

// HistoryOf names a timeline's history file.
func HistoryOf(timeline uint32) Name {
	return Name{Text: fmt.Sprintf("%08X.history", timeline), Kind: History, Timeline: timeline}
}

// HoldsWAL is true for whole and unfinished segments.
func (n Name) HoldsWAL() bool { return n.Kind == Segment || n.Kind == Partial || n.Kind == Received }

// Start returns the position at which a segment of this name begins.
func (n Name) Start(segmentSize int64) LSN {
	return LSN(n.Place>>32<<32 + uint64(uint32(n.Place))*uint64(segmentSize))
}

// Next names the following segment of the same timeline.
func (n Name) Next(segmentSize int64) Name {
	return SegmentAt(n.Timeline, n.Start(segmentSize)+LSN(segmentSize), segmentSize)
}

// AsReceived returns the Received name of a segment.
func (n Name) AsReceived() Name {
	n.Text, n.Kind = n.Text[:len(hex24)]+patterns[Received][len(hex24):], Received
	return n
}

// Segment returns the name of the segment with which the name of a .partial or .backup file begins.
func (n Name) Segment() Name {
	n.Text, n.Kind = n.Text[:len(hex24)], Segment
	return n
}

// MarshalText implements encoding.TextMarshaler.
func (l LSN) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (l *LSN) UnmarshalText(text []byte) (err error) {
	*l, err = ParseLSN(string(text))
	return err
}
