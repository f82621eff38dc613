package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"

	"github.com/spf13/cobra"

	"github.com/pgcinch/pgcinch/internal/link"
	"github.com/pgcinch/pgcinch/internal/sys/gctune"
	"github.com/pgcinch/pgcinch/internal/sys/metrics"
)

func newLink() *cobra.Command {
	return newGroup("link", "Compress the connections between PostgreSQL's clients and server",
		failsWith1(newKeygen()), failsWith1(newLinkServer()), failsWith1(newLinkClient()), failsWith1(newLinkRun()))
}

func newKeygen() *cobra.Command {
	return &cobra.Command{
		Use:     "keygen",
		Short:   "Print a new key for both ends of a link",
		Example: "  (umask 077; pgcinch link keygen > link.key)",
		Args:    arguments(),
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Println(link.NewKey())
			return err
		},
	}
}

func newLinkServer() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "server --listen ADDR --upstream ADDR (--key-file FILE | --insecure-plaintext)",
		Short: "Run the end beside the database",
		Long: `Run the end beside the database.

The database sees every client at this end's address. Have pg_hba.conf ask that
address for a password, or anyone who reaches either end can log in.`,
		Example: "  pgcinch link server --listen :6543 --upstream 127.0.0.1:5432 --key-file link.key",
		Args:    arguments(),
	}
	flags := cmd.Flags()
	end, daemon := newEndFlags(flags), newDaemonFlags(flags, "", "accept link clients at this `ADDR`; :PORT means every interface")
	var o link.ServerOptions
	upstream := flags.String("upstream", "", "the database's `ADDR`: HOST:PORT, or its Unix socket or the folder of that")
	stdio := flags.Bool("stdio", false, "serve one connection on standard input and output, for --exec")
	flags.StringVar(&o.Upstream.SSLMode, "upstream-sslmode", "prefer", "libpq's sslmode for the database, as a `MODE`")
	flags.StringVar(&o.Upstream.RootCertificates, "upstream-sslrootcert", "", "trust the certificates in this `FILE`, or \"system\"")
	certificate := newCertificateFlags(flags, "upstream-sslcert", "upstream-sslkey", "the database")
	flags.IPVar(&o.Upstream.Source, "upstream-source", nil, "connect to the database from this `IP`")
	flags.BoolVar(&o.RequirePassword, "require-password", false, "refuse clients that the database lets in with no password")

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if o.Upstream.Address, err = parseAddress("upstream", *upstream, loopback); err != nil {
			return usageError(cmd, err)
		}
		if o.Options, err = end.options(*stdio, *stdio); err != nil {
			return err
		}
		if o.Upstream.Certificate, err = certificate.load(); err != nil {
			return err
		}
		o.Drain = daemon.drain
		server, err := link.NewServer(o)
		switch {
		case err != nil:
			return err
		case !*stdio:
			return daemon.serve(cmd, o.Options, "", server.Serve, func() (err error) {
				if o.Keys, o.Upstream.Certificate, err = end.reread(o.Log, certificate); err != nil {
					return err
				}
				return server.Reload(o)
			})
		case isTerminal(os.Stdin):
			return errors.New("--stdio is for `pgcinch link run --exec`, with no terminal in between; leave out ssh's -t")
		case server.ServePipes(cmd.Context(), os.Stdin, os.Stdout) != nil:
			return errReported
		}
		return nil
	}
	return cmd
}

func newLinkClient() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "client --listen ADDR --server ADDR (--key-file FILE | --insecure-plaintext)",
		Short: "Run the end beside the applications",
		Example: `  pgcinch link client --listen :6432 --server db.example.com:6543 --key-file link.key
  psql -h 127.0.0.1 -p 6432`,
		Args: arguments(),
	}
	flags := cmd.Flags()
	client, daemon := newClientFlags(flags), newDaemonFlags(flags, ":6432", "accept applications at this `ADDR`; :PORT means loopback")
	certificate := newCertificateFlags(flags, "tls-cert", "tls-key", "applications")
	requireTLS := flags.Bool("require-tls", false, "refuse applications that do not use TLS")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		o, err := client.options(cmd, false)
		if err != nil {
			return err
		}
		if o.Certificate, err = certificate.load(); err != nil {
			return err
		}
		if o.RequireTLS = *requireTLS; o.RequireTLS && o.Certificate == nil {
			return usageError(cmd, errors.New("--require-tls needs --tls-cert and --tls-key"))
		}
		o.Drain = daemon.drain
		end, err := link.NewClient(o)
		if err != nil {
			return err
		}
		return daemon.serve(cmd, o.Options, loopback, end.Serve, func() (err error) {
			if o.Keys, o.Certificate, err = client.reread(o.Log, certificate); err != nil {
				return err
			}
			return end.Reload(o)
		})
	}
	return cmd
}

// serve runs an end until it is stopped and has drained.
func (f *daemonFlags) serve(cmd *cobra.Command, o link.Options, defaultHost string, serve func(context.Context, net.Listener), reload func() error) error {
	address, err := parseAddress("listen", f.listen, defaultHost)
	if err != nil {
		return usageError(cmd, err)
	}
	ctx := untilStopped(cmd.Context())
	onHangup(func() {
		if err := reload(); err != nil {
			o.Log.Warn("nothing was reloaded; the old keys and certificates stay in use", "cause", err)
		} else {
			o.Log.Info("reloaded the keys and certificates")
		}
	})
	listener, err := address.Listen()
	if err != nil {
		return err
	}
	defer listener.Close()
	about := []slog.Attr{slog.String("address", listener.Addr().String())}
	if f.metrics != "" {
		exporter, err := metrics.Serve(f.metrics, o.Metrics, func() error {
			if ctx.Err() != nil {
				return errors.New("draining")
			}
			return nil
		})
		if err != nil {
			return err
		}
		defer exporter.Close()
		about = append(about, slog.String("metrics", exporter.Addr().String()))
	}
	gctune.Tighten()
	o.Log.LogAttrs(ctx, slog.LevelInfo, "listening", about...)
	serve(ctx, listener)
	return nil
}
