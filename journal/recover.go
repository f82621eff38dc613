package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"

	"github.com/pgcinch/pgcinch/internal/sys/logfs"
)

// openWriter locks and recovers the journal in dir. If there is none, it starts one at entry first.
func openWriter(dir logfs.Dir, options Options, first uint64) (*writer, error) {
	if err := dir.Make(); err != nil {
		return nil, err
	}
	w := &writer{dir: dir, options: options, encoder: newEncoder(options)}
	if err := w.open(first); err != nil {
		w.release()
		if errors.Is(err, logfs.ErrLocked) {
			err = fmt.Errorf("%s: %w", dir.Path(""), ErrLocked)
		}
		return nil, err
	}
	return w, nil
}

func (w *writer) open(first uint64) (err error) {
	if w.lockFile, err = w.dir.Open(lockName, logfs.Create); err != nil {
		return err
	}
	if err := w.lockFile.Lock(); err != nil {
		return err
	}
	if _, live, err := readStateOnce(w.dir); !live && asDamage(err) != nil {
		return err // loadView would see our lock, and wait for a write to end
	}
	v, err := loadView(w.dir, nil)
	if errors.Is(err, fs.ErrNotExist) {
		start := position{headerSize, first}
		v, err = &view{state: state{salt: rand.Uint64(), first: first, synced: start, end: start}}, nil
	}
	switch {
	case err != nil:
		return err
	case v.live: // someone has removed the writer's lock file
		return logfs.ErrLocked
	case v.damage != nil:
		return v.damage
	}

	w.state, w.segments = v.state, v.segments
	reusable := true
	if len(v.segments) == 0 {
		w.successor = v.first
	} else if reusable, err = w.openTail(v); err != nil {
		return err
	}
	if w.stateFile, err = w.dir.Open(stateName, logfs.Create); err != nil {
		return err
	}
	// The last writer may have failed, and died before it could mend that.
	if err := w.repair(); err != nil {
		return err
	}
	if !reusable {
		if err := w.roll(w.state.end.seq); err != nil {
			return err
		}
	}
	w.totals.syncs.Store(0)
	_ = w.removeUnused() // a file that stays is harmless
	return w.stateFile.Lock()
}

// openTail checks every commit of the last segment, and reports whether more can be added to it.
func (w *writer) openTail(v *view) (reusable bool, err error) {
	tail := v.segments[len(v.segments)-1]
	s, err := openScanner(w.dir, tail, v.salt, v.end.offset)
	if err != nil {
		return false, err
	}
	defer s.close()
	h, err := s.header()
	if err != nil {
		return false, err
	}
	from, err := s.restartBefore(v.first)
	if err != nil {
		return false, err
	}
	if end, err := s.walk(from, nil); err != nil {
		return false, err
	} else if end != v.end {
		return false, s.damage(end.offset, "its last entry is %d, and should be %d", end.seq-1, v.end.seq-1)
	}
	w.key = s.key
	w.file, err = w.dir.Open(tail.name(), logfs.Write)
	// If entries were lost, readers that saw them must be able to tell their successors apart.
	return h.settings == w.encoder.settings && v.end.seq >= v.recorded.end.seq, err
}

// guard passes on the outcome of a change to the files. After a failure nobody
// knows what they hold, so the writer is unsound until mend succeeds.
func (w *writer) guard(err error) error {
	if err != nil {
		w.unsound = true
		_ = w.mend() // at once, so that a crash is unlikely to bring a failed commit back
	}
	return err
}

// mend makes an unsound writer sound, or says why it cannot.
func (w *writer) mend() error {
	if !w.unsound {
		return nil
	}
	if err := w.repair(); err != nil {
		return fmt.Errorf("the journal cannot recover from an earlier failure yet: %w", err)
	}
	w.unsound = false
	return nil
}

// repair makes the disk hold, durably, all that was acknowledged and nothing more.
func (w *writer) repair() error {
	w.land()
	w.encoder.restart()
	// The tail's name must be durable before the state speaks of it, and the state
	// before the tail is cut, in case the file speaks of a commit that failed.
	if err := w.dir.Sync(); err != nil {
		return err
	}
	w.state.generation++
	if err := w.saveState(w.state); err != nil {
		return err
	}
	if w.successor != 0 {
		return w.startSuccessor()
	}
	if err := w.rewriteUnsynced(); err != nil {
		return err
	}
	return w.cutAndSync()
}

// rewriteUnsynced writes the commits after the last sync again. When a sync fails,
// Linux keeps their pages but no longer means to write them, and the next sync succeeds.
func (w *writer) rewriteUnsynced() error {
	s, err := openScanner(w.dir, w.segments[len(w.segments)-1], w.state.salt, w.state.end.offset)
	if err != nil {
		return err
	}
	defer s.close()
	var checked []byte
	_, err = s.walk(w.state.synced, func(f *frame) (err error) {
		checked = append(checked, f.bytes...)
		if end := f.end().offset; len(checked) >= readAhead || end == s.limit {
			_, err = w.file.WriteAt(checked, end-int64(len(checked)))
			checked = checked[:0]
		}
		return err
	})
	if asDamage(err) != nil {
		return fmt.Errorf("entries that were never synced are lost; open the journal again to go on without them: %w", err)
	}
	return err
}

// close makes everything durable, and gives up the files whether or not that works.
func (w *writer) close() error {
	err := w.guard(w.seal())
	if err == nil {
		err = w.saveState(w.state)
	}
	w.release()
	return err
}

func (w *writer) release() {
	for _, file := range []logfs.File{w.file, w.stateFile, w.lockFile} {
		if file != nil {
			_ = file.Close() // what matters has been synced
		}
	}
	w.publish(nil)
}
