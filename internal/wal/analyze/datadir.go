package analyze

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/pgcinch/pgcinch/internal/compress/datafile"
	"github.com/pgcinch/pgcinch/internal/pg/catalog"
	"github.com/pgcinch/pgcinch/internal/pg/datadir"
	"github.com/pgcinch/pgcinch/internal/pg/page"
)

const (
	// chunkSize is that of a backup's chunks.
	chunkSize   = 4 << 20
	chunksTried = 64
)

// dataFiles are the files of a data directory that hold data. A running server may change or remove any of them.
type dataFiles struct {
	dir   datadir.Dir
	paths []string
}

// addDataDir makes the data directory that holds a folder of WAL, if there is one, a source of names.
func (a *analysis) addDataDir(folder string) {
	dir, ok := datadir.Above(folder)
	if !ok || a.data != nil {
		return
	}
	control, err := dir.Control()
	if err != nil {
		a.warn("the names in %s cannot be read: %v", dir, err)
		return
	}
	a.data = &dataFiles{dir: dir}
	a.names.sources = append(a.names.sources, nameSource{string(dir), control.SystemID, func(context.Context) (catalog.Files, error) { return a.data, nil }})
}

// list leaves out the folders of other versions, which pg_upgrade leaves in tablespaces.
func (d *dataFiles) list(major int) {
	for _, pattern := range []string{"global/*", "pg_xact/*", "base/[0-9]*/*", fmt.Sprintf("pg_tblspc/*/PG_%d_*/[0-9]*/*", major)} {
		found, _ := fs.Glob(os.DirFS(string(d.dir)), pattern) // the patterns are valid
		d.paths = append(d.paths, found...)
	}
}

func (d *dataFiles) Paths() []string { return d.paths }

func (d *dataFiles) Read(ctx context.Context, paths []string, take func(string, int64, []byte)) error {
	buffer := make([]byte, chunkSize)
	for _, p := range paths {
		for offset := int64(0); ctx.Err() == nil; offset += chunkSize {
			chunk, err := d.readChunk(p, offset, buffer)
			if err != nil {
				return err
			}
			if take(p, offset, chunk); len(chunk) < chunkSize {
				break
			}
		}
	}
	return ctx.Err()
}

func (d *dataFiles) readChunk(p string, offset int64, buffer []byte) ([]byte, error) {
	file, err := os.Open(d.dir.Path(p))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	n, err := file.ReadAt(buffer, offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return buffer[:n], err
}

// backedUp returns the files that a backup takes, and where each ends if they are laid in a row.
func (d *dataFiles) backedUp() (paths []string, ends []int64) {
	relation := func(p string) string {
		name := path.Base(p)
		return path.Join(path.Dir(p), name[:strings.IndexAny(name+".", "._")])
	}
	unlogged := map[string]bool{}
	for _, p := range d.paths {
		if strings.HasSuffix(p, "_init") {
			unlogged[relation(p)] = true
		}
	}
	var total int64
	for _, p := range d.paths {
		isTemporary := strings.HasPrefix(path.Base(p), "t")
		if info, err := os.Stat(d.dir.Path(p)); err == nil && info.Mode().IsRegular() && info.Size() > 0 && !isTemporary && !unlogged[relation(p)] {
			total += info.Size()
			paths, ends = append(paths, p), append(ends, total)
		}
	}
	return paths, ends
}

// estimateBackup codes the chunks that hold some evenly spread bytes, as a first backup would.
func (d *dataFiles) estimateBackup() (*Backups, error) {
	paths, ends := d.backedUp()
	if len(paths) == 0 {
		return nil, nil
	}
	var (
		coder        datafile.Coder
		coded        []byte
		sum          float64
		total        = ends[len(ends)-1]
		picks        = spread(int(min(chunksTried, total)), int(total))
		buffer, used = make([]byte, chunkSize), series{}
		lastChunk    = int64(-1)
	)
	for pick, at := range picks {
		i, _ := slices.BinarySearch(ends, int64(at)+1)
		var start int64
		if i > 0 {
			start = ends[i-1]
		}
		offset := (int64(at) - start) / chunkSize * chunkSize
		if used[pick] = used[pick-1]; start+offset != lastChunk {
			chunk, err := d.readChunk(paths[i], offset, buffer)
			if err == nil {
				coded, err = coder.Encode(coded[:0], datafile.Chunk{Data: chunk, FirstBlock: firstBlock(paths[i], offset)}, datafile.Previous{})
			}
			if err != nil {
				return nil, err
			}
			used[pick], lastChunk = min(1, float64(len(coded))/float64(max(1, len(chunk)))), start+offset
		}
		sum += used[pick]
	}
	return &Backups{Count: 1, Estimated: true, DataBytes: total, Bytes: scaled(total, sum/float64(len(picks))), Margin: whole(used.margin(len(picks), float64(total)))}, nil
}

// firstBlock returns the number of the block at an offset in a file such as 16397.2.
func firstBlock(p string, offset int64) uint32 {
	var part int64
	_, _ = fmt.Sscanf(path.Ext(p), ".%d", &part) // the first file has no suffix
	return uint32((part<<30 + offset) / page.Size)
}
