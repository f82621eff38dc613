package cli

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/spf13/pflag"

	"github.com/pgcinch/pgcinch/internal/gpfdist"
)

// gpfdistFlags are the C server's flags, each with a long name too, and a few more.
type gpfdistFlags struct {
	settings                                       gpfdist.Config
	timeout, closeDelay, keep, protocol            int
	compress, verbose, veryVerbose, terse, version bool
	cleanStop                                      bool
	logFile, metrics                               string
}

func newGpfdistFlags(flags *pflag.FlagSet) *gpfdistFlags {
	g := &gpfdistFlags{}
	c := &g.settings
	number := func(target *int, name, short string, value, lowest, highest int, usage string) {
		*target = value
		flags.VarP(countValue{target, lowest, highest}, name, short, usage)
	}
	flags.SortFlags = false
	flags.StringVarP(&c.Dir, "dir", "d", ".", "serve the folder `DIR`")
	number(&c.Port, "port", "p", 8080, 1, 65535, "listen on this `PORT`")
	number(&c.LastPort, "last-port", "P", 0, 1, 65535, "take the first free port from -p to this `PORT`")
	flags.StringVarP(&c.Bind, "bind", "b", "", "listen on this `HOST` only")
	flags.BoolVar(&g.compress, "compress", false, "send rows with zstd, at level 3, to segments that offer it")
	flags.Func("compress-level", "compress at this `LEVEL`: 1 to 9, or auto", func(text string) (err error) {
		c.Level, err = gpfdist.ParseLevel(text)
		return err
	})
	flags.BoolVar(&c.CompressWrites, "compress-writes", false, "accept zstd from writable tables; some segments then fail on small batches")
	number(&c.Threads, "multi_thread", "", 0, 0, 256, "compress on `N` threads, not on all cores")
	number(&c.MaxRow, "max-row", "m", 0, 32<<10, gpfdist.MaxRow, "refuse rows longer than this many `BYTES`, not than 256 MiB")
	flags.BoolVar(&c.MultilineRows, "multiline-rows", false, "send rows of any number of lines, even if a stray quote seems to have joined them")
	flags.BoolVar(&c.Verbatim, "verbatim", false, "for binary formats: keep byte-order marks, and add no newline between files")
	flags.BoolVar(&c.FollowSymlinks, "follow-symlinks", false, "follow symbolic links out of the folder")
	flags.StringVarP(&c.Files, "files", "f", "", "serve this `LIST` of patterns, whatever the URL says")
	flags.StringVarP(&c.Transforms, "config", "c", "", "read transforms from this YAML `FILE`")
	flags.StringVar(&c.TLSDir, "ssl", "", "speak HTTPS, with server.crt, server.key and root.crt from `DIR`")
	flags.Func("ssl_verify_peer", "demand a client certificate (`SWITCH`: on, the default, or off)", func(text string) error {
		if c.AnyClient = text == "off"; !c.AnyClient && text != "on" {
			return errors.New("give on or off")
		}
		return nil
	})
	flags.BoolVarP(&c.Sync, "sync", "S", false, "open output files with O_SYNC")
	number(&g.closeDelay, "wait", "w", 0, 0, 7200, "keep an output pipe or transform open this many `SECONDS` for late segments")
	number(&g.timeout, "timeout", "t", 5, 0, 7200, "wait this many `SECONDS` for a request's head; 0 for ever")
	number(&g.keep, "keep", "k", int(gpfdist.DefaultKeep.Seconds()), 300, 86400, "keep an idle session this many `SECONDS`")
	number(&c.MaxConnections, "max-connections", "", gpfdist.DefaultMaxConnections, 1, 1<<20, "refuse more than `N` connections")
	number(&c.MaxSessions, "max-sessions", "", gpfdist.DefaultMaxSessions, 1, 1<<16, "refuse more than `N` open sessions")
	addMetricsFlag(flags, &g.metrics)
	flags.BoolVar(&g.cleanStop, "clean-stop", false, "exit with status 0, not 1, when stopped by SIGTERM or SIGINT")
	flags.StringVarP(&g.logFile, "log", "l", "", "append the log to this `FILE`, not to standard output")
	flags.BoolVarP(&g.terse, "terse", "s", false, "log only failures")
	flags.BoolVarP(&g.verbose, "verbose", "v", false, "log every request")
	flags.BoolVarP(&g.veryVerbose, "very-verbose", "V", false, "log every request's headers")
	flags.BoolVar(&g.version, "version", false, "print the version")
	flags.BoolP("help", "?", false, "print this help")

	number(&g.protocol, "protocol", "g", -1, 0, 1, "")
	number(new(int), "backlog", "z", 0, 16, 512, "")
	number(new(int), "sslclean", "", 0, 0, 1<<30, "")
	hidden := []string{"protocol", "backlog", "sslclean"}
	for _, short := range []string{"q", "x", "h"} {
		hidden = append(hidden, "retired-"+short)
		flags.BoolFuncP("retired-"+short, short, "", func(string) error {
			return errors.New("gpfdist has retired this flag; declare the format in CREATE EXTERNAL TABLE")
		})
	}
	for _, name := range hidden {
		flags.Lookup(name).Hidden = true
	}
	return g
}

func (g *gpfdistFlags) config() (gpfdist.Config, error) {
	c := g.settings
	if g.timeout == 1 {
		return c, errors.New("-t takes 0, or from 2 to 7200")
	}
	if c.LastPort != 0 && c.LastPort < c.Port {
		return c, fmt.Errorf("the last port, -P %d, is below the first, -p %d", c.LastPort, c.Port)
	}
	var watchdog int
	if text := os.Getenv("GPFDIST_WATCHDOG_TIMER"); text != "" {
		if err := (countValue{&watchdog, 0, 1 << 30}).Set(text); err != nil {
			return c, fmt.Errorf("invalid value %q in GPFDIST_WATCHDOG_TIMER: %w", text, err)
		}
	}
	if g.compress || c.CompressWrites || c.Threads > 0 {
		c.Level = cmp.Or(c.Level, gpfdist.DefaultLevel)
	}
	if g.protocol >= 0 {
		c.Protocol = &g.protocol
	}
	seconds := func(n int) time.Duration { return time.Duration(n) * time.Second }
	c.HeadTimeout, c.CloseDelay, c.Keep, c.Watchdog = seconds(g.timeout), seconds(g.closeDelay), seconds(g.keep), seconds(watchdog)
	c.Version = "pgcinch " + version()
	return c, nil
}

func (g *gpfdistFlags) logLevel() slog.Level {
	switch {
	case g.veryVerbose:
		return gpfdist.LogHeaders
	case g.verbose:
		return slog.LevelDebug
	case g.terse:
		return slog.LevelWarn
	}
	return slog.LevelInfo
}
