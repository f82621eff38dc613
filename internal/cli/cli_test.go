package cli

import (
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// leaves returns the commands that do something.
func leaves(cmd *cobra.Command) (all []*cobra.Command) {
	if !cmd.HasSubCommands() {
		return []*cobra.Command{cmd}
	}
	for _, inner := range cmd.Commands() {
		all = append(all, leaves(inner)...)
	}
	return all
}

func TestEveryCommandHasExamplesWhoseFlagsExist(t *testing.T) {
	for _, cmd := range leaves(Commands()) {
		_, example, found := strings.Cut(cmd.Example, cmd.CommandPath())
		if !found {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		quoted := regexp.MustCompile(`'[^'\n]*'`)
		for _, flag := range regexp.MustCompile(` --([a-z0-9-]+)`).FindAllStringSubmatch(quoted.ReplaceAllString(example, ""), -1) {
			if cmd.Flags().Lookup(flag[1]) == nil {
				t.Errorf("an example of %s has the unknown flag %s", cmd.CommandPath(), flag[1])
			}
		}
	}
}

func TestHelpNamesEachFlagsValueInCapitals(t *testing.T) {
	for _, cmd := range leaves(Commands()) {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if value, _ := pflag.UnquoteUsage(flag); !flag.Hidden && value != strings.ToUpper(value) {
				t.Errorf("%s --%s takes a %q", cmd.CommandPath(), flag.Name, value)
			}
		})
	}
}

func TestSizes(t *testing.T) {
	for text, want := range map[string]sizeValue{
		"4096": 4096, "512kB": 512 << 10, "64MB": 64 << 20, "8589934591GB": 1<<63 - 1<<30,
		"1.5GB": 3 << 29, "1TB": 1 << 40, "64 MiB": 64 << 20, "64m": 64 << 20, "10B": 10,
		"": -1, "MB": -1, "-1": -1, "1,5GB": -1, "1XB": -1, "8589934592GB": -1,
	} {
		got := sizeValue(-1)
		if err := got.Set(text); got != want || (err != nil) != (want == -1) {
			t.Errorf("%q: got %d, %v; want %d", text, got, err, want)
		}
	}
}
