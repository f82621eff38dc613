package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pgcinch/pgcinch/internal/cli/config"
)

// This file applies the configuration file. Its keys are the flags' names, and it
// reaches the commands that have --archive, so a new flag or command needs nothing here.

func usesArchive(cmd *cobra.Command) bool { return cmd.Flags().Lookup("archive") != nil }

// addConfigFlags gives --config and --cluster to the commands under cmd that use an archive.
func addConfigFlags(cmd *cobra.Command) {
	if usesArchive(cmd) {
		cmd.Flags().String("config", "", "read settings from `FILE`; unless set, ~/.config/pgcinch/pgcinch.yaml or /etc/pgcinch/pgcinch.yaml")
		cmd.Flags().String("cluster", "", "use the settings of the cluster `NAME` in that file")
	}
	for _, inner := range cmd.Commands() {
		addConfigFlags(inner)
	}
}

// applyConfigFile sets the flags that are not given. It leaves the file's absolute
// path in --config, and the chosen cluster in --cluster, both as if they were given.
func applyConfigFile(cmd *cobra.Command) error {
	if !usesArchive(cmd) {
		return nil
	}
	path := valueOf(cmd, "config")
	if path == "" {
		path = config.DefaultPath()
	}
	if path == "" {
		if name := valueOf(cmd, "cluster"); name != "" {
			return fmt.Errorf("there is no configuration file in which to find the cluster %q; name it with --config", name)
		}
		return nil
	}
	file, err := config.Read(path)
	if err != nil {
		return err
	}
	if err := checkSettings(file); err != nil {
		return err
	}
	cluster, err := chooseCluster(cmd, file)
	if err != nil {
		return err
	}
	return errors.Join(setGiven(cmd, "config", file.Path), setGiven(cmd, "cluster", cluster.Name),
		file.SetEnvironment(cluster.Scope), file.SetEnvironment(file.Shared),
		applySettings(cmd, file, cluster.Settings, file.Shared.Settings))
}

func valueOf(cmd *cobra.Command, flag string) string { return cmd.Flags().Lookup(flag).Value.String() }

// chooseCluster returns an empty cluster if the command can do without one.
func chooseCluster(cmd *cobra.Command, file *config.File) (*config.Cluster, error) {
	if name := valueOf(cmd, "cluster"); name != "" {
		return file.Named(name)
	}
	dirs := []string{"."} // the server runs its commands in the data directory
	if flag := cmd.Flags().ShorthandLookup("D"); isGiven(flag) {
		dirs = []string{flag.Value.String(), "."}
	}
	for _, dir := range dirs {
		if cluster, err := file.At(dir); cluster != nil || err != nil {
			return cluster, err
		}
	}
	if cluster := file.Only(); cluster != nil {
		return cluster, nil
	}
	hasInput := isGiven(cmd.Flags().Lookup("archive")) || cmd.Name() == "analyze" && cmd.Flags().NArg() > 0
	if hasInput || len(file.Clusters) == 0 {
		return &config.Cluster{}, nil
	}
	here, _ := filepath.Abs(dirs[0]) // only for the message
	return nil, fmt.Errorf("no cluster in %s has the data-directory %s; choose with --cluster among: %s", file.Path, here, file.ClusterNames())
}

// checkSettings tries every setting on a spare tree of commands, so that a mistake
// in the settings for a restore shows long before the restore.
func checkSettings(file *config.File) error {
	settings := slices.Clone(file.Shared.Settings)
	if i := slices.IndexFunc(settings, func(s config.Setting) bool { return s.Key == "archive" }); i >= 0 && len(file.Clusters) > 0 {
		return file.Errorf(settings[i].Line, "each cluster needs an archive of its own; move this line into one")
	}
	for _, cluster := range file.Clusters {
		settings = append(settings, cluster.Settings...)
	}
	spare := Commands()
	for _, s := range settings {
		flag, err := flagOf(spare, s)
		if err == nil {
			err = setFromFile(flag, file, s)
		}
		if err != nil {
			return file.Errorf(s.Line, "%w", err)
		}
	}
	return nil
}

func isConnectionKey(key string) bool {
	return slices.Contains([]string{"dbname", "host", "port", "username"}, key)
}

// flagOf returns the flag that defines a setting. Outside a command's section only
// those of push and fetch, and the connection's, are allowed: they describe the
// cluster, whereas a name such as older-than changes its meaning with the command.
func flagOf(root *cobra.Command, s config.Setting) (*pflag.Flag, error) {
	commands := []string{"wal push", "wal fetch"}
	if s.Command != "" {
		commands = []string{s.Command}
	} else if isConnectionKey(s.Key) {
		commands = []string{"wal receive"}
	}
	for _, name := range commands {
		cmd, _, _ := root.Find(strings.Fields(name))
		if sectionOf(cmd) != name || !usesArchive(cmd) {
			return nil, fmt.Errorf("unknown section %q above this line; a section is `clusters`, `environment`, `environment-files`, or a command that has --archive", name)
		}
		if flag := settableFlag(cmd, s.Key); flag != nil {
			return flag, nil
		}
	}
	if sections := sectionsWith(root, s.Key); len(sections) > 0 {
		return nil, fmt.Errorf("%s belongs in the section of its command: `%s:`", s.Key, strings.Join(sections, ":` or `"))
	}
	return nil, fmt.Errorf("unknown key %q; the keys are the long names of flags, without the dashes in front", s.Key)
}

func sectionOf(cmd *cobra.Command) string {
	return strings.TrimPrefix(cmd.CommandPath(), cmd.Root().Name()+" ")
}

func sectionsWith(cmd *cobra.Command, key string) (sections []string) {
	if usesArchive(cmd) && settableFlag(cmd, key) != nil {
		sections = append(sections, sectionOf(cmd))
	}
	for _, inner := range cmd.Commands() {
		sections = append(sections, sectionsWith(inner, key)...)
	}
	return sections
}

func settableFlag(cmd *cobra.Command, name string) *pflag.Flag {
	flag := cmd.Flags().Lookup(name)
	if flag == nil || flag.Hidden || name == "help" || name == "config" || name == "cluster" {
		return nil
	}
	return flag
}

// applySettings gives each flag its value from the first scope that has one.
// Within a scope, the command's section comes first.
func applySettings(cmd *cobra.Command, file *config.File, scopes ...[]config.Setting) error {
	done := map[string]bool{}
	for _, settings := range scopes {
		for _, section := range []string{sectionOf(cmd), ""} {
			for _, s := range settings {
				if s.Command != section || done[s.Key] || !takesSetting(cmd, s) {
					continue
				}
				done[s.Key] = true
				if err := setFromFile(cmd.Flags().Lookup(s.Key), file, s); err != nil {
					return file.Errorf(s.Line, "%w", err)
				}
			}
		}
	}
	return nil
}

// takesSetting reports whether cmd has a flag with the setting's meaning, and nothing overrides it.
func takesSetting(cmd *cobra.Command, s config.Setting) bool {
	flag := settableFlag(cmd, s.Key)
	if flag == nil {
		return false
	}
	overriding := []string{s.Key}
	switch {
	case s.Key == "recipient", s.Key == "recipients-file": // or a new key would be added to the old one
		if s.Command == "" && cmd.Name() == "copy" { // these are the source's keys, and its flags name the destination's
			return false
		}
		overriding = []string{"recipient", "recipients-file", "decrypt"}
	case isConnectionKey(s.Key):
		if s.Command == "" && cmd.Flags().Lookup("dbname") == nil {
			return false
		}
		overriding = append(overriding, "dbname")
	}
	for _, name := range overriding {
		if other := cmd.Flags().Lookup(name); isGiven(other) && (other == flag || other.Value.String() != other.DefValue) {
			return false
		}
	}
	defining, err := flagOf(cmd.Root(), s)
	return err == nil && defining.Value.Type() == flag.Value.Type()
}

func setFromFile(flag *pflag.Flag, file *config.File, s config.Setting) (err error) {
	// A cluster's list of archives reaches every command. Those that take one use the first.
	if isArchives := s.Key == "archive" && s.Command == ""; len(s.Values) != 1 && !collects(flag) && !isArchives {
		return fmt.Errorf("%s takes one value, not a list", s.Key)
	}
	for _, value := range s.Values {
		if flag.Value.Type() == "bool" {
			words := map[string]string{"on": "true", "yes": "true", "off": "false", "no": "false"}
			if flag.Value.Set(cmp.Or(words[strings.ToLower(value)], value)) != nil {
				return fmt.Errorf("invalid value for %s: give true or false", s.Key)
			}
			continue
		}
		if isPath(flag, value) {
			value, err = file.Resolve(value)
		}
		if err == nil {
			err = flag.Value.Set(value)
		}
		if err != nil {
			return fmt.Errorf("invalid value for %s: %w", s.Key, err)
		}
	}
	return nil
}

// isPath reports whether a flag's value names a local file, going by the word for it in the flag's help.
func isPath(flag *pflag.Flag, value string) bool {
	switch word, usage := pflag.UnquoteUsage(flag); word {
	case "FILE", "DIR", "PGDATA":
		return value != "" && value != "-" && (value != "none" || !strings.Contains(usage, "or none"))
	case "URL":
		firstName, _, _ := strings.Cut(value, "/")
		return value != "" && !strings.Contains(firstName, ":") && !strings.HasSuffix(flag.Name, "endpoint")
	}
	return false
}

// commandLike returns this program's path and the arguments that make another command, run
// in any folder and with no variables, use the archive as cmd does. They name the configuration
// file and the cluster, and repeat only the flags that did not come from that file.
func commandLike(cmd *cobra.Command, other ...string) ([]string, error) {
	program, programErr := os.Executable()
	found, _, err := cmd.Root().Find(other)
	if err = cmp.Or(err, programErr); err != nil {
		return nil, err
	}
	args := append([]string{program}, other...)
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		same := found.Flags().Lookup(flag.Name)
		if !isGiven(flag) || same == nil || same.Hidden || same.Value.Type() != flag.Value.Type() {
			return
		}
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(interface{ GetSlice() []string }); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			switch {
			case isPath(flag, value):
				absolute, absErr := filepath.Abs(value)
				value, err = absolute, cmp.Or(err, absErr)
			case value == "" && flag.Value.Type() == "TIME":
				value = "0s" // which help leaves out
			case value == "" && flag.Name == "cluster":
				continue
			}
			if flag.NoOptDefVal != "" {
				args = append(args, "--"+flag.Name+"="+value)
			} else {
				args = append(args, "--"+flag.Name, value)
			}
		}
	})
	return args, err
}
