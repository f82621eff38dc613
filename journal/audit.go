package journal

import (
	"bytes"
	"slices"

	"github.com/pgcinch/pgcinch/internal/sys/logfs"
)

// audit reads all of a view. After damage it goes on at the next restart point.
type audit struct {
	dir    logfs.Dir
	view   *view
	loaded *view               // the view that the state file gave, if any
	keep   func([]Entry) error // if set, it gets the entries of each sound commit
	report *Report
	cursor cursor
}

func newAudit(dir logfs.Dir) (*audit, error) {
	a := &audit{dir: dir, report: &Report{Segments: []SegmentReport{}, Losses: []Loss{}}}
	var err error
	if a.view, err = loadView(dir, nil); err == nil {
		a.loaded = a.view
		if salts := saltsOf(dir, a.view.segments); len(salts) > 0 && !slices.Contains(salts, a.view.salt) {
			err = &DamageError{dir.Path(stateName), 0, "it belongs to another journal"}
		}
	}
	if damage := asDamage(err); damage != nil {
		if a.view, err = guessView(dir); err == nil {
			a.lose(damage, 0, 0)
		}
	}
	return a, err
}

// guessView does without the state file. Truncated entries of the first segment come back.
func guessView(dir logfs.Dir) (*view, error) {
	all, err := listSegments(dir)
	if err != nil {
		return nil, err
	}
	v := &view{state: state{first: 1}}
	if used := inUse(all, 0); len(used) > 0 {
		v.first = used[0].first
	}
	if salts := saltsOf(dir, all); len(salts) > 0 {
		v.salt = salts[len(salts)-1]
	}
	v.synced = position{headerSize, v.first}
	return v, v.survey(dir)
}

// saltsOf returns the salts of those segments whose header can be read.
func saltsOf(dir logfs.Dir, segments []segment) (salts []uint64) {
	for _, seg := range segments {
		if s, err := openScanner(dir, seg, 0, 0); err == nil {
			if h, _ := s.header(); h.number == seg.number {
				salts = append(salts, h.salt)
			}
			s.close()
		}
	}
	return salts
}

// lose records a damage that takes the entries in [from, to).
func (a *audit) lose(damage *DamageError, from, to uint64) {
	from = max(from, a.view.first)
	a.report.Losses = append(a.report.Losses, Loss{damage, from, max(from, to) - from})
}

func (a *audit) run() error {
	v, r := a.view, a.report
	r.First, r.Last, r.TornBytes = v.first, v.end.seq-1, v.torn
	if len(v.segments) > 0 && v.segments[0].first > v.first {
		a.lose(v.missingFront(a.dir), v.first, v.segments[0].first)
	}
	for i, seg := range v.segments {
		end := v.bounds(i)
		if i == len(v.segments)-1 && v.damage != nil && v.damage.Offset > 0 {
			end = position{seg.size, unknownSeq} // there is more behind the damage
		}
		if err := a.readSegment(seg, end); err != nil {
			return err
		}
	}
	// Damage within the tail has been met again, unless it lies before the first entry.
	if v.damage != nil && (v.damage.Offset == 0 || len(r.Losses) == 0) {
		a.lose(v.damage, v.end.seq, v.recorded.end.seq)
		r.Last = max(v.end.seq, v.recorded.end.seq) - 1
	}
	for _, s := range r.Segments {
		r.Entries += s.Entries
		r.Commits += s.Commits
		r.OriginalBytes += s.OriginalBytes
		r.StoredBytes += s.StoredBytes
	}
	return nil
}

const unknownSeq = ^uint64(0)

func (a *audit) readSegment(seg segment, end position) (err error) {
	c := &a.cursor
	if c.scanner, err = openScanner(a.dir, seg, a.view.salt, end.offset); err != nil {
		return err
	}
	defer c.close()
	c.stop = end.seq
	report := SegmentReport{Name: seg.name(), First: max(seg.first, a.view.first), Contents: Contents{StoredBytes: end.offset}}
	h, err := c.header()
	if damage := asDamage(err); damage != nil {
		a.lose(damage, seg.first, 0) // the restart points repeat what it says
	} else if err != nil {
		return err
	} else {
		report.Codec, report.Mode = codecs[h.codec], modes[h.mode]
	}
	at, err := c.restartBefore(report.First)
	for c.jump(at); err == nil && c.seq() < c.stop && (c.stop != unknownSeq || c.ahead.offset < c.limit); {
		from := c.ahead
		err = a.readCommit(&report)
		if damage := asDamage(err); damage != nil {
			err = a.skip(damage, from)
		}
	}
	if end.seq == unknownSeq {
		a.report.Last = max(a.report.Last, c.seq()-1)
	}
	a.report.Segments = append(a.report.Segments, report)
	return err
}

// readCommit decodes the next commit, and counts those of its entries that are in the view.
func (a *audit) readCommit(report *SegmentReport) error {
	c := &a.cursor
	var batch []Entry
	var entries, size int64
	for more := true; more; more = c.decoder.left > 0 && c.seq() < c.stop {
		var e Entry
		if err := c.read(&e, c.seq()); err != nil {
			return err
		}
		if e.Seq < report.First {
			continue
		}
		entries, size = entries+1, size+int64(len(e.Key)+len(e.Value))
		if a.keep != nil {
			e.Key, e.Value = bytes.Clone(e.Key), bytes.Clone(e.Value)
			batch = append(batch, e)
		}
	}
	report.Entries += entries
	report.Commits += min(entries, 1)
	report.OriginalBytes += size
	if a.keep == nil {
		return nil
	}
	return a.keep(batch)
}

// skip moves from a damaged commit to the next restart point, or to the end of the segment.
func (a *audit) skip(damage *DamageError, from position) error {
	c := &a.cursor
	var f frame
	found, err := c.search(&f, from.offset+1, c.limit, flagRestart)
	to := position{c.limit, c.stop}
	if found && f.start.seq >= from.seq && f.start.seq < c.stop {
		to = f.start
	} else if c.stop == unknownSeq {
		to.seq = from.seq + 1
	}
	a.lose(damage, from.seq, to.seq)
	c.jump(to)
	return err
}
