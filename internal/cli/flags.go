package cli

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/pgcinch/pgcinch/walcodec"
)

// applyEnvironment gives each flag that is not on the command line the value of
// its PGCINCH_* variable.
func applyEnvironment(flags *pflag.FlagSet) error {
	var errs []error
	flags.VisitAll(func(flag *pflag.Flag) {
		// These two are requests, not settings, and images often set PGCINCH_VERSION.
		if flag.Changed || flag.Name == "help" || flag.Name == "version" {
			return
		}
		variable := "PGCINCH_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := os.Getenv(variable); value != "" {
			if err := flag.Value.Set(value); err != nil {
				errs = append(errs, fmt.Errorf("invalid value %q in %s: %w", value, variable, err))
			}
		}
	})
	return errors.Join(errs...)
}

func addMetricsFlag(flags *pflag.FlagSet, address *string) {
	flags.StringVar(address, "metrics", "", "serve Prometheus metrics and /healthz at this `HOST:PORT`")
}

// codecFlags are the flags that tune the codec.
type codecFlags struct {
	level   levelValue
	threads int
}

func newCodecFlags(flags *pflag.FlagSet) *codecFlags {
	c := &codecFlags{level: levelValue(walcodec.Default)}
	flags.VarP(countValue{&c.threads, 0, math.MaxUint16}, "threads", "T", "use at most `N` cores; 0 for all")
	return c
}

func (c *codecFlags) addLevel(flags *pflag.FlagSet) {
	flags.Var(&c.level, "level", "how hard to compress: fast, default or max")
	flags.Lookup("level").DefValue = "" // or help would say "default default"
}

func (c *codecFlags) options() []walcodec.Option {
	return []walcodec.Option{walcodec.WithLevel(walcodec.Level(c.level)), walcodec.WithThreads(c.threads)}
}
