package cli

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pgcinch/pgcinch/internal/link"
	"github.com/pgcinch/pgcinch/internal/link/wirecodec"
	"github.com/pgcinch/pgcinch/internal/sys/metrics"
	"github.com/pgcinch/pgcinch/internal/sys/sockets"
)

const loopback = "127.0.0.1"

func parseAddress(flag, text, defaultHost string) (link.Address, error) {
	if text == "" {
		return link.Address{}, fmt.Errorf("--%s is missing", flag)
	}
	address, err := link.ParseAddress(text, defaultHost)
	if err != nil {
		err = fmt.Errorf("--%s: %w", flag, err)
	}
	return address, err
}

// endFlags are those of every end of a link.
type endFlags struct {
	keyFile, compression, history string
	plaintext, quiet              bool
	keepalive                     time.Duration
	maxConnections                int
}

func newEndFlags(flags *pflag.FlagSet) *endFlags {
	f := &endFlags{keepalive: time.Minute, maxConnections: 2000}
	flags.StringVar(&f.keyFile, "key-file", "", "encrypt and authenticate the link with the key in this `FILE`")
	flags.BoolVar(&f.plaintext, "insecure-plaintext", false, "neither encrypt nor authenticate the link")
	flags.StringVar(&f.compression, "compression", "auto", "the `CODEC`: auto, zstd[:level], gzip[:level], lz4 or none")
	flags.StringVar(&f.history, "history", "connection", "the `SPAN` that compression remembers: connection or query")
	flags.Var((*spanValue)(&f.keepalive), "keepalive", "probe a link that has been idle this long; 0 for never")
	flags.Var(countValue{&f.maxConnections, 1, math.MaxInt32}, "max-connections", "relay at most `N` connections")
	flags.BoolVarP(&f.quiet, "quiet", "q", false, "log only warnings")
	return f
}

// options checks the flags. A piped link is as safe as the program that carries it, and has no key.
func (f *endFlags) options(piped, quiet bool) (o link.Options, err error) {
	level := slog.LevelInfo
	if quiet || f.quiet {
		level = slog.LevelWarn
	}
	o = link.Options{
		Settings:       wirecodec.Settings{ForgetQueries: f.history == "query", Keepalive: f.keepalive},
		MaxConnections: f.maxConnections,
		Log:            newLogger(os.Stderr, level),
		Metrics:        new(metrics.Registry),
	}
	switch o.Compression, err = wirecodec.ParseCompression(f.compression); {
	case err != nil:
	case f.history != "connection" && f.history != "query":
		err = fmt.Errorf("unknown --history %q: use connection or query", f.history)
	case f.keepalive != 0 && f.keepalive < time.Second:
		err = errors.New("--keepalive must be at least 1s, or 0")
	case piped && f.keyFile != "":
		err = errors.New("a link through --exec and --stdio takes no key, since its program protects it; leave out --key-file")
	case f.plaintext && f.keyFile != "":
		err = errors.New("give --key-file or --insecure-plaintext, not both")
	case f.keyFile != "":
		o.Keys, err = f.readKeys(o.Log)
	case !piped && !f.plaintext:
		err = errors.New("the link needs a key: give both ends --key-file with the output of `pgcinch link keygen`, or --insecure-plaintext")
	}
	return o, err
}

func (f *endFlags) readKeys(log *slog.Logger) (*link.Keys, error) {
	keys, err := link.ReadKeys(f.keyFile)
	if info, statErr := os.Stat(f.keyFile); err == nil && statErr == nil && info.Mode().IsRegular() && info.Mode()&0o004 != 0 {
		log.Warn("every user can read the key file; chmod it to 600", "file", f.keyFile)
	}
	return keys, err
}

// reread returns what the files hold now.
func (f *endFlags) reread(log *slog.Logger, files *certificateFlags) (keys *link.Keys, certificate *tls.Certificate, err error) {
	if certificate, err = files.load(); err == nil && f.keyFile != "" {
		keys, err = f.readKeys(log)
	}
	return keys, certificate, err
}

// clientFlags add the way to the server end.
type clientFlags struct {
	*endFlags
	server, command string
}

func newClientFlags(flags *pflag.FlagSet) *clientFlags {
	f := &clientFlags{endFlags: newEndFlags(flags)}
	flags.StringVar(&f.server, "server", "", "the link server's `ADDR`")
	flags.StringVar(&f.command, "exec", "", "reach the link server through this shell `COMMAND`, once per connection")
	return f
}

func (f *clientFlags) options(cmd *cobra.Command, quiet bool) (o link.ClientOptions, err error) {
	if o.Command = f.command; f.command == "" {
		o.Server, err = parseAddress("server", f.server, loopback)
	} else if f.server != "" {
		err = errors.New("give --server or --exec, not both")
	}
	if err != nil {
		return o, usageError(cmd, err)
	}
	o.Options, err = f.endFlags.options(f.command != "", quiet)
	return o, err
}

// daemonFlags are those of an end that listens.
type daemonFlags struct {
	listen, metrics string
	drain           time.Duration
}

func newDaemonFlags(flags *pflag.FlagSet, listen, usage string) *daemonFlags {
	f := &daemonFlags{drain: 30 * time.Second}
	flags.StringVar(&f.listen, "listen", listen, usage)
	addMetricsFlag(flags, &f.metrics)
	flags.Var((*spanValue)(&f.drain), "drain-timeout", "after SIGTERM, let open connections go on this long")
	return f
}

// certificateFlags name a certificate and its key.
type certificateFlags struct{ certFlag, keyFlag, cert, key string }

func newCertificateFlags(flags *pflag.FlagSet, certFlag, keyFlag, audience string) *certificateFlags {
	f := &certificateFlags{certFlag: certFlag, keyFlag: keyFlag}
	flags.StringVar(&f.cert, certFlag, "", "show "+audience+" the certificate in this `FILE`")
	flags.StringVar(&f.key, keyFlag, "", "the `FILE` with the key of --"+certFlag)
	return f
}

// load returns nil if neither flag is set.
func (f *certificateFlags) load() (*tls.Certificate, error) {
	if f.cert == "" && f.key == "" {
		return nil, nil
	}
	certificate, err := sockets.ReadKeyPair(f.cert, f.key)
	if err != nil {
		return nil, fmt.Errorf("%w; --%s and --%s must name a certificate and its unencrypted key, in PEM format", err, f.certFlag, f.keyFlag)
	}
	return &certificate, nil
}
