package wal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/stream"
	"github.com/pgcinch/pgcinch/internal/compress/pack"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/sys/spill"
	"github.com/pgcinch/pgcinch/internal/sys/workers"
	"github.com/pgcinch/pgcinch/internal/wal/index"
	"github.com/pgcinch/pgcinch/internal/wal/packfile"
)

var (
	// ErrPackKeys means that Pack could not read an encrypted archive's segments, or the packs that it would write.
	ErrPackKeys = errors.New("packing an encrypted archive takes a private key, and public keys that include its own")
	// ErrNotEncrypted means that Pack was given public keys for an archive whose readers have no private key.
	ErrNotEncrypted = errors.New("the archive is not encrypted")
	// ErrPlainReaders means that the archive is kept in a codec whose point is that other programs read it.
	ErrPlainReaders = errors.New("a restore_command without pgcinch would take a pack for the end of WAL, and lose the later commits")
)

// PackOptions say what to pack.
type PackOptions struct {
	// Before takes the segments that were stored earlier.
	Before time.Time
	// AnyCodec vouches that only pgcinch reads the archive, although its codec is a standard one.
	AnyCodec bool
	DryRun   bool
}

// Packed is what Pack did, or would.
type Packed struct {
	DryRun bool `json:"dry_run"`
	// Packs were stored. A dry run gives the rows of segments, each of which may take several packs.
	Packs []PackedRow `json:"packs"`
	// NoGain are the rows that stay as they are, because their pack was no smaller.
	NoGain []PackedRow `json:"no_gain"`
	// Leftovers are single segments that went because an earlier pack holds them.
	Leftovers int64 `json:"leftovers"`
	// Problems are the segments that could not be read, and stay.
	Problems []Problem `json:"problems"`
}

// PackedRow is a row of segments, and the room that they take singly and as a pack.
type PackedRow struct {
	Range
	SingleBytes int64 `json:"single_bytes"`
	PackBytes   int64 `json:"pack_bytes,omitzero"`
}

func describeRow(row []storedEntry, packBytes int64) PackedRow {
	r := PackedRow{Range: Range{row[0].Name.Text, row[len(row)-1].Name.Text, int64(len(row))}, PackBytes: packBytes}
	for _, e := range row {
		r.SingleBytes += e.size
	}
	return r
}

// packLease keeps two runs from doing the same work. Safety rests on the upkeep lease, of which this is then the purpose.
const packLease = "pack"

// Pack rewrites old segments as packs. Each segment is in the
// archive at every moment, and a run that was killed can be repeated. The result counts even after an error.
func (a *Archive) Pack(ctx context.Context, options PackOptions) (*Packed, error) {
	p := &packer{Archive: a, outcome: a.newOutcome(&census{}), done: &Packed{DryRun: options.DryRun, Packs: []PackedRow{}, NoGain: []PackedRow{}}}
	var err error
	run := func(ctx context.Context) error { return p.run(ctx, options) }
	switch p.markers, err = a.requireArchive(ctx); {
	case err != nil:
	case p.markers.Layout < archive.NestedLayout:
		err = fmt.Errorf("the layout of %s has no packs; run `pgcinch upgrade` on it once every host has this release", a.core.Store.Path(""))
	case options.DryRun:
		err = run(ctx)
	default:
		err = a.core.WithLease(ctx, storage.Lease{Name: packLease, Purpose: "pack"}, run)
	}
	p.outcome.sort()
	p.done.Problems = p.outcome.Problems
	return p.done, err
}

// packer is one run of Pack.
type packer struct {
	*Archive
	markers     archive.Markers
	plan        packPlan
	outcome     *Outcome
	done        *Packed
	read, total int64 // segments
}

func (p *packer) run(ctx context.Context, options PackOptions) (err error) {
	if p.plan, err = p.planPacking(ctx, options.Before); err != nil {
		return err
	}
	if e := p.plan.latest; e.Object != "" && e.Codec != archive.Cinch && !options.AnyCodec {
		return fmt.Errorf("the last segment that was stored, %s, has the codec %s: %w", e.Object, e.Codec, ErrPlainReaders)
	}
	if p.done.DryRun {
		for _, row := range p.plan.rows {
			p.done.Packs = append(p.done.Packs, describeRow(row, 0))
		}
		for _, l := range p.plan.leftovers {
			p.done.Leftovers += int64(len(l.singles))
		}
		return nil
	}
	switch keys, sealed := p.core.Keys, p.markers.Sealed || p.plan.anySealed; {
	case sealed && !keys.OpensOwnFiles():
		return ErrPackKeys
	case !sealed && keys.Encrypts():
		return ErrNotEncrypted
	}
	if err := p.checkKeysInUse(ctx); err != nil {
		return err
	}
	if err := storage.CheckNeverReplaces(ctx, p.core.Store); err != nil {
		return err
	}
	for _, l := range p.plan.leftovers {
		if err := p.removeLeftovers(ctx, l); err != nil {
			return err
		}
	}
	p.packs.Close()
	for _, row := range p.plan.rows {
		p.total += int64(len(row))
	}
	p.config.Progress(0, p.total)
	for _, row := range p.plan.rows {
		for len(row) >= fewestPacked {
			used, err := p.packFirst(ctx, row)
			if err != nil {
				return err
			}
			row = row[used:]
		}
	}
	return p.core.Store.Remove(ctx, p.plan.staleNotes...)
}

// checkKeysInUse fails if packs would shut out a key to which segments are being encrypted.
func (p *packer) checkKeysInUse(ctx context.Context) error {
	e := p.plan.latest
	if !e.Sealed {
		return nil
	}
	stored, err := p.open(ctx, e.Entry)
	if err != nil {
		return err
	}
	defer stored.Close()
	if err := p.core.Keys.CheckCovers(stored); err != nil {
		return fmt.Errorf("nothing is packed, because of the last segment that was stored, %s: %w", e.Object, err)
	}
	return nil
}

// seen is an object as it was when it was read.
type seen struct {
	object string
	storage.Info
}

// loaded is a single segment. Whoever takes it closes content.
type loaded struct {
	seen
	content *spill.Buffer
	src     *source
	digest  packfile.Digest
	err     error
}

func (p *packer) loadSingle(ctx context.Context, e index.Entry) (l loaded) {
	l.object, l.content = e.Object, &spill.Buffer{}
	l.err = workers.Catch(func() (err error) {
		if l.Info, err = p.core.Store.Stat(ctx, e.Object); err != nil {
			return orMoved(e, err)
		}
		if l.src, err = p.load(ctx, l.content, e, p.markers); err != nil {
			return err
		}
		if l.src.Size() != p.plan.segmentSize {
			return p.core.Unusable(e.Object, fmt.Errorf("it has %d bytes, but the archive's newest segment has %d", l.src.Size(), p.plan.segmentSize))
		}
		l.digest, err = packfile.DigestOf(l.src.Open())
		return err
	})
	return l
}

// passOver records why a file stays as it is, or returns an error that is not about that one file.
func (p *packer) passOver(object string, err error) error {
	if isAboutOneFile(err) || errors.Is(err, stream.ErrDiffers) {
		return p.outcome.note(p.Archive, object, err)
	}
	return err
}

// packFirst makes one pack from the start of a row, and returns how many segments it has dealt with.
func (p *packer) packFirst(ctx context.Context, row []storedEntry) (used int, _ error) {
	var coded spill.Buffer
	defer coded.Close()
	singles, digests, used, err := p.code(ctx, &coded, row)
	if row = row[:len(singles)]; err != nil || len(row) < fewestPacked {
		return used, err
	}
	target := index.Pack{First: row[0].Name, Last: row[len(row)-1].Name, SegmentSize: p.plan.segmentSize, Sealed: p.core.Keys.Encrypts()}
	for _, e := range row {
		target.Oldest, target.Newest = earlier(target.Oldest, e.stored), later(target.Newest, e.stored)
	}
	upload, err := p.core.Store.Create(ctx, target.Object())
	if err != nil {
		return used, err
	}
	defer upload.Discard()
	size, err := packfile.Write(upload, p.core.Keys, coded.Content(), digests)
	if coded.Close(); err != nil {
		return used, err
	}
	report := describeRow(row, size)
	if size >= report.SingleBytes {
		p.done.NoGain = append(p.done.NoGain, report)
		return used, p.core.WriteMarker(ctx, noGainFolder+report.First+"-"+report.Last, "")
	}
	trailer, err := checkUpload(upload, packfile.Stored{Archive: p.core, Pack: target, Size: size}, p.core.Keys.Decrypt)
	if err == nil && !slices.Equal(trailer.Digests, digests) {
		err = errors.New("it has other digests than were written")
	}
	if err != nil {
		return used, fmt.Errorf("a new pack has failed its check, and its segments stay as they are: %w", err)
	}
	replaced, err := p.replace(ctx, singles, nil, func(ctx context.Context) error { return p.commitPack(ctx, upload, target, trailer) })
	if replaced {
		p.done.Packs = append(p.done.Packs, report)
	}
	return used, err
}

// code writes segments to a pack's stream until that is full, or one cannot be read. That one counts as used.
func (p *packer) code(ctx context.Context, dst io.Writer, row []storedEntry) (singles []seen, digests []packfile.Digest, used int, _ error) {
	w := pack.NewWriter(dst)
	defer w.Discard()
	next := make(chan loaded, 1) // one segment is decoded while another is coded
	begin := func(e index.Entry) { go func() { next <- p.loadSingle(ctx, e) }() }
	begin(row[0].Entry)
	for more := true; more; {
		l := <-next
		used, p.read = used+1, p.read+1
		if l.err != nil {
			l.content.Close()
			return singles, digests, used, cmp.Or(p.passOver(l.object, l.err), w.Close())
		}
		if more = used < len(row); more {
			begin(row[used].Entry)
		}
		err := w.Add(l.src.name.Text, l.src.Open())
		l.content.Close()
		singles, digests = append(singles, l.seen), append(digests, l.digest)
		p.config.Progress(p.read, p.total)
		if more && (err != nil || w.Full()) {
			(<-next).content.Close()
			more = false
		}
		if err != nil {
			return nil, nil, used, err
		}
	}
	return singles, digests, used, w.Close()
}

// checkUpload decodes what a commit would store.
func checkUpload(upload storage.Upload, stored packfile.Stored, decrypt packfile.Decrypter) (packfile.Trailer, error) {
	written, err := upload.ReadBack()
	if err != nil {
		return packfile.Trailer{}, err
	}
	defer written.Close()
	stored.Content = written
	return stored.Check(decrypt, io.Discard)
}

// commitPack returns nil once the archive durably holds an intact pack with the trailer's segments.
func (a *Archive) commitPack(ctx context.Context, upload storage.Upload, p index.Pack, checked packfile.Trailer) error {
	// What a local folder holds is the very file that was checked.
	if err := upload.Commit(ctx); err == nil && a.core.Store.Capabilities().LocalDir != "" || err != nil && !errors.Is(err, storage.ErrExists) {
		return err
	}
	held, err := a.checkPackSums(ctx, p)
	if err != nil {
		return err
	}
	if !slices.Equal(held.Digests, checked.Digests) {
		return fmt.Errorf("%s %w with other segments; verify the archive", a.core.Store.Path(p.Object()), ErrConflict)
	}
	return a.core.Store.Sync(ctx, p.Object())
}

// removeLeftovers removes the single segments that their pack gives back byte for byte.
func (p *packer) removeLeftovers(ctx context.Context, l leftover) error {
	held := seen{object: l.pack.Object()}
	var err error
	if held.Info, err = p.core.Store.Stat(ctx, held.object); err == nil {
		_, err = p.checkPackSums(ctx, l.pack)
	}
	if err != nil {
		return p.passOver(held.object, orMoved(l.pack.Entry(l.pack.First), err))
	}
	var same []seen
	for _, e := range l.singles {
		single := p.loadSingle(ctx, e.Entry)
		if single.err == nil {
			single.err = p.compareDecoded(ctx, l.pack.Entry(e.Name), single.src)
		}
		if single.content.Close(); single.err == nil {
			same = append(same, single.seen)
		} else if err := p.passOver(e.Object, fmt.Errorf("stays beside its pack: %w", single.err)); err != nil {
			return err
		}
	}
	replaced, err := p.replace(ctx, same, []seen{held}, func(ctx context.Context) error { return p.core.Store.Sync(ctx, held.object) })
	if replaced {
		p.done.Leftovers += int64(len(same))
	}
	return err
}

// replace removes single segments once secure has made their pack durable. It does neither if any of them, or of
// reliedOn, has changed since it was read. Only this step holds the upkeep lease, so expire can run while packs are coded.
func (p *packer) replace(ctx context.Context, singles, reliedOn []seen, secure func(context.Context) error) (replaced bool, err error) {
	objects := make([]string, len(singles))
	for i, s := range singles {
		objects[i] = s.object
	}
	err = p.withUpkeepLease(ctx, packLease, func(ctx context.Context) error {
		if err := p.checkUnchanged(ctx, slices.Concat(singles, reliedOn)); errors.Is(err, errMoved) {
			p.core.Log.Info("leaving segments for the next run, since another command has changed some meanwhile")
			return nil
		} else if err != nil {
			return err
		}
		if err := secure(ctx); err != nil {
			return err
		}
		err := p.core.Store.Remove(ctx, objects...)
		replaced = err == nil
		return err
	})
	return replaced, err
}

// checkUnchanged returns errMoved if any object is not as it was.
func (p *packer) checkUnchanged(ctx context.Context, objects []seen) error {
	var requests errgroup.Group
	requests.SetLimit(p.core.Parallel)
	for _, was := range objects {
		requests.Go(func() error {
			now, err := p.core.Store.Stat(ctx, was.object)
			if errors.Is(err, storage.ErrNotFound) || err == nil && (now.Size != was.Size || !now.Stored.Equal(was.Stored)) {
				return errMoved
			}
			return err
		})
	}
	return requests.Wait()
}
