// Package config reads pgcinch's configuration file. It knows the file's shape;
// the caller decides which settings exist. No error quotes a value, since any
// value may be a secret.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

const maxFileSize = 1 << 20

// File is a configuration file.
type File struct {
	// Path is absolute.
	Path string
	// Shared holds what stands outside the clusters, and applies to them all.
	Shared   Scope
	Clusters []*Cluster
}

// Cluster is one entry under `clusters`.
type Cluster struct {
	Name string
	// DataDirectory is absolute, or empty.
	DataDirectory string
	Scope
}

// Scope is the content of a cluster, or of the file's top level.
type Scope struct {
	Settings  []Setting
	variables []variable
}

// Setting gives a flag its values.
type Setting struct {
	// Command is the section that holds the setting, such as "wal receive", or empty.
	Command string
	Key     string
	Values  []string
	Line    int
}

// Read reads and checks a file.
func Read(path string) (*File, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	content, err := readSmallFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the configuration file %s: %w", path, err)
	}
	f := &File{Path: path}
	var document, extra yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return f, nil
	} else if err != nil {
		return nil, f.syntaxError(err)
	}
	if err := decoder.Decode(&extra); err == nil {
		return nil, f.Errorf(extra.Line, "a second document starts here; remove the ---")
	} else if !errors.Is(err, io.EOF) {
		return nil, f.syntaxError(err)
	}
	if top := document.Content[0]; !isEmpty(top) {
		err = f.readTopLevel(top)
	}
	return f, err
}

// readSmallFile leaves the path out of its errors.
func readSmallFile(path string) (content []byte, err error) {
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		content, err = io.ReadAll(io.LimitReader(file, maxFileSize+1))
	}
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		return nil, pathErr.Err
	}
	if len(content) > maxFileSize {
		return nil, errors.New("it is larger than 1 MiB")
	}
	return content, err
}

// Errorf returns an error that names a line of the file.
func (f *File) Errorf(line int, format string, args ...any) error {
	return fmt.Errorf("%s, line %d: %w", f.Path, line, fmt.Errorf(format, args...))
}

func (f *File) syntaxError(err error) error {
	cause := strings.TrimPrefix(err.Error(), "yaml: ")
	if strings.Contains(cause, "anchor") { // that message quotes the value
		cause = "a value starts with * or &"
	}
	return fmt.Errorf("%s, %s; the file must be YAML in UTF-8, indented with spaces, with 'single quotes' around values that hold special characters", f.Path, cause)
}

// Resolve makes a path from the file absolute. A relative one starts in the file's folder.
func (f *File) Resolve(path string) (string, error) {
	switch {
	case filepath.IsAbs(path):
		return path, nil
	case strings.HasPrefix(path, "~"), strings.HasPrefix(path, "$"):
		return "", errors.New("~ and $ are not expanded; write the whole path")
	}
	return filepath.Join(filepath.Dir(f.Path), path), nil
}

func (f *File) readTopLevel(top *yaml.Node) error {
	return f.eachEntry(top, func(key, value *yaml.Node) error {
		switch key.Value {
		case "clusters":
			return f.eachEntry(value, f.readCluster)
		case "data-directory":
			return f.Errorf(key.Line, "data-directory belongs to a cluster, under `clusters`")
		}
		return f.readEntry(&f.Shared, key, value)
	})
}

func (f *File) readCluster(name, body *yaml.Node) error {
	cluster := &Cluster{Name: name.Value}
	f.Clusters = append(f.Clusters, cluster)
	return f.eachEntry(body, func(key, value *yaml.Node) (err error) {
		if key.Value != "data-directory" {
			return f.readEntry(&cluster.Scope, key, value)
		}
		cluster.DataDirectory, err = f.path(key, value)
		return err
	})
}

func (f *File) readEntry(scope *Scope, key, value *yaml.Node) error {
	switch {
	case key.Value == "environment", key.Value == "environment-files":
		return f.eachEntry(value, func(name, value *yaml.Node) error {
			return f.readVariable(scope, name, value, key.Value == "environment-files")
		})
	case value.Kind == yaml.MappingNode:
		return f.eachEntry(value, func(flag, value *yaml.Node) error { return f.readSetting(scope, key.Value, flag, value) })
	}
	return f.readSetting(scope, "", key, value)
}

func (f *File) readSetting(scope *Scope, command string, key, value *yaml.Node) error {
	items := []*yaml.Node{value}
	if value.Kind == yaml.SequenceNode {
		items = value.Content
	}
	setting := Setting{Command: command, Key: key.Value, Line: key.Line}
	for _, item := range items {
		text, err := f.text(key, item)
		if err != nil {
			return err
		}
		setting.Values = append(setting.Values, text)
	}
	scope.Settings = append(scope.Settings, setting)
	return nil
}

// eachEntry visits the entries of a mapping, whose keys must be plain names, each given once.
func (f *File) eachEntry(mapping *yaml.Node, visit func(key, value *yaml.Node) error) error {
	if mapping.Kind != yaml.MappingNode {
		return f.Errorf(mapping.Line, "expected lines of the form `key: value`")
	}
	plainName := regexp.MustCompile(`^[\pL\pN_][\pL\pN_./ -]*$`)
	lines := map[string]int{}
	for i := 0; i < len(mapping.Content); i += 2 {
		key, value := mapping.Content[i], mapping.Content[i+1]
		if key.Kind != yaml.ScalarNode || !plainName.MatchString(key.Value) {
			return f.Errorf(key.Line, "expected `key: value`, with a key of letters, digits, plain spaces and _ . / -")
		}
		if first, repeated := lines[key.Value]; repeated {
			return f.Errorf(key.Line, "%s is already set on line %d", key.Value, first)
		}
		lines[key.Value] = key.Line
		if err := visit(key, value); err != nil {
			return err
		}
	}
	return nil
}

// text returns a single value exactly as it is written.
func (f *File) text(key, value *yaml.Node) (string, error) {
	switch {
	case value.Anchor != "" || value.Kind == yaml.AliasNode || value.Style&yaml.TaggedStyle != 0:
		return "", f.Errorf(value.Line, "the value of %s starts with &, * or !; put it in single quotes", key.Value)
	case value.Kind != yaml.ScalarNode:
		return "", f.Errorf(value.Line, "%s takes a plain value; put one that starts with [ or { in single quotes", key.Value)
	case isEmpty(value) || value.Value == "":
		return "", f.Errorf(key.Line, "%s has no value; give it one, or remove the line", key.Value)
	case value.Style == 0 && strings.IndexAny(value.Value, "‘’“”\u00A0") == 0:
		return "", f.Errorf(value.Line, "the value of %s starts with a curly quote or a no-break space; use plain ones", key.Value)
	}
	return value.Value, nil
}

func (f *File) path(key, value *yaml.Node) (string, error) {
	path, err := f.text(key, value)
	if err != nil {
		return "", err
	}
	if path, err = f.Resolve(path); err != nil {
		return "", f.Errorf(value.Line, "%s: %w", key.Value, err)
	}
	return path, nil
}

func isEmpty(node *yaml.Node) bool { return node.ShortTag() == "!!null" }
