package config

import (
	"errors"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// variable is an entry of `environment`, or of `environment-files`.
type variable struct {
	name, value string
	inFile      bool // value is the path of a file that holds the value
	line        int
}

func (f *File) readVariable(scope *Scope, name, value *yaml.Node, inFile bool) (err error) {
	v := variable{name: name.Value, inFile: inFile, line: name.Line}
	if strings.HasPrefix(v.name, "PGCINCH_") {
		return f.Errorf(v.line, "%s is pgcinch's own; set it by its flag's name, outside the environment", v.name)
	}
	if i := slices.IndexFunc(scope.variables, func(other variable) bool { return other.name == v.name }); i >= 0 {
		return f.Errorf(v.line, "%s is already set on line %d", v.name, scope.variables[i].line)
	}
	if inFile {
		v.value, err = f.path(name, value)
	} else {
		v.value, err = f.text(name, value)
	}
	scope.variables = append(scope.variables, v)
	return err
}

// SetEnvironment gives this process the scope's variables, except those that it already has.
func (f *File) SetEnvironment(scope Scope) error {
	for _, v := range scope.variables {
		if os.Getenv(v.name) != "" {
			continue
		}
		value := v.value
		if v.inFile {
			var err error
			// The error leaves the path out, in case the secret itself was put in its place.
			if value, err = readSecret(v.value); err != nil {
				return f.Errorf(v.line, "cannot read the file for %s: %w", v.name, err)
			}
		}
		if os.Setenv(v.name, value) != nil {
			return f.Errorf(v.line, "the value of %s holds a zero byte; save it as UTF-8", v.name)
		}
	}
	return nil
}

// readSecret returns a file's text without its byte-order mark and final line ends.
func readSecret(path string) (string, error) {
	content, err := readSmallFile(path)
	if err == nil {
		content, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	}
	secret := strings.TrimRight(string(content), "\r\n")
	if err == nil && secret == "" {
		err = errors.New("it is empty")
	}
	return secret, err
}
