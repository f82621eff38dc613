package prefetch

import (
	"hash/crc32"
	"os"
	"path/filepath"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestACopyThatShrinksWhileItIsMappedIsAnError(t *testing.T) {
	path := filepath.Join(t.TempDir(), "copy")
	pgtest.WriteFile(t, path, make([]byte, 1<<20))
	file, err := os.Open(path)
	pgtest.Must(t, err)
	defer file.Close()
	err = withMapped(file, func(content []byte) error {
		pgtest.Must(t, os.Truncate(path, 0))
		crc32.ChecksumIEEE(content)
		return nil
	})
	if err == nil {
		t.Error("the fault went unnoticed")
	}
}
