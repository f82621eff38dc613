package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/pgcinch/pgcinch/internal/gpfdist"
	"github.com/pgcinch/pgcinch/internal/sys/metrics"
)

// Arguments returns what Main is to run for a process's whole command line. A
// binary named gpfdist is that command.
func Arguments(commandLine []string) []string {
	if filepath.Base(commandLine[0]) == "gpfdist" {
		return append([]string{"gpfdist"}, commandLine[1:]...)
	}
	return commandLine[1:]
}

func newGpfdist() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "gpfdist [flags]",
		Short: "Serve files to the external tables of Greenplum and Cloudberry",
		Long: `Serve files to the external tables of Greenplum and Cloudberry.

It takes the flags of their gpfdist, and is that program when the binary is linked
under its name. Without --ssl, anyone who reaches the port can read and write in
the served folder.`,
		Example: "  pgcinch gpfdist -d /data/load -p 8081 --compress-level auto",
		Args:    arguments(),
	}
	flags := newGpfdistFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if flags.version {
			_, err := fmt.Printf("gpfdist version %q\n", "pgcinch "+version())
			return err
		}
		config, err := flags.config()
		if err != nil {
			return usageError(cmd, err)
		}
		return serveGpfdist(untilStopped(cmd.Context()), config, flags)
	}
	return cmd
}

func serveGpfdist(ctx context.Context, config gpfdist.Config, flags *gpfdistFlags) error {
	log := os.Stdout
	if flags.logFile != "" {
		path, err := config.Resolve(flags.logFile)
		if err == nil {
			log, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		}
		if err != nil {
			return fmt.Errorf("cannot open the log: %w", err)
		}
	}
	config.Log = newLogger(log, flags.logLevel())
	server, err := gpfdist.Listen(config)
	if err != nil {
		return err
	}
	if flags.metrics != "" {
		exporter, err := metrics.Serve(flags.metrics, server.Metrics(), nil)
		if err != nil {
			return err
		}
		defer exporter.Close()
	}
	fmt.Println(server.ReadyLine())
	if err = server.Serve(ctx); errors.Is(err, context.Canceled) {
		if flags.cleanStop {
			return nil
		}
		return errors.New("gpfdist was stopped by a signal") // the C server's status is 1 too
	}
	return err
}
