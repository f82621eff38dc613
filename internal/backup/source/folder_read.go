package source

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
)

// maxSmallFile is far above the size of any configuration file, label or map.
const maxSmallFile = 1 << 20

// mustBeWhole is true for the files that the server replaces or removes, and that replay does not repair.
// Read later, with the size that was listed, they could be cut short or be all zeros, and the copy would not start.
func mustBeWhole(name string, size int64) bool {
	if _, isRelation := parseRelation(name); isRelation {
		return false
	}
	switch top, _, _ := strings.Cut(name, "/"); top {
	case "pg_twophase":
		return true
	case "pg_xact", "pg_multixact", "pg_commit_ts", "log", "pg_log": // there can be thousands
		return false
	}
	return size <= maxSmallFile
}

func (f *folder) readAt(name string, p []byte, offset int64) error {
	file, err := os.Open(f.dir.Path(name))
	if err != nil {
		clear(p)
		return unlessVanished(err)
	}
	defer file.Close()
	if err := readPadded(file, p, offset); err != nil {
		return err
	}
	if r, isRelation := parseRelation(name); isRelation && f.Cluster.Checksums {
		return f.checkPages(file, name, r, p, offset)
	}
	return nil
}

func readPadded(file *os.File, p []byte, offset int64) error {
	n, err := file.ReadAt(p, offset)
	if clear(p[n:]); errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// checkPages verifies the pages that lie wholly in p. One that fails is read again: if it
// has changed, it was torn by a write, and replay will overwrite it.
func (f *folder) checkPages(file *os.File, name string, r relationFile, p []byte, offset int64) error {
	size := int64(f.Cluster.BlockSize)
	for at := (offset + size - 1) / size * size; at+size <= offset+int64(len(p)); at += size {
		content, le := p[at-offset:][:size], binary.LittleEndian
		lsn, stored, upper := walfile.LSN(le.Uint32(content))<<32|walfile.LSN(le.Uint32(content[4:])), le.Uint16(content[8:]), le.Uint16(content[14:])
		isNew := upper == 0 && len(bytes.TrimLeft(content, "\x00")) == 0
		if isNew || lsn >= f.began.LSN && lsn-f.began.LSN < implausibleLead { // the backup's WAL has it
			continue
		}
		due := page.Checksum(content, uint32(r.segment*uint64(f.Cluster.SegmentBlocks)+uint64(at/size)))
		if due == stored {
			continue
		}
		again := make([]byte, size)
		if err := readPadded(file, again, at); err != nil {
			return err
		}
		if bytes.Equal(again, content) {
			f.badPages.add(fmt.Sprintf("checksum verification failed in file %q, block %d: calculated %X but expected %X", name, at/size, due, stored))
		}
	}
	return nil
}

// implausibleLead is more WAL than is written during any backup. A page that far ahead has a damaged header.
const implausibleLead = 1 << 46

// maxComplaints bounds the memory that a badly damaged cluster takes.
const maxComplaints = 1000

// complaints is a set of messages. Any goroutine may add to it.
type complaints struct {
	mu       sync.Mutex
	messages map[string]bool
}

func (c *complaints) add(message string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.messages == nil {
		c.messages = map[string]bool{}
	} else if len(c.messages) >= maxComplaints && !c.messages[message] {
		message = fmt.Sprintf("there are more than these %d", maxComplaints)
	}
	c.messages[message] = true
}

func (c *complaints) list() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Sorted(maps.Keys(c.messages))
}
