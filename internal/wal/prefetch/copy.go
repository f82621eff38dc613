package prefetch

import (
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/pgcinch/pgcinch/internal/archive/cache"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/sys/workers"
)

// Copy is what a Copier wrote. It is valid only during the call that offers it.
type Copy struct {
	Label   string
	Content []byte
	// Path is that of its file, which may be renamed away.
	Path string
}

// A copy's name ends with the CRC of its content, which a power cut may leave incomplete, and its label.
func copyPrefix(segment walfile.Name) string { return "copy-" + segment.Text + "-" }

func checksum(crc uint32) string { return fmt.Sprintf("%08x-", crc) }

// findCopy returns the end of the name of a segment's copy, or nothing.
func findCopy(c cache.Cache, segment walfile.Name) string {
	copies := c.Share(copyPrefix(segment))
	for _, name := range copies.Names() {
		if copies.Has(name) {
			return name
		}
	}
	return ""
}

// takeCopy offers the copy that findCopy named, if it is sound. It is used up either way.
func takeCopy(c cache.Cache, segment walfile.Name, name string, use func(Copy) error) error {
	copies := c.Share(copyPrefix(segment))
	defer copies.Remove(name)
	file, err := os.Open(copies.Path(name))
	if err != nil {
		return err
	}
	defer file.Close()
	return withMapped(file, func(content []byte) error {
		label, sound := strings.CutPrefix(name, checksum(crc32.ChecksumIEEE(content)))
		if !sound {
			return errors.New("the copy is damaged")
		}
		return use(Copy{label, content, file.Name()})
	})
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
