package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// givenKey marks a flag that a variable has set.
const givenKey = "given"

// isGiven reports whether a flag has its value from the command line or a
// variable, and not from the configuration file or its default.
func isGiven(flag *pflag.Flag) bool {
	return flag != nil && (flag.Changed || flag.Annotations[givenKey] != nil)
}

func setGiven(cmd *cobra.Command, name, value string) error {
	flags := cmd.Flags()
	return errors.Join(flags.Lookup(name).Value.Set(value), flags.SetAnnotation(name, givenKey, []string{}))
}

// applyVariables gives each flag that is not on the command line the value of its variable.
func applyVariables(cmd *cobra.Command) error {
	var errs []error
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		// These two are requests, not settings, and images often set PGCINCH_VERSION.
		if flag.Changed || flag.Name == "help" || flag.Name == "version" {
			return
		}
		for _, variable := range variablesOf(cmd, flag.Name) {
			if value := os.Getenv(variable); value != "" {
				if err := setGiven(cmd, flag.Name, value); err != nil {
					errs = append(errs, fmt.Errorf("invalid value %q in %s: %w", value, variable, err))
				}
				return
			}
		}
	})
	return errors.Join(errs...)
}

// variablesOf returns a flag's variables, the one that wins first. For `wal push --codec`
// they are PGCINCH_WAL_PUSH_CODEC, PGCINCH_WAL_CODEC and PGCINCH_CODEC.
func variablesOf(cmd *cobra.Command, flag string) (names []string) {
	underscores := strings.NewReplacer(" ", "_", "-", "_")
	for ; cmd != nil; cmd = cmd.Parent() {
		names = append(names, strings.ToUpper(underscores.Replace(cmd.CommandPath()+" "+flag)))
	}
	return names
}
