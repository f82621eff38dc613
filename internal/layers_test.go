// Package internal has only the test that holds the direction of imports.
package internal

import (
	"os/exec"
	"strings"
	"testing"
)

// layers are as in ARCHITECTURE.md, from the top. A package may import from its own
// folder, and from any layer below. Folders that share a layer know nothing of each other.
var layers = [][]string{
	{"cmd", "packaging"},
	{"internal/cli"},
	{"internal/backup"},
	{"internal/wal"},
	{"internal/link", "internal/gpfdist"},
	{"internal/archive"},
	{"internal/storage"},
	{"walcodec", "journal"},
	{"internal/compress"},
	{"internal/pg"},
	{"internal/sys"},
}

const module = "github.com/pgcinch/pgcinch/"

func layerOf(path string) (layer int, folder string) {
	for layer, folders := range layers {
		for _, folder := range folders {
			if strings.HasPrefix(path+"/", module+folder+"/") {
				return layer, folder
			}
		}
	}
	return -1, ""
}

func TestImportsPointDown(t *testing.T) {
	out, err := exec.Command("go", "list", "-f", `{{if .GoFiles}}{{.ImportPath}} {{join .Imports " "}}{{end}}`, module+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	checked := 0
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		if len(paths) == 0 || strings.Contains(paths[0], "/testutil/") || strings.HasSuffix(paths[0], "/storagetest") {
			continue
		}
		own, ownFolder := layerOf(paths[0])
		if own < 0 {
			t.Errorf("%s is in no layer", paths[0])
		}
		for _, imported := range paths[1:] {
			if layer, folder := layerOf(imported); strings.HasPrefix(imported, module) && folder != ownFolder {
				if checked++; layer <= own {
					t.Errorf("%s imports %s, which is not below it", paths[0], imported)
				}
			}
		}
	}
	if checked == 0 {
		t.Error("no import was found")
	}
}
