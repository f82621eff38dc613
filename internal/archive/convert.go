package archive

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/store"
	"github.com/pgcinch/pgcinch/internal/sys/spill"
)

// Convert rewrites every file that is not in the configured codec, or not
// encrypted as configured. Each is in the archive, whole, at every moment.
// Encryption is taken off only if decrypt is set.
//
// A file that cannot be converted stays as it is, and is named in the Outcome.
func (a *Archive) Convert(decrypt bool) (outcome *Outcome, err error) {
	if decrypt && a.config.Keys.Encrypts() {
		return nil, errors.New("--decrypt and --recipient ask for opposite things; give one of them")
	}
	var total int64
	anySealed := false
	c, err := a.takeCensus(func(e entry, _ store.Info) {
		anySealed = anySealed || e.sealed
		if a.mayNeedConverting(e) {
			total++
		}
	})
	if err != nil {
		return nil, err
	}
	if (anySealed || c.sealed) && !decrypt && !a.config.Keys.Encrypts() {
		return nil, errors.New("the archive is encrypted; give --recipient to keep it so, or --decrypt")
	}
	if anySealed && decrypt && !a.config.Keys.Decrypts() {
		return nil, fmt.Errorf("the archive cannot be converted: %w", seal.ErrNoIdentity)
	}
	// Two runs in opposite directions could each remove the copy that the other relies on.
	target := a.entryFor(walfile.Name{})
	unlock, err := a.store.Lock("convert to NAME" + target.object)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, unlock()) }()

	if c.markers, err = a.adopt(c.markers, decrypt); err != nil {
		return nil, err
	}
	outcome = &Outcome{}
	for _, object := range c.strangers {
		_ = outcome.note(a, object, a.unreadableForm(object))
	}
	a = a.sharingCores(a.config.Parallel)
	err = a.inParallel(total, a.mayNeedConverting, func(e entry) error {
		if e.object == a.entryFor(e.name).object {
			return a.notePlain(outcome, e)
		}
		return outcome.note(a, e.object, a.convertEntry(e, c.markers))
	})
	outcome.sort()
	return outcome, err
}

// adopt gives the archive the markers that files of the configured form need.
func (a *Archive) adopt(m markers, decrypt bool) (markers, error) {
	if decrypt && m.sealed {
		if err := a.store.Remove(sealedMarker); err != nil {
			return m, err
		}
	}
	if !m.bound {
		var err error
		if m.owner, m.bound, err = a.ownerOfContent(); err != nil || !m.bound {
			return m, cmp.Or(err, errors.New("the archive holds no segment that can be read; `pgcinch wal verify` says why"))
		}
	}
	return m, a.Bind(m.owner)
}

// mayNeedConverting passes over a name that differs only in letter case: on some
// file systems it is the same file.
func (a *Archive) mayNeedConverting(e entry) bool {
	target := a.entryFor(e.name).object
	return !strings.EqualFold(e.object, target) || e.object == e.name.Text
}

// notePlain reports a file that has the plain name and yet is compressed. It
// cannot be converted in one step, because nothing is ever replaced.
func (a *Archive) notePlain(outcome *Outcome, e entry) error {
	stored, err := a.store.Get(e.object)
	if err == nil {
		defer stored.Close()
		found, _ := sniff(stored)
		if found == None { // and so not converted
			return nil
		}
		err = fmt.Errorf("holds %s under a plain name; convert to another codec first, and then to none", found)
	}
	return outcome.note(a, e.object, err)
}

func (a *Archive) convertEntry(old entry, m markers) error {
	var content spill.Buffer
	defer content.Close()
	src, err := a.load(&content, old, m)
	if err != nil {
		return err
	}
	target := a.entryFor(old.name)
	upload, err := a.prepare(target, src)
	if err != nil {
		return err
	}
	defer upload.Discard()
	upload.KeepTimeOf(old.object)
	// What a folder holds is the very file that prepare has checked.
	if err = upload.Commit(); errors.Is(err, store.ErrExists) || err == nil && a.store.Remote() {
		err = a.confirm(src, target)
	}
	if err != nil {
		return err
	}
	return a.store.Remove(old.object)
}
