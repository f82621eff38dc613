package archive

import (
	"io"

	"github.com/pgcinch/pgcinch/internal/archive/stream"
	"github.com/pgcinch/pgcinch/internal/store"
	"github.com/pgcinch/pgcinch/internal/sys/workers"
)

// prepare encodes src and checks the result, which is then ready to commit. A
// fault in our own codec costs some bytes, and must not stall the archive.
func (a *Archive) prepare(e entry, src *source) (store.Upload, error) {
	upload, codecErr := a.prepareWith(a.encode, e, src)
	if codecErr == nil || e.codec != Cinch {
		return upload, codecErr
	}
	// If plain zstd fails as well, the disk or the input is at fault, and err says how.
	upload, err := a.prepareWith(Zstd.encode, e, src)
	if err == nil {
		a.config.Log.Warn("storing plain zstd, because the first attempt failed; no data is lost, but please report this",
			"file", e.name.Text, "cause", codecErr)
	}
	return upload, err
}

func (a *Archive) prepareWith(encode encoder, e entry, src *source) (store.Upload, error) {
	upload, err := a.store.Create(e.object)
	if err != nil {
		return nil, err
	}
	err = workers.Catch(func() error {
		if err := a.write(upload, encode, e, src); err != nil {
			return err
		}
		return a.compare(e, upload.ReadBack, src, src.decrypt)
	})
	if err != nil {
		upload.Discard()
		return nil, err
	}
	return upload, nil
}

func (a *Archive) write(dst io.Writer, encode encoder, e entry, src *source) error {
	encodeTo := func(dst io.Writer) error {
		return a.withCoder(func(coder *stream.Coder) error { return encode(coder, dst, src.reader()) })
	}
	if !e.sealed {
		return encodeTo(dst)
	}
	key, err := src.key()
	if err != nil {
		return err
	}
	sealed, err := a.config.Keys.Encrypt(dst, key)
	if err != nil {
		return err
	}
	if err := encodeTo(sealed); err != nil {
		return err
	}
	return sealed.Close()
}
