package cli

import (
	"cmp"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/compress/pack"
	"github.com/pgcinch/pgcinch/internal/link"
	"github.com/pgcinch/pgcinch/journal"
	"github.com/pgcinch/pgcinch/walcodec"
)

type versionReport struct {
	Version  string `json:"version"`
	Commit   string `json:"commit"`
	Modified bool   `json:"modified"`
	Go       string `json:"go"`
	// The newest versions that this build writes. It reads every earlier one.
	WALFile int `json:"wal_file"`
	Archive int `json:"archive_layout"`
	Backup  int `json:"backup"`
	Journal int `json:"journal"`
	Link    int `json:"link_protocol"`
	Pack    int `json:"pack"`
}

func buildVersion() versionReport {
	report := versionReport{
		Version: "(devel)", Commit: "unknown", Go: runtime.Version(),
		WALFile: walcodec.FormatVersion, Archive: int(archive.NewestLayout), Backup: manifest.Version, Journal: journal.FormatVersion, Link: link.Version, Pack: pack.Version,
	}
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return report
	}
	report.Version = cmp.Or(info.Main.Version, report.Version)
	for _, setting := range info.Settings {
		switch setting.Key {
		case "vcs.revision":
			report.Commit = setting.Value
		case "vcs.modified":
			report.Modified = setting.Value == "true"
		}
	}
	return report
}

func version() string { return buildVersion().Version }

func newVersion() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the version, the commit and the formats' versions", Example: "  pgcinch version --json", Args: arguments()}
	asJSON := addJSONFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		return printReport(buildVersion(), *asJSON, func(w io.Writer, r versionReport) {
			if r.Modified {
				r.Commit += ", with changes"
			}
			fmt.Fprintf(w, "pgcinch\t%s\nCommit\t%s\nBuilt with\t%s\n", r.Version, r.Commit, r.Go)
			fmt.Fprintf(w, "WAL file format\t%d\nArchive layout\t%d\nBackup format\t%d\nJournal format\t%d\nLink protocol\t%d\nPack format\t%d\n", r.WALFile, r.Archive, r.Backup, r.Journal, r.Link, r.Pack)
		})
	}
	return cmd
}
