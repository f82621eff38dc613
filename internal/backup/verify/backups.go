package verify

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/pgcinch/pgcinch/internal/backup"
	"github.com/pgcinch/pgcinch/internal/backup/bundle"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
)

// maxRemembered is how many chunks may pile up before those that the last backup does not use are forgotten.
const maxRemembered = 2 << 20

// chunkSet has the chunks that have been dealt with. A backup shares chunks with the one before
// it, so two generations are enough, and memory does not grow with the number of backups.
type chunkSet struct {
	limit    int
	old, now map[key]struct{}
}

func newChunkSet(limit int) chunkSet { return chunkSet{limit: limit, now: map[key]struct{}{}} }

// add reports whether the chunk is new.
func (s *chunkSet) add(k key) bool {
	_, inOld := s.old[k]
	_, inNow := s.now[k]
	s.now[k] = struct{}{}
	return !inOld && !inNow
}

func (s *chunkSet) endBackup() {
	if len(s.now) > s.limit {
		s.old, s.now = s.now, map[key]struct{}{}
	}
}

func backupKey(s *manifest.Summary) key { return keyFor("backup %s %x", s.ID, s.Root.Hash) }

// chunkKey is the same for two chunks only if a restore does the same for both.
func chunkKey(e backup.Extent) key {
	le := binary.LittleEndian
	description := le.AppendUint32(append(make([]byte, 0, 256), e.Chunk.Hash[:]...), uint32(e.Length()))
	for _, link := range e.Chunk.Links {
		description = le.AppendUint32(le.AppendUint32(le.AppendUint32(le.AppendUint64(description, uint64(link.Run)), link.Number), link.Offset), link.Length)
	}
	return keyOf(description)
}

func (v *verifier) checkBackups(ctx context.Context) error {
	var done, total int64
	trusted := make([]bool, len(v.Listed))
	for i, l := range v.Listed {
		trusted[i], total = v.ledger.trusts(backupKey(l.Summary)) && v.Faults[l.ID] == "", total+l.Bytes
	}
	// A backup that builds on a skipped one counts as checked no later than that one was.
	checked := time.Now().Unix()
	for i, l := range v.Listed {
		k, before := backupKey(l.Summary), done
		progress := func(bytes int64) { v.Progress(before+bytes, total) }
		var err error
		switch done += l.Bytes; {
		case !trusted[i]:
			if err = v.checkBackup(ctx, l.Summary, progress); v.Faults[l.ID] != "" {
				v.ledger.forget(k)
			} else if err == nil && v.Share <= 1 {
				v.ledger.pass(k, checked)
			}
		case i+1 < len(trusted) && !trusted[i+1]:
			checked = min(checked, v.ledger.Passed[k])
			err = v.skipChunksOf(ctx, l.Summary)
			fallthrough
		default:
			v.Complete = false
		}
		if err != nil {
			return err
		}
		v.chunks.endBackup()
	}
	return nil
}

// open returns no backup if its manifest is damaged, which it notes.
func (v *verifier) open(ctx context.Context, summary *manifest.Summary) (*backup.Backup, []*manifest.File, error) {
	var files []*manifest.File
	b, err := v.backups.Open(ctx, summary)
	if err == nil {
		files, err = b.Files(ctx)
	}
	if err == nil || backup.EndsCheck(err) {
		return b, files, err
	}
	v.charge(ctx, summary.ID, nil, err)
	return nil, nil, nil
}

func (v *verifier) skipChunksOf(ctx context.Context, summary *manifest.Summary) error {
	b, files, err := v.open(ctx, summary)
	if b == nil || err != nil {
		return err
	}
	for e, err := range b.Extents(ctx, files) {
		switch {
		case backup.EndsCheck(err):
			return err
		case err != nil:
			v.charge(ctx, summary.ID, e.File, err)
		default:
			v.chunks.add(chunkKey(e))
		}
	}
	return nil
}

func (v *verifier) checkBackup(ctx context.Context, summary *manifest.Summary, progress func(bytes int64)) error {
	b, files, err := v.open(ctx, summary)
	if b == nil || err != nil {
		return err
	}
	var results sync.Mutex
	var walked int64
	var walkErr error
	err = b.Check(ctx, func(yield func(backup.Extent) bool) {
		for e, err := range b.Extents(ctx, files) {
			if walkErr = cmp.Or(walkErr, err); backup.EndsCheck(err) {
				return
			} else if err != nil {
				continue
			}
			progress(walked)
			walked += int64(e.Length())
			if k := chunkKey(e); !v.ledger.isDue(k) {
				v.Complete = false
			} else if v.chunks.add(k) && !yield(e) {
				return
			}
		}
	}, func(e backup.Extent, err error) {
		results.Lock()
		defer results.Unlock()
		if err != nil {
			v.faults[chunkKey(e)] = err
			v.ledger.fail(chunkKey(e))
		} else {
			v.Chunks, v.Bytes = v.Chunks+1, v.Bytes+int64(e.Length())
		}
	})
	if err != nil || walkErr == nil && len(v.faults) == 0 {
		return err
	}
	// Only now is it known which of the shared chunks are sound.
	for e, err := range b.Extents(ctx, files) {
		if backup.EndsCheck(err) {
			return err
		} else if err == nil {
			err = v.faults[chunkKey(e)]
		}
		if err != nil {
			v.charge(ctx, summary.ID, e.File, err)
		}
	}
	if walkErr != nil && v.Faults[summary.ID] == "" { // it came and went, and left chunks unread
		return walkErr
	}
	return nil
}

// charge notes that a fault costs a backup one of its files, or its manifest if file is nil.
func (v *verifier) charge(ctx context.Context, id manifest.ID, file *manifest.File, fault error) {
	if backup.IsDamage(fault) { // and not a wrong key, or a store that fails
		v.mark(ctx, id)
	}
	var object string
	if damaged, ok := errors.AsType[*bundle.DamageError](fault); ok {
		object, fault = bundle.Object(damaged.Bundle), damaged
	}
	name := cmp.Or(object, fault.Error())
	if v.damage[name] == nil {
		v.damage[name] = &Damage{Object: object, Cause: fault.Error()}
	}
	d := v.damage[name]
	if !slices.ContainsFunc(d.Costs[max(len(d.Costs)-1, 0):], func(c Cost) bool { return c.Backup == id }) {
		d.Costs = append(d.Costs, Cost{Backup: id, Files: []string{}})
	}
	if cost := &d.Costs[len(d.Costs)-1]; file != nil && file.Path != cost.last {
		if cost.last, cost.FileCount = file.Path, cost.FileCount+1; cost.FileCount <= maxNamedFiles {
			cost.Files = append(cost.Files, file.Path)
		}
	}
	if v.Faults[id] == "" && object != "" {
		v.Faults[id] = fmt.Sprintf("it needs %s, which is damaged", object)
	}
	v.Faults[id] = cmp.Or(v.Faults[id], name)
}
