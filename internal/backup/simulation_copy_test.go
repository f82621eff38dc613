package backup_test

import (
	"errors"
	"slices"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/backup"
	"github.com/pgcinch/pgcinch/internal/backup/mirror"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/wal/index"
)

// workAtSecond copies to the second archive, or expires it by a policy of its own.
func (s *simulation) workAtSecond() {
	s.site = s.second
	switch {
	case s.IntN(3) > 0 || len(s.listed()) == 0:
		s.copy()
	case len(s.first.packs()) > 0 && s.IntN(2) == 0:
		s.pack()
	default:
		s.expire()
	}
	if len(s.listed()) > 0 && s.IntN(3) == 0 {
		s.checkStatus()
	}
	s.site = s.first
}

func (s *simulation) copy() {
	before, objects := s.listed(), s.files()
	var keys seal.Keys
	if s.IntN(2) == 0 {
		keys = s.keys.private
	}
	// A round makes a call or two to the destination for each file, and more to the source.
	if s.site = s.first; s.IntN(3) > 0 {
		s.site = s.second
	}
	s.mayFail(70)
	result, err := mirror.New(s.first.open(s.planted.copyFrom, keys), s.second.open(s.planted.copyTo, seal.Keys{})).Round(s.ctx)
	failed := s.store.failed
	s.store.mend()
	s.site = s.second
	s.tell("copy: %v, %+v", err, result)
	s.require(err == nil || failed && errors.Is(err, errInjected), "the copy failed")
	for _, object := range objects {
		s.require(s.holds(object), "the copy has removed %s", object)
	}
	for _, object := range s.store.names() {
		e, isWAL := index.Parse(object)
		s.require(!isWAL || !s.removed[object], "%s has come back", object)
		s.require(!isWAL || e.Name.Timeline == 1 || s.store.has(index.For(walfile.HistoryOf(e.Name.Timeline), e.Form, archive.NestedLayout).Object), "%s has come before its history file", object)
	}
	for _, b := range s.listed() {
		if !slices.Contains(before, b) {
			s.require(!s.removed[backup.MarkOf(b.summary.ID, backup.SummarySuffix)], "the backup of %v has come back", b.time)
			s.pinned[b] = s.store.has(backup.MarkOf(b.summary.ID, backup.PinSuffix)) // a round that crashed may have left one
			s.require(s.pinned[b] || !s.first.pinned[b], "the backup of %v has come without its pin", b.time)
			s.checkRestores(b)
		}
	}
	if err == nil {
		s.checkCopied()
	}
}

// checkCopied makes sure that a whole round leaves out only what the second archive has given up.
func (s *simulation) checkCopied() {
	for _, b := range s.first.listedOf(s.backups) {
		if s.first.damaged[b] || s.removed[backup.MarkOf(b.summary.ID, backup.SummarySuffix)] {
			continue
		}
		if s.first.leadsTo(b, s.live.segments) && !slices.ContainsFunc(s.live.segments[b.start:], func(o string) bool { return s.removed[o] }) {
			s.require(slices.Contains(s.listed(), b) && s.leadsTo(b, s.live.segments), "the backup of %v leads to the present only in the first archive", b.time)
		}
	}
}
