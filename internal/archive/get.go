package archive

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/archive/stream"
)

// ErrUnusable marks a stored file that is there, but does not give the file of its name.
var ErrUnusable = errors.New("cannot be restored")

// Unusable returns an ErrUnusable that names an object.
func (a *Archive) Unusable(object string, cause error) error {
	return fmt.Errorf("%s %w: %w", a.Store.Path(object), ErrUnusable, cause)
}

// Decode writes the original bytes of a stored object to dst. They count only if it returns nil.
func (a *Archive) Decode(dst io.Writer, object string, form Form, stored io.Reader) error {
	return a.decode(dst, object, form, stored, a.Keys.Decrypt)
}

// decrypter opens a sealed file.
type decrypter func(io.Reader) (io.Reader, error)

func (a *Archive) decode(dst io.Writer, object string, form Form, stored io.Reader, decrypt decrypter) (err error) {
	// Neither a full destination nor a broken network says anything about the file.
	in, out := &stream.WatchedReader{Src: stored}, &stream.WatchedWriter{Dst: dst}
	var encoded io.Reader = in
	if form.Sealed {
		encoded, err = decrypt(in)
	}
	if err == nil {
		err = a.withCoder(func(coder *stream.Coder) error { return form.Codec.decode(coder, out, encoded) })
	}
	switch {
	case out.Err != nil:
		return out.Err
	case in.Err != nil:
		return in.Err
	case err != nil:
		return a.Unusable(object, err)
	}
	return nil
}

// Compare returns nil if a stored object decodes to content, and stream.ErrDiffers if it decodes
// to something else. It needs no private key, unless another program encrypted the object.
func (a *Archive) Compare(ctx context.Context, object string, form Form, content *Content) error {
	open := func() (io.ReadCloser, error) { return a.Store.Get(ctx, object) }
	switch err := a.compare(open, object, form, content, content.decrypt); {
	case errors.Is(err, seal.ErrForeign):
		return a.compare(open, object, form, content, a.Keys.Decrypt)
	case errors.Is(err, seal.ErrOtherContent):
		return fmt.Errorf("%w (or the header of the encrypted copy is damaged)", stream.ErrDiffers)
	default:
		return err
	}
}

func (a *Archive) compare(open func() (io.ReadCloser, error), object string, form Form, content *Content, decrypt decrypter) error {
	stored, err := open()
	if err != nil {
		return err
	}
	defer stored.Close()
	comparer := stream.NewComparer(content.section)
	if err := a.decode(comparer, object, form, stored, decrypt); err != nil {
		return err
	}
	return comparer.Result()
}
