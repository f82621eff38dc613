package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// refuseRepeats fails if the command line gives two values to a flag that keeps
// only the last. The message leaves the values out, since they may hold a password.
func refuseRepeats(cmd *cobra.Command, args []string) error {
	_, args, err := cmd.Root().Find(args)
	if err != nil {
		return err
	}
	given := map[string]string{}
	var repeated *pflag.Flag
	err = cmd.Flags().ParseAll(args, func(flag *pflag.Flag, value string) error {
		if earlier, seen := given[flag.Name]; seen && earlier != value && !collects(flag) {
			repeated = flag
		}
		given[flag.Name] = value
		return nil
	})
	if repeated == nil {
		return err
	}
	name := "--" + repeated.Name
	if repeated.Shorthand != "" {
		name += " (-" + repeated.Shorthand + ")"
	}
	return fmt.Errorf("%s is given more than once, with different values; give it once", name)
}

// collects reports whether a flag keeps every value: it is one of pflag's lists,
// or its help says that it may be repeated.
func collects(flag *pflag.Flag) bool {
	_, isList := flag.Value.(pflag.SliceValue)
	return isList || strings.Contains(flag.Usage, "may be repeated")
}
