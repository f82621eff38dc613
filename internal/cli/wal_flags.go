package cli

import (
	"errors"
	"log/slog"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/store"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/walcodec"
)

// archiveFlags are the flags that open an archive.
type archiveFlags struct {
	set      *pflag.FlagSet
	location string
	config   archive.Config
	codec    *codecFlags

	recipients, recipientFiles, identityFiles []string
}

// onArchive gives cmd the flags that every archive needs, and makes run its action.
func onArchive(cmd *cobra.Command, disk *durable.Disk, run func(*archive.Archive, []string) error) *archiveFlags {
	set := cmd.Flags()
	f := &archiveFlags{set: set, config: archive.Config{Disk: disk, Log: newArchiveLogger()}, codec: newCodecFlags(set)}
	set.StringVar(&f.location, "archive", "", "the archive's `URL`: a folder's path, file:///path or s3://bucket/prefix")
	set.StringArrayVarP(&f.identityFiles, "identity", "i", nil, "decrypt with the age private keys in `FILE`; may be repeated")

	s3 := &f.config.S3
	s3.Timeout, s3.RetryFor = store.DefaultS3Timeout, store.DefaultS3RetryFor
	set.StringVar(&s3.Endpoint, "s3-endpoint", "", "the `URL` of an S3 server other than Amazon's")
	set.StringVar(&s3.Region, "s3-region", "", "the bucket's `REGION`")
	set.BoolVar(&s3.PathStyle, "s3-path-style", false, "name the bucket in the path, not in the host")
	set.Var((*spanValue)(&s3.Timeout), "s3-timeout", "drop a connection that is silent for this long")
	set.Var((*spanValue)(&s3.RetryFor), "s3-retry-for", "repeat a failed request for this long")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if f.location == "" {
			return usageError(cmd, errors.New("name the archive with --archive or PGCINCH_ARCHIVE"))
		}
		a, err := f.open()
		if err != nil {
			return err
		}
		return run(a, args)
	}
	return f
}

func (f *archiveFlags) open() (_ *archive.Archive, err error) {
	f.config.Level, f.config.Threads = walcodec.Level(f.codec.level), f.codec.threads
	if f.config.Keys, err = seal.Load(f.recipients, f.recipientFiles, f.identityFiles); err != nil {
		return nil, err
	}
	return archive.Open(f.location, f.config)
}

func (f *archiveFlags) addWriting(byDefault archive.Codec) {
	f.config.Codec = byDefault
	f.codec.addLevel(f.set)
	f.set.Var((*archiveCodecValue)(&f.config.Codec), "codec", "store files as cinch, zstd, lz4, gzip or none")
	f.set.StringArrayVarP(&f.recipients, "recipient", "r", nil, "encrypt to the age public `KEY`; may be repeated")
	f.set.StringArrayVarP(&f.recipientFiles, "recipients-file", "R", nil, "encrypt to the age public keys in `FILE`; may be repeated")
}

func (f *archiveFlags) addParallel() {
	f.config.Parallel = archive.DefaultParallel
	f.set.VarP(countValue{&f.config.Parallel, 1, archive.MaxParallel}, "parallel", "j", "work on `N` files at once")
}

func (f *archiveFlags) addCache() {
	f.set.StringVar(&f.config.CacheDir, "cache-dir", "", "keep what one call does for the next in `DIR`; unless set, $TMPDIR/pgcinch-UID")
}

// newArchiveLogger names the program, since its lines end up among the server's.
func newArchiveLogger() *slog.Logger {
	return newLogger(os.Stderr, slog.LevelInfo).With("program", "pgcinch")
}
