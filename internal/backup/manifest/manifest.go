// Package manifest is the format in which a backup says where its bytes are. It reads and stores nothing itself.
//
// A Summary points to a Root, and that to the parts of a table of Files. A file is cut into
// Chunks, each a short chain of pieces in bundles. What has not changed is shared with earlier
// backups at every level. docs/formats/backup.md specifies it all.
package manifest

import (
	"crypto/sha256"
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// ChunkSize is the length of every chunk of a file but its last.
const ChunkSize = 4 << 20

// Limits of the format.
const (
	// MaxInline is how many chunks a file can have in its entry. A longer one has a map of its own.
	MaxInline = 4
	MaxLinks  = 16
	// MaxPiece bounds a piece, both as it is stored and unpacked.
	MaxPiece = 64 << 20
	// MaxFileSize keeps a file's map within MaxPiece. The server's own files have at most 1 GiB.
	MaxFileSize = 512 << 30
	maxPath     = 4096
)

// Hash is the first half of a SHA-256.
type Hash [16]byte

// HashOf returns the hash of content.
func HashOf(content []byte) Hash {
	sum := sha256.Sum256(content)
	return Hash(sum[:len(Hash{})])
}

// Bundle names an object that holds pieces.
type Bundle struct {
	// Run is the backup that wrote it, whether or not that was finished.
	Run    ID
	Number uint32
}

// Ref is where a piece is. The zero value is none.
type Ref struct {
	Bundle
	Offset, Length uint32
}

// End returns the offset after the piece.
func (r Ref) End() int64 { return int64(r.Offset) + int64(r.Length) }

// Part is a piece of the manifest itself, with the hash of what it unpacks to.
type Part struct {
	Ref
	Hash Hash
}

// Link is one coding in a chunk's chain.
type Link struct {
	Ref
	// Pages is how many pages it codes, which is about what it costs to decode.
	Pages uint32
}

// Chunk is a stretch of a file.
type Chunk struct {
	Hash Hash
	// Links are a whole version, and then differences, each from the version before it.
	Links []Link
	// PageHashes lets a host that cannot decrypt the chunk find its changed pages.
	PageHashes Ref
}

// Kind is a kind of File.
type Kind uint8

// The kinds. They reach disk.
const (
	Regular Kind = iota
	Folder
	// The others are configuration from outside the data directory. Their paths are absolute.
	MainConfig
	HBAConfig
	IdentConfig
	IncludedConfig
)

// IsOutside reports whether a file of this kind lay outside the data directory.
func (k Kind) IsOutside() bool { return k >= MainConfig }

// File is an entry of the table.
type File struct {
	Path string
	Kind Kind
	Size int64
	// Chunks are those of a short file. Map has those of a long one.
	Chunks []Chunk
	Map    Part
}

// ChunkCount follows from the size.
func (f *File) ChunkCount() int { return int((f.Size + ChunkSize - 1) / ChunkSize) }

// ChunkLength returns the length of the chunk with an index.
func (f *File) ChunkLength(i int) int { return int(min(ChunkSize, f.Size-int64(i)*ChunkSize)) }

// HasMap reports whether the file's chunks are in its Map.
func (f *File) HasMap() bool { return f.ChunkCount() > MaxInline }

// Check refuses an entry that could lead a restore outside its destination, or that breaks a limit.
func (f *File) Check() error {
	relative, absolute := strings.CutPrefix(f.Path, "/")
	switch {
	case f.Kind > IncludedConfig:
		return fmt.Errorf("%q is of an unknown kind", f.Path)
	case absolute != f.Kind.IsOutside() || !filepath.IsLocal(relative) || relative == "." || path.Clean(f.Path) != f.Path ||
		strings.Contains(f.Path, "\x00") || len(f.Path) > maxPath:
		return fmt.Errorf("%.200q is not a plain path inside the cluster", f.Path)
	case f.Size < 0 || f.Size > MaxFileSize || f.Kind == Folder && f.Size != 0:
		return fmt.Errorf("%q has %d bytes, and the limit for a file is 512 GiB", f.Path, f.Size)
	}
	return nil
}

// Tablespace is a link in pg_tblspc.
type Tablespace struct {
	OID      uint32
	Location string
}

// Root holds what differs in every backup, and points to the rest.
type Root struct {
	// Label and Control are backup_label and pg_control.
	Label, Control string
	// DataDir is where the cluster lay, if that is known.
	DataDir     string
	GroupAccess bool
	Tablespaces []Tablespace
	// Table lists the parts that hold the files, in the order of their paths.
	Table Part
}

// partFiles is how many files a part of the table has on average.
const partFiles = 32

// SplitTable cuts files, which are in order, into parts. The cuts depend on the
// paths alone, so a change to one file leaves all other parts as they were.
func SplitTable(files []*File) (parts [][]*File) {
	start := 0
	for i, f := range files {
		if xxhash.Sum64String(f.Path)%partFiles == 0 || i-start >= 16*partFiles || i == len(files)-1 {
			parts, start = append(parts, files[start:i+1]), i+1
		}
	}
	return parts
}

// Progress is a chunk that a bundle holds. A bundle ends with these, so that the run after a killed one can build on it.
type Progress struct {
	Path  string
	Index uint32
	Chunk Chunk
}
