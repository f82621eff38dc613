package storage

import (
	"fmt"
	"strings"
)

// CheckName refuses a name that could lead out of a store, or that stores would read differently.
func CheckName(name string) error {
	for part := range strings.SplitSeq(name, "/") {
		if part == "" || part == "." || part == ".." {
			return fmt.Errorf("%q is not a valid name for a stored file", name)
		}
	}
	return nil
}

// SplitPrefix parts the prefix of a listing into the folder to read, which is empty or
// ends in a slash, and the start of the names in it.
func SplitPrefix(prefix string) (folder, start string, err error) {
	slash := strings.LastIndexByte(prefix, '/')
	if slash < 0 {
		return "", prefix, nil
	}
	return prefix[:slash+1], prefix[slash+1:], CheckName(prefix[:slash])
}

// SortsAfter reports whether a listing that starts after the given name has the object.
func (o Object) SortsAfter(name string) bool {
	if o.Folder {
		return o.Name+"/" > name
	}
	return o.Name > name
}
