// Package analyze says where the bytes of a server's WAL go, and what each kind
// of compression would save and cost. It only reads, and uses one core, so that
// the CPU time of the process is that of the codec which is being timed.
package analyze

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/compress/pack"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/storage/location"
	"github.com/pgcinch/pgcinch/internal/wal/events"
	"github.com/pgcinch/pgcinch/internal/wal/packfile"
)

// Defaults of Config.
const (
	DefaultSampleBytes = 1 << 30
	DefaultPrice       = 0.023
)

const (
	// fewestSampled keeps a sample of huge segments from resting on one.
	fewestSampled = 4
	// The archive codecs run on SampleBytes divided by triedShare.
	triedShare = 4
	// pieceSize is how much of a segment is in memory at once.
	pieceSize = 16 << 20
)

// Config says how to analyze.
type Config struct {
	// SampleBytes is about the most to read, or 0 for all.
	SampleBytes int64
	// Price is that of keeping a gigabyte for a month.
	Price   float64
	Keys    seal.Keys
	Storage location.Options
	// Progress, if set, is told how many segments are done.
	Progress func(done, total int64)
	// Backups, if set, lists the backups in an archive, and says how many bytes they take.
	Backups func(context.Context, *archive.Archive) ([]events.Backup, int64, error)
}

// analysis is one run.
type analysis struct {
	config   Config
	warnings []string
	stores   []storage.Store // to close
	decoder  *archive.Archive
	packed   packfile.Reader

	segments, read, ignored int
	skipped                 int             // segments that the sample has passed over so far
	first                   xlog.PageHeader // of the first segment that was read
	clusters                map[uint64]bool

	reader  xlog.Reader
	piece   []byte
	tally   *tally
	pace    pace
	hours   hours
	names   *names
	data    *dataFiles // nil unless the WAL is in a data directory
	backups *Backups
	images  *imageTrials
	records *recordTrials
	archive *archiveTrials
	packs   pack.Forecast
}

// Run analyzes the WAL at paths, each a segment in any stored form, a folder of
// them, a data directory or an archive's URL.
func Run(ctx context.Context, paths []string, config Config) (*Report, error) {
	a := &analysis{
		config: config, decoder: newDecoder(config.Keys), clusters: map[uint64]bool{}, piece: make([]byte, pieceSize),
		tally: newTally(), names: newNames(), images: newImageTrials(), records: newRecordTrials(), archive: newArchiveTrials(),
	}
	defer func() {
		a.packed.Close()
		for _, store := range a.stores {
			_ = store.Close() // it was only read
		}
	}()
	all, err := a.find(ctx, paths)
	if err != nil {
		return nil, err
	}
	if a.segments = len(all); len(all) > 0 {
		if err := a.readSample(ctx, all); err != nil {
			return nil, err
		}
	}
	if len(a.tally.types) == 0 {
		return nil, fmt.Errorf("found no WAL records in %q (files recycled, unwritten or unreadable: %d); "+
			"name a pg_wal folder, an archive or a segment%s", paths, a.ignored, strings.Join(slices.Insert(a.warnings, 0, ""), "\n  "))
	}
	a.finishNames(ctx)
	if a.data != nil && a.backups == nil {
		if a.backups, err = a.data.estimateBackup(); err != nil {
			a.warn("a backup's size cannot be estimated: %v", err)
		}
	}
	return a.report(paths), nil
}

func (a *analysis) readSample(ctx context.Context, all []segment) error {
	size, count := all[0].size, len(all)
	if a.config.SampleBytes > 0 {
		count = min(count, max(fewestSampled, int(a.config.SampleBytes/size)))
	}
	piecesEach := int(max(1, size/pieceSize))
	pieces := count * piecesEach
	tried := pieces
	if a.config.SampleBytes > 0 {
		tried = min(pieces, max(fewestSampled, int(a.config.SampleBytes/triedShare/min(size, pieceSize))))
	}
	// All the picks might be unwritten, so the first piece that has WAL is tried in place of the first pick.
	triedPieces := spread(tried, pieces)[1:]
	for done, i := range spread(count, len(all)) {
		if a.config.Progress != nil {
			a.config.Progress(int64(done), int64(count))
		}
		if i-done > a.skipped {
			a.skipped = i - done
			a.names.catalog.Skip()
		}
		err := a.readSegment(ctx, all[i], func(piece int) bool {
			_, found := slices.BinarySearch(triedPieces, done*piecesEach+piece)
			return found || a.archive.triedBytes == 0
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// spread cuts 0 to total into n equal stretches, and picks one number from each. The place within
// the stretch varies, so that the picks cannot fall into step with the server's checkpoints.
func spread(n, total int) []int {
	picks := make([]int, n)
	for i := range picks {
		from, to := i*total/n, (i+1)*total/n
		_, place := math.Modf(0.5 + float64(i)*math.Phi)
		picks[i] = from + int(place*float64(to-from))
	}
	return picks
}

const mostWarnings = 20

func (a *analysis) warn(format string, args ...any) {
	if len(a.warnings) < mostWarnings {
		a.warnings = append(a.warnings, fmt.Sprintf(format, args...))
	} else if len(a.warnings) == mostWarnings {
		a.warnings = append(a.warnings, "further warnings are left out")
	}
}
