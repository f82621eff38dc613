package backup_test

import (
	"slices"

	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/backup/status"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/wal"
	"github.com/pgcinch/pgcinch/internal/wal/index"
)

func segmentAt(lsn walfile.LSN) int { return int(lsn / simulatedSegment) }

// checkStatus makes sure that whatever status calls recoverable restores. If it can read the history files, it must also miss nothing.
func (s *simulation) checkStatus() {
	listed, keys := s.listed(), seal.Keys{}
	if s.IntN(2) == 0 {
		keys = s.keys.private
	}
	r, err := status.Read(s.ctx, s.open(s.planted.status, keys), status.Limits{})
	s.must(err)
	s.tell("status, with a key %v: %+v", keys.Decrypts(), r.Findings)
	s.require(len(r.Backups) == len(listed), "status lists %d of %d backups", len(r.Backups), len(listed))
	modelOf := map[manifest.ID]*modelBackup{}
	for _, b := range listed {
		modelOf[b.summary.ID] = b
	}
	leadsTo := func(id manifest.ID, timeline uint32, end walfile.LSN) bool {
		segments := s.servers[timeline].segments
		return segmentAt(end) <= len(segments) && s.leadsTo(modelOf[id], segments[:segmentAt(end)])
	}
	for _, b := range r.Backups {
		s.require(b.Usable != s.damaged[modelOf[b.ID]], "status says of the backup of %v that it is usable: %v, %s", b.Ended, b.Usable, b.Fault)
		s.require(!b.Usable || leadsTo(b.ID, b.ReachesTimeline, b.Reaches), "the backup of %v does not reach %s on timeline %d", b.Ended, b.Reaches, b.ReachesTimeline)
	}
	for _, span := range r.Spans {
		s.require(leadsTo(span.First, span.Timeline, span.ToLSN) && leadsTo(span.Last, span.Timeline, span.ToLSN), "the span %+v cannot be recovered", span)
		s.checkRestores(modelOf[span.First])
	}
	if keys.Decrypts() || !s.keys.public.Encrypts() {
		s.checkSpansAreWhole(r.Spans)
		if s.site == s.first { // the second has gaps where the first expired too soon
			s.checkHoles(r.Holes)
		}
	}
}

func (s *simulation) checkSpansAreWhole(spans []status.Span) {
	for _, m := range s.moments {
		end := len(m.segments)
		s.require(!s.isRecoverable(m) || slices.ContainsFunc(spans, func(span status.Span) bool {
			return span.FromLSN <= position(end) && position(end) <= span.ToLSN && s.servers[span.Timeline].segments[end-1] == m.segments[end-1]
		}), "status leaves out the moment %v on timeline %d", m.time, m.timeline)
	}
}

// checkHoles wants no alarm for what has expired, and one for each accident that cuts a backup off from the present.
func (s *simulation) checkHoles(holes []wal.Hole) {
	for _, h := range holes {
		s.require(h.End != 0, "status misses %s", h.File)
		for _, object := range s.servers[h.Timeline].segments[segmentAt(h.Begin):segmentAt(h.End)] {
			s.require(s.lost[object], "status takes %s for a hole", object)
		}
	}
	for _, b := range s.listed() {
		for i := len(b.segments); i < len(s.live.segments) && s.leadsTo(b, s.live.segments[:i]); i++ {
			e, _ := index.Parse(s.live.segments[i])
			s.require(!s.lost[e.Object] || s.removed[e.Object] || slices.ContainsFunc(holes, func(h wal.Hole) bool {
				return h.Timeline == e.Name.Timeline && h.Begin <= position(i) && position(i) < h.End
			}), "status overlooks the loss of %s", e.Object)
		}
	}
}
