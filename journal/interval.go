package journal

import "time"

// flight is a sync that runs while commits go on. A file reports a failure to one
// sync only, so no other may start until the writer has learnt how this one ended.
type flight struct {
	upTo position
	err  error // valid once done is closed
	done chan struct{}
}

func (f *flight) over() bool {
	select {
	case <-f.done:
		return true
	default:
		return false
	}
}

// land waits for the sync in flight, if any, and takes its outcome into account.
func (w *writer) land() {
	f := w.flight
	if f == nil {
		return
	}
	<-f.done
	w.flight = nil
	if f.err != nil || w.recordSynced(f.upTo) != nil {
		w.unsound = true
	}
}

// syncPeriodically runs until the journal is closed. A failure that it cannot
// mend is reported by the next call that needs a sound journal.
func (j *Journal) syncPeriodically() {
	ticker := time.NewTicker(j.writer.options.Interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			j.syncInBackground()
		case <-j.closing:
			return
		}
	}
}

func (j *Journal) syncInBackground() {
	w := j.writer
	j.turn.Lock()
	if w.mend() != nil || w.state.synced == w.state.end {
		j.turn.Unlock()
		return
	}
	f := &flight{upTo: w.state.end, done: make(chan struct{})}
	w.flight = f
	j.turn.Unlock()

	// The state file holds the news of the last sync, for which busy writers leave no sync mark.
	if f.err = w.syncTail(); f.err == nil {
		f.err = w.stateFile.Sync()
	}
	close(f.done)

	j.turn.Lock()
	defer j.turn.Unlock()
	w.land()
	_ = w.mend()
}
