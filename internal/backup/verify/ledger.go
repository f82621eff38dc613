package verify

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive/cache"
)

// key names something that can be checked: a backup, a chunk, a block of WAL or a segment.
type key uint64

func keyOf(description []byte) key {
	sum := sha256.Sum256(description)
	return key(binary.LittleEndian.Uint64(sum[:]))
}

func keyFor(format string, args ...any) key { return keyOf(fmt.Appendf(nil, format, args...)) }

// ledger is what one run leaves in the cache for the next. Losing it only makes that read more.
type ledger struct {
	// Turn chooses the share.
	Turn uint64
	// Passed has the times of the checks, in seconds since 1970. It has no chunks: their backups stand for them.
	Passed map[key]int64
	// Failed are read on every run, until they pass.
	Failed map[key]bool

	place  cache.Place
	config Config
	// before is the last run's. What this run does not come across drops out.
	before *ledger
}

const ledgerName = "verified"

func openLedger(place cache.Place, config Config) *ledger {
	before := &ledger{}
	if json.Unmarshal(place.Recall(ledgerName), before) != nil {
		// Daily runs then take the shares in turn even if the cache never lasts.
		before = &ledger{Turn: uint64(time.Now().Unix() / (24 * 60 * 60))}
	}
	return &ledger{Turn: before.Turn, Passed: map[key]int64{}, Failed: map[key]bool{}, place: place, config: config, before: before}
}

func (l *ledger) save() {
	if l.Turn == l.before.Turn { // the run was cut short, and has not come across everything
		maps.Copy(l.Failed, l.before.Failed)
		for k, checked := range l.before.Passed {
			if _, ok := l.Passed[k]; !ok {
				l.Passed[k] = checked
			}
		}
	}
	content, _ := json.Marshal(l) // has only numbers
	l.place.Remember(ledgerName, content)
}

// trusts reports whether something has passed recently enough to be skipped.
func (l *ledger) trusts(k key) bool {
	checked, ok := l.before.Passed[k]
	if ok {
		l.Passed[k] = checked
	}
	age := time.Since(time.Unix(checked, 0))
	return ok && 0 <= age && age < l.config.SkipChecked
}

// isDue reports whether something is in this run's share.
func (l *ledger) isDue(k key) bool {
	shares := uint64(max(l.config.Share, 1))
	return uint64(k)%shares == l.Turn%shares || l.before.Failed[k]
}

func (l *ledger) pass(k key, checked int64) {
	l.Passed[k] = checked
	delete(l.Failed, k)
}

func (l *ledger) fail(k key) {
	l.forget(k)
	l.Failed[k] = true
}

func (l *ledger) forget(k key) {
	delete(l.Passed, k)
	delete(l.before.Passed, k)
}
