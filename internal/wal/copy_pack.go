package wal

import (
	"context"
	"errors"
	"io"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/sys/spill"
	"github.com/pgcinch/pgcinch/internal/wal/index"
	"github.com/pgcinch/pgcinch/internal/wal/packfile"
)

// packCopier copies a whole pack when the turn of a segment in it comes. One goroutine uses it.
type packCopier struct {
	*Copier
	done *Copied
	// tried has the result for each pack.
	tried map[string]error
}

// prepare leaves nothing to commit, unless the segment has to go on its own: because its pack
// is damaged or has been unpacked, or because the destination's layout has no packs.
func (c packCopier) prepare(ctx context.Context, p *preparedCopy) error {
	found, err := c.from.index.Lookup(ctx, p.name)
	if err != nil || len(found.Entries) == 0 {
		return err
	}
	e := found.Entries[0]
	if !e.Packed || c.target.Layout < archive.NestedLayout {
		return c.prepareEntry(ctx, e, p)
	}
	err, again := c.tried[e.Object]
	if !again {
		if err = orMoved(e, c.copyPack(ctx, e.Pack())); errors.Is(err, errMoved) {
			return err
		}
		c.tried[e.Object] = err
	}
	switch {
	case isDamage(err) && (!e.Sealed || c.to.core.Keys.Encrypts() && c.from.core.Keys.Decrypts()):
		return c.prepareEntry(ctx, e, p)
	case again: // which has been reported
		return nil
	}
	return err
}

func (c packCopier) copyPack(ctx context.Context, original index.Pack) error {
	target := original
	target.Sealed = original.Sealed || c.anew
	upload, err := c.to.core.Store.Create(ctx, target.Object())
	if err != nil {
		return err
	}
	defer upload.Discard()
	write := c.writeAsStored
	if c.anew {
		write = c.writeAnew
	}
	c.from.packs.Close() // one decoder's memory at a time
	var trailer packfile.Trailer
	err = c.from.readPack(ctx, original, func(stored packfile.Stored) (err error) {
		trailer, err = write(upload, stored, target)
		return err
	})
	unchecked := !c.anew && seal.IsKeyError(err)
	if err != nil && !unchecked {
		return err
	}
	if err := c.to.commitPack(ctx, upload, target, trailer); err != nil {
		return err
	}
	if c.done.Files += int64(target.Segments()); unchecked {
		c.done.Unchecked += int64(target.Segments())
	}
	return nil
}

// writeAsStored returns an error of the keys only if the checksums hold.
func (c packCopier) writeAsStored(upload storage.Upload, stored packfile.Stored, _ index.Pack) (packfile.Trailer, error) {
	if _, err := io.Copy(upload, stored.Content); err != nil {
		return packfile.Trailer{}, err
	}
	return checkUpload(upload, stored, c.from.core.Keys.Decrypt)
}

func (c packCopier) writeAnew(upload storage.Upload, stored packfile.Stored, target index.Pack) (t packfile.Trailer, err error) {
	var coded spill.Buffer
	defer coded.Close()
	if t, err = stored.Check(c.from.core.Keys.Decrypt, &coded); err != nil {
		return t, err
	}
	key, err := seal.KeyOf(coded.Content())
	if err != nil {
		return t, err
	}
	size, err := packfile.Write(upload, c.to.core.Keys, coded.Content(), t.Digests)
	if err != nil {
		return t, err
	}
	return checkUpload(upload, packfile.Stored{Archive: c.to.core, Pack: target, Size: size}, key.Decrypt)
}
