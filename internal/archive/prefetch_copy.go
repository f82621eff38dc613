package archive

import (
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"runtime/debug"
	"syscall"

	"github.com/cespare/xxhash/v2"

	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/sys/workers"
)

// label is what the name of a segment's copy says of it. The copy is decoded and
// checked. That of an encrypted segment is as it is stored, and is checked when it is used.
type label struct {
	owner  uint64 // of the archive, or 0
	stored uint64 // the digest of the stored file
	crc    uint32 // of the copy, which a power cut may leave incomplete
}

const labelFormat = "%d-%x-%x"

func copyPrefix(e entry) string { return "copy-" + e.object + "-" }

// findCopy returns the label of an entry's copy as text, or nothing.
func findCopy(c cache, e entry) string {
	copies := c.share(copyPrefix(e))
	for _, name := range copies.names() {
		if copies.has(name) {
			return name
		}
	}
	return ""
}

// writeCopy makes a copy of the stored form of an entry, and returns its label as text.
func (a *Archive) writeCopy(dst io.Writer, e entry, stored io.Reader, m markers) (_ string, err error) {
	digest, crc := xxhash.New(), crc32.NewIEEE()
	dst, stored = io.MultiWriter(dst, crc), io.TeeReader(stored, digest)
	if e.sealed {
		_, err = io.Copy(dst, stored)
	} else {
		_, err = a.restoreOwn(dst, e, stored, m)
	}
	return fmt.Sprintf(labelFormat, m.owner, digest.Sum64(), crc.Sum32()), err
}

// takeCopy reports whether the copy that findCopy named is sound, and has become dest. It is used up either way.
func (a *Archive) takeCopy(c cache, e entry, name, dest string) bool {
	copies := c.share(copyPrefix(e))
	defer copies.remove(name)
	var l label
	if _, err := fmt.Sscanf(name, labelFormat, &l.owner, &l.stored, &l.crc); err != nil || !a.store.Remote() && !a.stillStores(e, l) {
		return false
	}
	file, err := os.Open(copies.path(name))
	if err != nil {
		return false
	}
	defer file.Close()
	if e.sealed {
		_, err := a.deliver(e, file, markers{bound: l.owner != 0, owner: l.owner}, dest)
		return err == nil
	}
	return withMapped(file, func(content []byte) error {
		if crc32.ChecksumIEEE(content) != l.crc {
			return errUnusable
		}
		if a.config.Disk.Rename(file.Name(), dest) == nil {
			return nil
		}
		// The cache may be on another file system.
		return a.writeDest(dest, func(draft *durable.Draft) error {
			_, err := draft.Write(content)
			return err
		})
	}) == nil
}

// withMapped lends a file's content, for a third of the time that reading it takes.
// A page that cannot be read is an error like any other.
func withMapped(file *os.File, use func([]byte) error) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	content, err := syscall.Mmap(int(file.Fd()), 0, int(info.Size()), syscall.PROT_READ, syscall.MAP_SHARED)
	if err != nil {
		return err
	}
	defer syscall.Munmap(content) //nolint:errcheck // it is a mapping
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	return workers.Catch(func() error { return use(content) })
}

// stillStores reports whether a fetch from the archive would give what a copy holds.
// A folder can be asked that for next to nothing.
func (a *Archive) stillStores(e entry, l label) bool {
	if m, err := a.readMarkers(); err != nil || m.owner != l.owner || a.checkMarked(e, m) != nil {
		return false
	}
	stored, err := a.store.Get(e.object)
	if err != nil {
		return false
	}
	defer stored.Close()
	digest := xxhash.New()
	_, err = io.Copy(digest, stored)
	return err == nil && digest.Sum64() == l.stored
}
