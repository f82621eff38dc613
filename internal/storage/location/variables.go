package location

import (
	"os/user"
	"slices"
	"strings"
)

// Variables returns those of an environment's variables by which a store may be reached, or none if it names no store's.
func Variables(environment []string) []string {
	with := func(prefixes ...string) []string {
		return slices.DeleteFunc(slices.Clone(environment), func(variable string) bool {
			name, value, _ := strings.Cut(variable, "=")
			isPlain := strings.Trim(strings.ToUpper(name), "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == ""
			return value == "" || !isPlain || !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(strings.ToUpper(variable), prefix) })
		})
	}
	found := with("AWS_", "AZURE_", "IDENTITY_", "GOOGLE_", "GCE_", "STORAGE_EMULATOR_HOST=", "SSH_AUTH_SOCK=", "HTTP_PROXY=", "HTTPS_PROXY=", "NO_PROXY=", "SSL_CERT_")
	// The home folder has the clouds' files, and a server finds only its user's own.
	if self, err := user.Current(); err != nil || !slices.Contains(environment, "HOME="+self.HomeDir) {
		found = append(found, with("HOME=")...)
	}
	if len(found) == 0 {
		return nil
	}
	return append(found, with("PATH=")...) // for a program that gives credentials
}
