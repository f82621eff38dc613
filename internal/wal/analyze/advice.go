package analyze

import (
	"fmt"
	"slices"

	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

const (
	// worthwhile is the least saving for which a change is advised.
	worthwhile   = 0.05
	firstWithLZ4 = 15
)

// advise draws the conclusions from a report's sizes. It leaves the times alone, which vary from run to run.
func advise(r *Report) []string {
	advice := []string{adviseSetting(r), adviseArchive(r), advisePacks(r)}
	plain := r.WALCompression[xlog.Uncompressed].Bytes
	rest := r.Input.WALBytes - r.Total.ImageBytes
	if share := saving(plain, rest); share > 0.5 {
		advice = append(advice, fmt.Sprintf("Page images are %.0f%% of the uncompressed WAL. Checkpoints further apart "+
			"(max_wal_size, checkpoint_timeout) usually mean fewer of them, and a longer crash recovery.", 100*share))
	}
	return advice
}

func saving(before, after int64) float64 { return 1 - float64(after)/float64(max(1, before)) }

func adviseSetting(r *Report) string {
	saves := func(setting xlog.Compression) float64 {
		return saving(r.WALCompression[xlog.Uncompressed].Bytes, r.WALCompression[setting].Bytes)
	}
	old := r.Input.Major != 0 && r.Input.Major < firstWithLZ4
	choice, value := xlog.LZ4, "lz4"
	if old {
		choice, value = xlog.Pglz, "on"
	} else if saves(xlog.LZ4) < worthwhile {
		choice, value = xlog.Zstd, "zstd"
	}
	if saves(choice) < worthwhile {
		return fmt.Sprintf("wal_compression would save only %.1f%% of this WAL, so it can be off.", 100*saves(choice))
	}
	verb := "Set"
	if slices.Equal(r.Input.WrittenWith, []string{r.WALCompression[choice].Name}) {
		verb = "Keep"
	}
	text := fmt.Sprintf("%s wal_compression = %s: the server writes %.0f%% less WAL than with off.", verb, value, 100*saves(choice))
	if choice == xlog.LZ4 && saves(xlog.Zstd)-saves(choice) >= worthwhile {
		text += fmt.Sprintf(" zstd would make that %.0f%%, for more CPU in the server and in pgcinch.", 100*saves(xlog.Zstd))
	}
	return text + fmt.Sprintf(" wal_compression = %s can make the archive larger, though: pgcinch usually stores least with off.", value)
}

func adviseArchive(r *Report) string {
	ours, zstd := r.form(defaultForm), r.form(zstdForm)
	saves := saving(zstd.Bytes, ours.Bytes)
	if saves < worthwhile {
		return "For the archive, zstd does about as well as pgcinch on this WAL: use pgcinch wal push --codec zstd."
	}
	return fmt.Sprintf("Archive with pgcinch wal push: that is %.1f times smaller than the segments, and %.1f times smaller than with zstd.",
		float64(r.Archive[0].Bytes)/float64(ours.Bytes), float64(zstd.Bytes)/float64(ours.Bytes))
}
