package archive

import (
	"errors"
	"fmt"
	"io"

	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/archive/stream"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/sys/spill"
	"github.com/pgcinch/pgcinch/walcodec"
)

// errUnusable marks a stored file that is there, but does not give the file of its name.
var errUnusable = errors.New("cannot be restored")

// decrypter opens a sealed file.
type decrypter func(io.Reader) (io.Reader, error)

// restoreEntry is restoreOwn for an entry that is still to be read from the store.
func (a *Archive) restoreEntry(dst io.Writer, e entry, m markers) (xlog.PageHeader, error) {
	stored, err := a.store.Get(e.object)
	if err != nil {
		return xlog.PageHeader{}, err
	}
	defer stored.Close()
	return a.restoreOwn(dst, e, stored, m)
}

// restoreOwn restores a file with the private keys, and fails for a segment of
// another cluster than the one that m is bound to, if any.
func (a *Archive) restoreOwn(dst io.Writer, e entry, stored io.Reader, m markers) (xlog.PageHeader, error) {
	head, err := a.restore(dst, e, stored, a.config.Keys.Decrypt)
	if err == nil && e.name.HoldsWAL() && m.bound && head.SystemID != m.owner {
		err = a.unusable(e, fmt.Errorf("it comes from the cluster with system identifier %d, but the archive belongs to %d", head.SystemID, m.owner))
	}
	return head, err
}

// restore decodes the stored form of a file to dst and checks it. For a segment
// it returns the first page's header.
func (a *Archive) restore(dst io.Writer, e entry, stored io.Reader, decrypt decrypter) (head xlog.PageHeader, err error) {
	// Neither a full destination nor a broken network says anything about the file.
	src, seen := &watchedReader{src: stored}, &witness{dst: dst}
	var encoded io.Reader = src
	if e.sealed {
		encoded, err = decrypt(src)
	}
	if err == nil {
		err = a.withCoder(func(coder *stream.Coder) error { return e.codec.decode(coder, seen, encoded) })
	}
	switch {
	case seen.dstErr != nil:
		return head, seen.dstErr
	case src.err != nil:
		return head, src.err
	case err == nil && e.name.HoldsWAL():
		head, err = checkSegment(e.name, seen.head, seen.size)
	}
	if err != nil {
		return head, a.unusable(e, err)
	}
	return head, nil
}

// load restores an entry into buffer.
func (a *Archive) load(buffer *spill.Buffer, e entry, m markers) (*source, error) {
	if _, err := a.restoreEntry(buffer, e, m); err != nil {
		return nil, err
	}
	return newSource(e.name, buffer.Content())
}

func (a *Archive) unusable(e entry, cause error) error {
	return fmt.Errorf("%s %w: %w", a.store.Path(e.object), errUnusable, cause)
}

// withAdvice adds the next step to an error about an unusable stored file.
func withAdvice(err error, ifDamaged string) error {
	switch {
	case errors.Is(err, walcodec.ErrUnsupported):
		return fmt.Errorf("%w; use a newer pgcinch", err)
	case errors.Is(err, errUnusable) && !seal.IsKeyError(err):
		return fmt.Errorf("%w; %s", err, ifDamaged)
	}
	return err
}

// watchedReader remembers a failure of its source.
type watchedReader struct {
	src io.Reader
	err error
}

func (r *watchedReader) Read(p []byte) (int, error) {
	if r.err != nil {
		return 0, r.err
	}
	n, err := r.src.Read(p)
	if err != io.EOF { // a wrapped EOF is a failure
		r.err = err
	}
	return n, err
}
