package archive

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/archive/stream"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/sys/workers"
)

// Content is a file's original bytes, which can be read many times.
type Content struct {
	section *io.SectionReader
	key     func() (seal.ContentKey, error)
}

// NewContent returns the content that section holds.
func NewContent(section *io.SectionReader) *Content {
	c := &Content{section: section}
	c.key = sync.OnceValues(func() (seal.ContentKey, error) { return seal.KeyOf(c.Open()) })
	return c
}

// Open starts to read from the beginning.
func (c *Content) Open() *io.SectionReader { return io.NewSectionReader(c.section, 0, c.Size()) }

// Size is in bytes.
func (c *Content) Size() int64 { return c.section.Size() }

// decrypt opens a file that was sealed with the same content. It needs no private key.
func (c *Content) decrypt(sealed io.Reader) (io.Reader, error) {
	key, err := c.key()
	if err != nil {
		return nil, err
	}
	return key.Decrypt(sealed)
}

type encoder func(c Codec, coder *stream.Coder, dst io.Writer, src io.Reader) error

// Prepare encodes content for the readers of a layout, decodes the result and compares it. The upload is then ready to commit.
// A fault in our own codec costs some bytes, and must not stall the archive.
func (a *Archive) Prepare(ctx context.Context, object string, form Form, layout Layout, content *Content) (storage.Upload, error) {
	upload, codecErr := a.prepareAs(ctx, form.Codec, object, form, layout, content)
	if codecErr == nil || form.Codec != Cinch {
		return upload, codecErr
	}
	// If plain zstd fails as well, the disk or the input is at fault, and err says how.
	upload, err := a.prepareAs(ctx, Zstd, object, form, layout, content)
	if err == nil {
		a.Log.Warn("storing plain zstd, because the first attempt failed; no data is lost, but please report this", "file", object, "cause", codecErr)
	}
	return upload, err
}

// PutOnce stores content as an object, or makes sure that the object holds exactly that, or returns
// stream.ErrDiffers. Where the store allows, the object gets the time stored, unless that is zero.
func (a *Archive) PutOnce(ctx context.Context, object string, form Form, layout Layout, content *Content, stored time.Time) error {
	upload, err := a.Prepare(ctx, object, form, layout, content)
	if err != nil {
		return err
	}
	defer upload.Discard()
	upload.SetTime(stored)
	// What a local folder holds is the very file that Prepare has checked.
	if err = upload.Commit(ctx); err == nil && a.Store.Capabilities().LocalDir != "" || err != nil && !errors.Is(err, storage.ErrExists) {
		return err
	}
	if err := a.Compare(ctx, object, form, content); err != nil {
		return err
	}
	return a.Store.Sync(ctx, object)
}

func (a *Archive) prepareAs(ctx context.Context, codec Codec, object string, form Form, layout Layout, content *Content) (storage.Upload, error) {
	upload, err := a.Store.Create(ctx, object)
	if err != nil {
		return nil, err
	}
	err = workers.Catch(func() error {
		if err := a.write(upload, codec, form.Sealed, layout, content); err != nil {
			return err
		}
		return a.compare(upload.ReadBack, object, form, content, content.decrypt)
	})
	if err != nil {
		upload.Discard()
		return nil, err
	}
	return upload, nil
}

func (a *Archive) write(dst io.Writer, codec Codec, sealed bool, layout Layout, content *Content) error {
	encodeTo := func(dst io.Writer) error {
		return a.withCoder(func(coder *stream.Coder) error {
			coder.Allow(layout.FrameKinds())
			return a.encode(codec, coder, dst, content.Open())
		})
	}
	if !sealed {
		return encodeTo(dst)
	}
	key, err := content.key()
	if err != nil {
		return err
	}
	encrypter, err := a.Keys.Encrypt(dst, key)
	if err != nil {
		return err
	}
	if err := encodeTo(encrypter); err != nil {
		return err
	}
	return encrypter.Close()
}
