package walfile

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Span is the stretch of the WAL, from Begin up to End, that one timeline wrote.
type Span struct {
	Timeline   uint32
	Begin, End LSN
}

// Ancestry is a timeline's ancestors, oldest first, and then the timeline itself, which has no end.
type Ancestry []Span

// ParseHistory reads a timeline's history file. Timeline 1 has an empty one.
func ParseHistory(timeline uint32, content string) (Ancestry, error) {
	var spans Ancestry
	var last Span
	for line := range strings.Lines(content) {
		fields := strings.Fields(line)
		if len(fields) == 0 || strings.HasPrefix(fields[0], "#") {
			continue
		}
		parent, err := strconv.ParseUint(fields[0], 10, 32)
		if err != nil || len(fields) < 2 || uint32(parent) <= last.Timeline || uint32(parent) >= timeline {
			return nil, fmt.Errorf("the line %.80q does not name an ancestor of timeline %d, in order", strings.TrimSpace(line), timeline)
		}
		end, err := ParseLSN(fields[1])
		if err != nil {
			return nil, err
		}
		last = Span{Timeline: uint32(parent), Begin: last.End, End: end}
		spans = append(spans, last)
	}
	return append(spans, Span{Timeline: timeline, Begin: last.End, End: math.MaxUint64}), nil
}

// Index returns where a timeline is in a, or -1.
func (a Ancestry) Index(timeline uint32) int {
	for i, span := range a {
		if span.Timeline == timeline {
			return i
		}
	}
	return -1
}

// Owner returns the segment that a recovery along a replays where name, which is
// of one of its timelines, would come next. A segment in which a timeline begins
// belongs to that timeline, and so does the WAL that its parent wrote past that.
func (a Ancestry) Owner(name Name, segmentSize int64) Name {
	for _, span := range a[a.Index(name.Timeline)+1:] {
		if span.Begin.SegmentStart(segmentSize) > name.Start(segmentSize) {
			break
		}
		name = SegmentAt(span.Timeline, span.Begin, segmentSize)
	}
	return name
}

// SegmentAt names the segment from which a recovery along a takes the byte at lsn.
func (a Ancestry) SegmentAt(lsn LSN, segmentSize int64) Name {
	timeline := a[0].Timeline
	for _, span := range a {
		if span.Begin.SegmentStart(segmentSize) <= lsn {
			timeline = span.Timeline
		}
	}
	return SegmentAt(timeline, lsn, segmentSize)
}
