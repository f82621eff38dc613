package cli

import (
	"math"

	"github.com/spf13/pflag"

	"github.com/pgcinch/pgcinch/walcodec"
)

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
