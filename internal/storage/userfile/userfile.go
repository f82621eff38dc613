// Package userfile finds and reads the files in which users keep keys and settings for a store.
package userfile

import (
	"bytes"
	"errors"
	"os"
	"os/user"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Home returns the user's home folder. Debian's pg_ctlcluster starts a server with no HOME.
func Home() string {
	if home := os.Getenv("HOME"); home != "" {
		return home
	}
	if account, err := user.Current(); err == nil && account.HomeDir != "" {
		return account.HomeDir
	}
	return "/nonexistent" // never the working directory, which is the server's data directory
}

// Read returns a file's text in UTF-8, without byte order marks. A file that was made by
// joining others can have several.
func Read(path string) ([]byte, error) {
	raw, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return decode(raw)
}

func decode(raw []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	return bytes.ReplaceAll(text, []byte("\uFEFF"), nil), err
}

// Plain is Read for a library that wants a path. Only if Read would change the text is that the
// path of a private copy, which remove deletes. A file that cannot be read is left to the library.
func Plain(path string) (plain string, remove func(), err error) {
	raw, _ := os.ReadFile(path)
	text, err := decode(raw)
	if err != nil || bytes.Equal(text, raw) {
		return path, func() {}, err
	}
	file, err := os.CreateTemp("", "pgcinch-")
	if err != nil {
		return "", nil, err
	}
	remove = func() { _ = os.Remove(file.Name()) }
	_, err = file.Write(text)
	if err = errors.Join(err, file.Close()); err != nil {
		remove()
	}
	return file.Name(), remove, err
}
