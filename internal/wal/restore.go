package wal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/archive/stream"
	"github.com/pgcinch/pgcinch/internal/compress/pack"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/sys/spill"
	"github.com/pgcinch/pgcinch/internal/wal/index"
	"github.com/pgcinch/pgcinch/internal/wal/packfile"
	"github.com/pgcinch/pgcinch/walcodec"
)

// open returns a file in the form that openedForm tells, or errMoved for an entry that has gone.
// Packed segments are best opened in order.
func (a *Archive) open(ctx context.Context, e index.Entry) (stored io.ReadCloser, err error) {
	if e.Packed {
		stored, err = a.packs.Open(ctx, a.core, e)
	} else {
		stored, err = a.core.Store.Get(ctx, e.Object)
	}
	return stored, orMoved(e, err)
}

// openedForm is the stored one, but a packed segment comes decoded.
func openedForm(e index.Entry) archive.Form {
	if e.Packed {
		return archive.Form{Codec: archive.None}
	}
	return e.Form
}

// storedAt returns when a file was first stored, which packing does not change, or errMoved.
func (a *Archive) storedAt(ctx context.Context, e index.Entry) (time.Time, error) {
	info, err := a.core.Store.Stat(ctx, e.Object)
	if err == nil && e.Packed {
		return e.Pack().Stored(e.Name), nil
	}
	return info.Stored, orMoved(e, err)
}

// compare is archive.Compare for an entry. Of a pack it reads only the digest, unless that is damaged.
func (a *Archive) compare(ctx context.Context, e index.Entry, src *source) error {
	if !e.Packed {
		return orMoved(e, a.core.Compare(ctx, e.Object, e.Form, src.Content))
	}
	trailer, err := packfile.ReadTrailer(ctx, a.core, e.Pack())
	if errors.Is(err, archive.ErrUnusable) {
		return a.compareDecoded(ctx, e, src)
	} else if err != nil {
		return orMoved(e, err)
	}
	digest, err := packfile.DigestOf(src.Open())
	if err == nil && digest != trailer.Digests[e.Pack().Number(e.Name)] {
		return stream.ErrDiffers
	}
	return err
}

func (a *Archive) compareDecoded(ctx context.Context, e index.Entry, src *source) error {
	comparer := stream.NewComparer(src.Open())
	if _, err := a.restoreEntry(ctx, comparer, e, archive.Markers{}); err != nil {
		return err
	}
	return comparer.Result()
}

// checkPackSums reads all of a pack, and needs no key.
func (a *Archive) checkPackSums(ctx context.Context, p index.Pack) (trailer packfile.Trailer, _ error) {
	err := a.readPack(ctx, p, func(stored packfile.Stored) (err error) {
		trailer, err = stored.CheckSums()
		return err
	})
	return trailer, err
}

func (a *Archive) readPack(ctx context.Context, p index.Pack, use func(packfile.Stored) error) error {
	info, err := a.core.Store.Stat(ctx, p.Object())
	if err != nil {
		return err
	}
	content, err := a.core.Store.Get(ctx, p.Object())
	if err != nil {
		return err
	}
	defer content.Close()
	return use(packfile.Stored{Archive: a.core, Pack: p, Size: info.Size, Content: content})
}

// restoreEntry is restore for an entry that is still to be read from the store.
func (a *Archive) restoreEntry(ctx context.Context, dst io.Writer, e index.Entry, m archive.Markers) (xlog.PageHeader, error) {
	stored, err := a.open(ctx, e)
	if err != nil {
		return xlog.PageHeader{}, err
	}
	defer stored.Close()
	return a.restore(dst, e, stored, m)
}

// restore decodes the stored form of a file to dst and checks it. For a segment it returns the
// first page's header, and fails if that is not of the cluster that m is bound to, if any.
func (a *Archive) restore(dst io.Writer, e index.Entry, stored io.Reader, m archive.Markers) (head xlog.PageHeader, err error) {
	seen := &headRecorder{dst: dst}
	switch err = a.core.Decode(seen, e.Object, openedForm(e), stored); {
	case errors.Is(err, errTooLong):
	case err != nil:
		return head, err
	case e.Name.HoldsWAL():
		if head, err = checkSegment(e.Name, seen.head, seen.size); err == nil && m.Bound && head.SystemID != m.Owner {
			err = fmt.Errorf("it comes from the cluster with system identifier %d, but the archive belongs to %d", head.SystemID, m.Owner)
		}
	case e.Codec != archive.Cinch:
		err = checkText(seen.head)
	}
	if err != nil {
		return head, a.core.Unusable(e.Object, err)
	}
	return head, nil
}

// load restores an entry into buffer.
func (a *Archive) load(ctx context.Context, buffer *spill.Buffer, e index.Entry, m archive.Markers) (*source, error) {
	if _, err := a.restoreEntry(ctx, buffer, e, m); err != nil {
		return nil, err
	}
	return newSource(e.Name, buffer.Content())
}

// maxTextSize is room for the history of ten thousand promotions.
const maxTextSize = 1 << 20

// readText returns a history or .backup file.
func (a *Archive) readText(ctx context.Context, e index.Entry) (string, error) {
	var content spill.Buffer
	defer content.Close()
	if _, err := a.restoreEntry(ctx, &content, e, archive.Markers{}); err != nil {
		return "", err
	}
	if content.Content().Size() > maxTextSize {
		return "", a.core.Unusable(e.Object, errors.New("it is over 1 MiB, which no history or .backup file is"))
	}
	text, err := io.ReadAll(content.Content())
	return string(text), err
}

func (a *Archive) readHistory(ctx context.Context, e index.Entry) (walfile.Ancestry, error) {
	text, err := a.readText(ctx, e)
	if err != nil {
		return nil, err
	}
	ancestry, err := walfile.ParseHistory(e.Name.Timeline, text)
	if err != nil {
		return nil, a.core.Unusable(e.Object, err)
	}
	return ancestry, nil
}

var errEnough = errors.New("the rest is not wanted")

// firstBytes is a writer that ends the decoding once it has a page header.
type firstBytes []byte

func (b *firstBytes) Write(p []byte) (int, error) {
	if *b = append(*b, p[:min(len(p), xlog.LongHeaderSize)]...); len(*b) >= xlog.LongHeaderSize {
		return 0, errEnough
	}
	return len(p), nil
}

// readHeader decodes as little of a segment as it can, and on one thread, which sets the memory that a listing needs.
func (a *Archive) readHeader(ctx context.Context, e index.Entry) (xlog.PageHeader, error) {
	stored, err := a.open(ctx, e)
	if err != nil {
		return xlog.PageHeader{}, err
	}
	defer stored.Close()
	frugal, start := *a.core, firstBytes{}
	frugal.Threads = 1
	if err := frugal.SharingCores(1).Decode(&start, e.Object, openedForm(e), stored); err != nil && !errors.Is(err, errEnough) {
		return xlog.PageHeader{}, err
	}
	stated, _ := xlog.ParsePageHeader(start)
	head, err := checkSegment(e.Name, start, int64(stated.SegmentSize))
	if err != nil {
		return xlog.PageHeader{}, a.core.Unusable(e.Object, err)
	}
	return head, nil
}

func isTooNew(err error) bool {
	return errors.Is(err, walcodec.ErrUnsupported) || errors.Is(err, pack.ErrUnsupported)
}

// isDamage reports whether neither a key nor a newer release would restore a file.
func isDamage(err error) bool {
	return errors.Is(err, archive.ErrUnusable) && !seal.IsKeyError(err) && !isTooNew(err)
}

// remedy is the advice for a damaged entry. A pack must stay, for the sake of its other segments.
func remedy(e index.Entry) string {
	if e.Packed {
		return "push " + e.Name.Text + " from another copy"
	}
	return "put a good copy in its place"
}

// withAdvice adds the next step to an error about an unusable stored file.
func withAdvice(err error, ifDamaged string) error {
	switch {
	case isTooNew(err):
		return fmt.Errorf("%w; use a newer pgcinch", err)
	case isDamage(err):
		return fmt.Errorf("%w; %s", err, ifDamaged)
	}
	return err
}

func (a *Archive) unreadableForm(object string) error {
	return fmt.Errorf("%s is there in a form that pgcinch does not read; unpack it, and push it", a.core.Store.Path(object))
}
