package backup

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"filippo.io/age"

	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

var record = flag.String("record", "", "add the fixture testdata/NAME")

// fixtureVersions are the files of a fixture's backups, in order. They must never change.
func fixtureVersions() []tree {
	first := smallTree().with("base/1/10", noise(2, 3*page.Size)).with("base/2/10", noise(2, 3*page.Size))
	second := first.withNewPage("base/1/10", 1, 7).withNewPage("base/1/11", 600, 8)
	return []tree{first, second, second.withNewPage("base/1/10", 2, 9).with("empty", []byte("no longer"))}
}

// Each fixture has three backups, plain and encrypted. The last encrypted one was taken with only the public key.
// The codings of real pages have fixtures of their own, in package datafile.
func TestEveryReleasedFormatIsReadAndBuiltOn(t *testing.T) {
	if *record != "" {
		recordFixture(t, "testdata/"+*record)
	}
	fixtures, _ := filepath.Glob("testdata/backup-v*")
	if len(fixtures) == 0 {
		t.Fatal("testdata has no backup")
	}
	for _, fixture := range fixtures {
		keys, err := seal.Load(nil, []string{fixture + "/test-recipient"}, []string{fixture + "/test-identity"})
		pgtest.Must(t, err)
		for folder, keys := range map[string]seal.Keys{"plain": {}, "encrypted": keys} {
			f, versions := newFixture(t, keys), fixtureVersions()
			pgtest.Must(t, os.CopyFS(f.dir, os.DirFS(filepath.Join(fixture, folder))))
			listed, unlisted, err := f.List(t.Context())
			if err != nil || len(unlisted) > 0 || len(listed) != len(versions) {
				t.Fatalf("%s/%s lists %d backups: %v, %v", fixture, folder, len(listed), unlisted, err)
			}
			for i, files := range versions {
				f.wantTree(listed[i].Summary, files)
			}
			changed := versions[2].withNewPage("base/1/10", 0, 10)
			if next := f.take(changed); next.BasedOn != listed[2].ID {
				t.Errorf("%s/%s is not built on: %s", fixture, folder, f.log)
			} else {
				f.wantTree(next, changed)
			}
		}
	}
}

func recordFixture(t *testing.T, dir string) {
	identity, err := age.GenerateX25519Identity()
	pgtest.Must(t, errors.Join(err, os.MkdirAll("testdata", 0o755)))
	pgtest.Must(t, errors.Join(os.Mkdir(dir, 0o755), os.Mkdir(dir+"/plain", 0o755), os.Mkdir(dir+"/encrypted", 0o755)))
	pgtest.WriteFile(t, dir+"/test-identity", fmt.Appendln(nil, identity))
	pgtest.WriteFile(t, dir+"/test-recipient", fmt.Appendln(nil, identity.Recipient()))
	for i, files := range fixtureVersions() {
		identities := []string{dir + "/test-identity"}
		if i == 2 {
			identities = nil
		}
		keys, err := seal.Load(nil, []string{dir + "/test-recipient"}, identities)
		pgtest.Must(t, err)
		openFixture(t, dir+"/plain", seal.Keys{}).take(files)
		openFixture(t, dir+"/encrypted", keys).take(files)
	}
}
