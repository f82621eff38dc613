package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/pg/replication"
	"github.com/pgcinch/pgcinch/internal/storage/location"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/sys/gctune"
	"github.com/pgcinch/pgcinch/internal/wal"
	"github.com/pgcinch/pgcinch/walcodec"
)

// archiveFlags are the flags that open an archive.
type archiveFlags struct {
	set      *pflag.FlagSet
	location string // the first of locations
	storage  *location.Options
	core     archive.Config
	config   wal.Config
	codec    *codecFlags

	locations, recipients, recipientFiles, identityFiles []string
}

// onArchive gives cmd the flags that every archive needs, and makes run its action.
func onArchive(cmd *cobra.Command, disk *durable.Disk, run func(context.Context, *wal.Archive, []string) error) *archiveFlags {
	set := cmd.Flags()
	f := &archiveFlags{set: set, storage: addStorageFlags(set), core: archive.Config{Log: newArchiveLogger()}, config: wal.Config{Disk: disk}, codec: newCodecFlags(set)}
	f.storage.Disk, f.storage.Log = disk, f.core.Log
	set.Var(locationsValue{f}, "archive", "the archive's `URL`: a folder's path, or file://, s3://, gs://, azure:// or sftp://")
	set.StringArrayVarP(&f.identityFiles, "identity", "i", nil, "decrypt with the age private keys in `FILE`; may be repeated")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if f.location == "" {
			return usageError(cmd, errNoArchive)
		}
		core, err := f.open(cmd.Context())
		if err != nil {
			return err
		}
		defer core.Store.Close()
		if len(f.locations) > 1 {
			f.core.Log.Info("using the first of the configuration file's archives", "archive", core.Store.Path(""))
		}
		return run(cmd.Context(), wal.New(core, f.config), args)
	}
	return f
}

var errNoArchive = errors.New("name the archive with --archive or PGCINCH_ARCHIVE")

// onArchives is onArchive for a command that takes several. One that cannot be opened is left to run.
func onArchives(cmd *cobra.Command, disk *durable.Disk, run func(context.Context, wal.Several, []string) error) *archiveFlags {
	f := onArchive(cmd, disk, nil)
	f.set.Lookup("archive").Usage += "; may be repeated"
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if f.location == "" || slices.Contains(f.locations, "") {
			return usageError(cmd, errNoArchive)
		}
		if err := f.loadKeys(); err != nil {
			return err
		}
		several := make(wal.Several, len(f.locations))
		for i, place := range f.locations {
			core, err := f.openAt(cmd.Context(), place)
			if several[i].Err = err; err == nil {
				defer core.Store.Close()
				several[i].Archive = wal.New(core, f.config)
			}
		}
		return run(cmd.Context(), several, args)
	}
	return f
}

// locationsValue is the value of --archive. It keeps all that it is given, for a configuration
// file's list reaches every command. Only where the help allows it may the command line give several.
type locationsValue struct{ flags *archiveFlags }

func (v locationsValue) Type() string       { return "string" }
func (v locationsValue) String() string     { return v.flags.location }
func (v locationsValue) GetSlice() []string { return v.flags.locations }

func (v locationsValue) Set(place string) error {
	if f := v.flags; !slices.Contains(f.locations, place) {
		f.locations = append(f.locations, place)
		f.location = f.locations[0]
	}
	return nil
}

func (f *archiveFlags) open(ctx context.Context) (*archive.Archive, error) {
	if err := f.loadKeys(); err != nil {
		return nil, err
	}
	return f.openAt(ctx, f.location)
}

func (f *archiveFlags) loadKeys() (err error) {
	f.core.Keys, err = seal.Load(f.recipients, f.recipientFiles, f.identityFiles)
	return err
}

func (f *archiveFlags) openAt(ctx context.Context, place string) (*archive.Archive, error) {
	f.core.Level, f.core.Threads = walcodec.Level(f.codec.level), f.codec.threads
	store, err := location.Open(ctx, place, *f.storage)
	if err != nil {
		return nil, fmt.Errorf("archive: %w", err)
	}
	return archive.New(store, f.core), nil
}

func (f *archiveFlags) addWriting(byDefault archive.Codec) {
	f.config.Codec = byDefault
	f.codec.addLevel(f.set)
	f.set.Var((*archiveCodecValue)(&f.config.Codec), "codec", "store files as cinch, zstd, lz4, gzip or none")
	f.addRecipients()
}

func (f *archiveFlags) addRecipients() {
	f.set.StringArrayVarP(&f.recipients, "recipient", "r", nil, "encrypt to the age public `KEY`; may be repeated")
	f.set.StringArrayVarP(&f.recipientFiles, "recipients-file", "R", nil, "encrypt to the age public keys in `FILE`; may be repeated")
}

func (f *archiveFlags) addParallel() {
	f.core.Parallel = archive.DefaultParallel
	f.set.VarP(countValue{&f.core.Parallel, 1, archive.MaxParallel}, "parallel", "j", "work on `N` files at once")
}

func (f *archiveFlags) addCache() {
	f.set.StringVar(&f.config.CacheDir, "cache-dir", "", "keep what one call does for the next in `DIR`; unless set, $TMPDIR/pgcinch-UID")
}

// newArchiveLogger names the program, since its lines end up among the server's.
func newArchiveLogger() *slog.Logger {
	return newLogger(os.Stderr, slog.LevelInfo).With("program", "pgcinch")
}

// limitCores is for a command that reads and hashes on more goroutines than it has coders.
func (f *archiveFlags) limitCores() {
	gctune.Tighten()
	if f.core.Threads > 0 {
		runtime.GOMAXPROCS(f.core.Threads)
	}
}

// addServerFlags adds the flags that say where a server is.
func addServerFlags(cmd *cobra.Command, server *replication.Server) {
	set := cmd.Flags()
	set.BoolP("help", "?", false, "help for "+cmd.Name()) // -h is the host
	set.StringVarP(&server.ConnInfo, "dbname", "d", "", "connect with the string or URL `CONNINFO`")
	set.StringVarP(&server.Host, "host", "h", "", "the server's `HOST`, or the folder of its socket")
	set.StringVarP(&server.Port, "port", "p", "", "the server's `PORT`")
	set.StringVarP(&server.User, "username", "U", "", "connect as `USER`")
	set.BoolP("no-password", "w", false, "never ask for a password, which is always so")
}
