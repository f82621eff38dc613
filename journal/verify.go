package journal

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"

	"github.com/pgcinch/pgcinch/internal/sys/logfs"
)

// Report is what reading a whole journal found.
type Report struct {
	// First and Last are the range of its entries. If it has none, Last is First-1.
	First uint64 `json:"first"`
	Last  uint64 `json:"last"`
	Contents
	Segments []SegmentReport `json:"segments"`
	// TornBytes is the size of a torn tail, which the next Open cuts off. That is no damage.
	TornBytes int64  `json:"torn_bytes"`
	Losses    []Loss `json:"losses"`
}

// Contents counts what can be read.
type Contents struct {
	Entries int64 `json:"entries"`
	Commits int64 `json:"commits"`
	// OriginalBytes is the size of the keys and values, and StoredBytes that of what the segments hold.
	OriginalBytes int64 `json:"original_bytes"`
	StoredBytes   int64 `json:"stored_bytes"`
}

// SegmentReport describes one file.
type SegmentReport struct {
	Name  string `json:"name"`
	First uint64 `json:"first"`
	Codec Codec  `json:"codec"`
	Mode  Mode   `json:"mode"`
	Contents
}

// Loss is a damage, and the entries that cannot be read because of it.
type Loss struct {
	Damage *DamageError `json:"damage"`
	// Count entries are lost, from the number First on. It is 0 if the damage hit
	// none, and may be too low at the end of the journal.
	First uint64 `json:"first"`
	Count uint64 `json:"count"`
}

// Verify reads and decodes the whole journal in dir, as [OpenReader] would. It goes
// on after damage. If there is any, it returns the report and the first [*DamageError].
func Verify(dir string) (*Report, error) {
	folder, err := logfs.OS(dir)
	if err != nil {
		return nil, err
	}
	return verify(folder)
}

func verify(dir logfs.Dir) (*Report, error) {
	for {
		a, err := newAudit(dir)
		if err != nil {
			return nil, err
		}
		if err = a.run(); err == nil && len(a.report.Losses) == 0 {
			return a.report, nil
		}
		if now, err := loadView(dir, a.loaded); err == nil && (a.loaded == nil || now.cutSince(a.loaded)) {
			continue // a writer has truncated what we were reading
		}
		if err != nil {
			return nil, err
		}
		return a.report, a.report.Losses[0].Damage
	}
}

// Salvage copies every entry of the journal in dir that can be read to a new one
// in dest, and reports on dir. It never changes dir, which must have no writer.
//
// The entries keep their numbers up to the first loss. Later ones follow without a
// gap, so each is lower by the count of the losses before it. Batches stay whole.
func Salvage(dir, dest string, options Options) (*Report, error) {
	from, err := logfs.OS(dir)
	if err != nil {
		return nil, err
	}
	to, err := logfs.OS(dest)
	if err != nil {
		return nil, err
	}
	return salvage(from, to, options)
}

func salvage(dir, dest logfs.Dir, options Options) (*Report, error) {
	if hasWriter(dir) {
		return nil, fmt.Errorf("%s: %w", dir.Path(""), ErrLocked)
	}
	a, err := newAudit(dir)
	if err != nil {
		return nil, err
	}
	if _, _, err := readState(dest); err == nil || asDamage(err) != nil {
		return nil, fmt.Errorf("%s already holds a journal; salvage into a new folder: %w", dest.Path(""), fs.ErrExist)
	}
	options.Sync = cmp.Or(options.Sync, SyncNever)
	j, err := open(dest, options, a.view.first)
	if err != nil {
		return nil, err
	}
	a.keep = func(batch []Entry) error {
		_, err := j.AppendBatch(batch)
		return err
	}
	if err := errors.Join(a.run(), j.Close()); err != nil {
		return nil, fmt.Errorf("%s is incomplete: %w", dest.Path(""), err)
	}
	return a.report, nil
}
