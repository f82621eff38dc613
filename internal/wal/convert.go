package wal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/sys/spill"
	"github.com/pgcinch/pgcinch/internal/wal/index"
)

var (
	// ErrDecryptAndEncrypt means that Convert was given a public key, and told to decrypt.
	ErrDecryptAndEncrypt = errors.New("the files cannot be both decrypted and encrypted")
	// ErrStaysEncrypted means that Convert was not told what is to become of the encryption.
	ErrStaysEncrypted = errors.New("the archive is encrypted")
)

// Convert rewrites every file that is not in the configured codec, or not
// encrypted as configured. Each is in the archive, whole, at every moment.
// Packs are unpacked. Encryption is taken off only if decrypt is set.
//
// A file that cannot be converted stays as it is, and is named in the Outcome.
func (a *Archive) Convert(ctx context.Context, decrypt bool) (outcome *Outcome, err error) {
	if decrypt && a.core.Keys.Encrypts() {
		return nil, ErrDecryptAndEncrypt
	}
	anySealed := false
	c, err := a.takeCensus(ctx, func(e storedEntry) { anySealed = anySealed || e.Sealed })
	switch {
	case err != nil:
		return nil, err
	case (anySealed || c.Sealed) && !decrypt && !a.core.Keys.Encrypts():
		return nil, ErrStaysEncrypted
	case anySealed && decrypt && !a.core.Keys.Decrypts():
		return nil, fmt.Errorf("the archive cannot be converted: %w", seal.ErrNoIdentity)
	}
	outcome = a.newOutcome(c)
	for _, folder := range a.index.WALBelow(ctx, c.otherFolders) {
		outcome.problem(folder, "holds WAL that no recovery finds there; move what it holds to the top of the archive")
	}
	// Two runs in opposite directions could each remove the copy that the other relies on.
	err = a.withUpkeepLease(ctx, "convert to NAME"+a.form().Suffix(), func(ctx context.Context) error {
		m, err := a.adopt(ctx, c.Markers, decrypt)
		if err != nil {
			return err
		}
		v := converter{a.sharingCores(a.core.Parallel), m, outcome, map[string]int{}}
		return v.inParallel(ctx, c.files-c.forms[a.form()], v.mayNeedConverting, func(e index.Entry) error { return v.convert(ctx, e) })
	})
	outcome.sort()
	return outcome, err
}

// adopt gives the archive the markers that files of the configured form need.
func (a *Archive) adopt(ctx context.Context, m archive.Markers, decrypt bool) (archive.Markers, error) {
	if !m.Bound {
		return m, errors.New("the archive holds no segment that can be read; verify it to learn why")
	}
	if decrypt && m.Sealed {
		if err := a.core.Unseal(ctx); err != nil {
			return m, err
		}
	}
	return a.Bind(ctx, m.Owner)
}

type converter struct {
	*Archive
	markers archive.Markers
	outcome *Outcome
	// unpacked counts the segments of each pack that are now stored on their own. They come one by one.
	unpacked map[string]int
}

func (v converter) target(e index.Entry) index.Entry { return e.As(v.form(), v.markers.Layout) }

// mayNeedConverting passes over a name that differs only in letter case: on some
// file systems it is the same file. A plain name may hide any codec.
func (v converter) mayNeedConverting(e index.Entry) bool {
	return !strings.EqualFold(e.Object, v.target(e).Object) || e.Object == e.Name.Text
}

func (v converter) convert(ctx context.Context, e index.Entry) error {
	if e.Packed {
		return v.outcome.note(v.Archive, e.Object, v.unpack(ctx, e))
	}
	if e != v.target(e) {
		return v.outcome.note(v.Archive, e.Object, v.rewrite(ctx, e))
	}
	if err := v.checkPlain(ctx, e); err != nil {
		return v.outcome.note(v.Archive, e.Object, err)
	}
	return nil
}

// checkPlain fails for a file that has the plain name and yet is compressed. It
// cannot be converted in one step, because nothing is ever replaced.
func (v converter) checkPlain(ctx context.Context, e index.Entry) error {
	stored, err := v.open(ctx, e)
	if err != nil {
		return err
	}
	defer stored.Close()
	if found, _ := archive.Sniff(stored); found != archive.None {
		return fmt.Errorf("holds %s under a plain name; convert to another codec first, and then to none", found)
	}
	return nil
}

func (v converter) rewrite(ctx context.Context, old index.Entry) error {
	if err := v.storeAnew(ctx, old); err != nil {
		return err
	}
	return v.core.Store.Remove(ctx, old.Object)
}

// unpack removes the pack once all its segments are stored on their own.
func (v converter) unpack(ctx context.Context, e index.Entry) error {
	err := v.storeAnew(ctx, e)
	if isDamage(err) { // a push may have mended that
		if _, lacking := v.restoreEntry(ctx, io.Discard, v.target(e), v.markers); lacking == nil {
			err = v.core.Store.Sync(ctx, v.target(e).Object)
		}
	}
	if err != nil {
		return err
	}
	if v.unpacked[e.Object]++; v.unpacked[e.Object] < e.Pack().Segments() {
		return nil
	}
	return v.core.Store.Remove(ctx, e.Object)
}

func (v converter) storeAnew(ctx context.Context, old index.Entry) error {
	var content spill.Buffer
	defer content.Close()
	src, err := v.load(ctx, &content, old, v.markers)
	if err != nil {
		return err
	}
	stored, _ := v.storedAt(ctx, old) // no time is no harm
	return v.commitAs(ctx, v.target(old), v.markers.Layout, src, stored)
}
