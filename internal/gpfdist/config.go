package gpfdist

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"runtime"
	"time"

	"github.com/pgcinch/pgcinch/internal/gpfdist/files"
	"github.com/pgcinch/pgcinch/internal/gpfdist/rows"
	"github.com/pgcinch/pgcinch/internal/sys/sockets"
)

// Limits, and the defaults of Config.
const (
	MaxRow                = 256 << 20
	DefaultKeep           = 300 * time.Second
	DefaultMaxConnections = 10000
	DefaultMaxSessions    = 1000
)

// Config is a server's settings. Apart from Dir, the zero value of each is usable.
type Config struct {
	// Dir is the served folder.
	Dir string
	// Files, if set, is a list of patterns to serve whatever the URL says.
	Files          string
	FollowSymlinks bool
	// Transforms names a file of transform definitions.
	Transforms string

	// Bind is a host, or empty for all. The first free port from Port to LastPort is taken.
	Bind           string
	Port, LastPort int
	// TLSDir, if set, holds server.crt, server.key and, unless AnyClient, root.crt.
	TLSDir    string
	AnyClient bool
	// Protocol, if set, overrides that of every request.
	Protocol *int

	// Level is the compression of reads. CompressWrites extends it to writes.
	Level          Level
	CompressWrites bool
	// Threads is how many blocks are compressed at once.
	Threads int

	// MaxRow is the longest row that can be read.
	MaxRow int
	// MultilineRows turns off the search for rows that have taken in others.
	MultilineRows bool
	// Verbatim serves files that are not text; see rows.Options.
	Verbatim bool
	// Sync opens output files with O_SYNC.
	Sync bool

	// HeadTimeout limits the wait for a request's head.
	HeadTimeout time.Duration
	// CloseDelay keeps an output pipe or command open for segments that have not yet appeared.
	CloseDelay time.Duration
	// Keep is how long an idle session lasts.
	Keep time.Duration
	// Watchdog ends the server if no rows are read or written for so long.
	Watchdog time.Duration
	// MaxSessions counts those with an open input or output.
	MaxConnections, MaxSessions int

	Version string
	Log     *slog.Logger
}

// Resolve returns a relative name as the C server would see it: it changes to
// the served folder, and from there to that of the certificates.
func (c Config) Resolve(name string) (string, error) {
	dir, err := filepath.Abs(c.Dir)
	return files.From(files.From(dir, c.TLSDir), name), err
}

func (c Config) withDefaults() Config {
	c.Threads = cmp.Or(c.Threads, runtime.GOMAXPROCS(0))
	c.Keep = cmp.Or(c.Keep, DefaultKeep)
	c.MaxConnections = cmp.Or(c.MaxConnections, DefaultMaxConnections)
	c.MaxSessions = cmp.Or(c.MaxSessions, DefaultMaxSessions)
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	return c
}

// cutting returns the options for cutting files into blocks of at most the given size.
func (c Config) cutting(blockSize int) rows.Options {
	// A row that the C server would refuse by its length must not look like many.
	const maxRowOfC = 32 << 10
	o := rows.Options{MaxRow: cmp.Or(c.MaxRow, MaxRow), Verbatim: c.Verbatim}
	o.BlockSize = min(blockSize, o.MaxRow)
	if !c.MultilineRows {
		o.LongRow = max(c.MaxRow, maxRowOfC)
	}
	return o
}

// Some of the reasons for which Listen fails.
var (
	ErrListen             = errors.New("cannot open the port")
	ErrCertificatesInRoot = errors.New("the certificates cannot be in /")
	ErrClientAuthority    = errors.New("cannot check clients")
)

func loadTLS(dir string, anyClient bool) (*tls.Config, error) {
	if dir == "/" {
		return nil, ErrCertificatesInRoot
	}
	certificate, err := sockets.ReadKeyPair(filepath.Join(dir, "server.crt"), filepath.Join(dir, "server.key"))
	if err != nil {
		return nil, fmt.Errorf("cannot use server.crt and server.key in %s: %w; both must be PEM, and the key without a passphrase", dir, err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
	if anyClient {
		return config, nil
	}
	config.ClientAuth = tls.RequireAndVerifyClientCert
	if config.ClientCAs, err = sockets.ReadRoots(filepath.Join(dir, "root.crt")); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrClientAuthority, err)
	}
	return config, nil
}
