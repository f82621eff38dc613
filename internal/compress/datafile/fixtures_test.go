package datafile

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// A fixture is a coding that some release stored, and every later one must decode. Each
// zip file in testdata has the versions of some files in order, named FILE/N-HOW-HASH.
type fixture struct {
	name                  string
	coded, previous, data []byte
}

var recordFixtures = flag.Bool("record", false, "add fixtures to testdata, from real servers")

func fingerprint(data []byte) string { return fmt.Sprintf("-%.8x", sha256.Sum256(data)) }

func fixtures(t testing.TB) (all []fixture) {
	t.Helper()
	var c Coder
	paths, _ := filepath.Glob("testdata/*.zip")
	for _, name := range paths {
		z, err := zip.OpenReader(name)
		pgtest.Must(t, err)
		latest := map[string][]byte{}
		for _, entry := range z.File {
			f := fixture{name: name + "/" + entry.Name, previous: latest[path.Dir(entry.Name)]}
			f.coded, err = fs.ReadFile(z, entry.Name)
			pgtest.Must(t, err)
			if f.data, err = c.Decode(slices.Clone(f.previous), f.coded); err != nil {
				t.Fatalf("%s: %v", f.name, err)
			}
			all, latest[path.Dir(entry.Name)] = append(all, f), f.data
		}
		pgtest.Must(t, z.Close())
	}
	if len(all) == 0 {
		t.Fatal("there are no fixtures")
	}
	return all
}

func TestFixturesStayReadable(t *testing.T) {
	for _, f := range fixtures(t) {
		if !strings.HasSuffix(f.name, fingerprint(f.data)) {
			t.Errorf("%s decodes to other bytes than it was made from", f.name)
		}
	}
}

// codeAs codes a version of a file in the way that a fixture's name says.
func codeAs(t testing.TB, c *Coder, name string, data, previous []byte) []byte {
	t.Helper()
	switch {
	case strings.Contains(name, "-difference-"):
		return roundTrip(t, c, Chunk{Data: data}, previous)
	case strings.Contains(name, "-same-"):
		return roundTripSame(t, c, Chunk{Data: data}, previous)
	}
	return roundTrip(t, c, Chunk{Data: data}, nil)
}

func TestFixturesDoNotGrow(t *testing.T) {
	t.Parallel()
	var c Coder
	for _, f := range fixtures(t) {
		if now := len(codeAs(t, &c, f.name, f.data, f.previous)); now > len(f.coded)+len(f.coded)/50+8 {
			t.Errorf("%s has %d bytes, and now takes %d", f.name, len(f.coded), now)
		}
	}
}

// recorder makes one zip file of fixtures.
type recorder struct {
	t      *testing.T
	coder  Coder
	out    bytes.Buffer
	zip    *zip.Writer
	latest map[string][]byte
}

func newRecorder(t *testing.T) *recorder {
	r := &recorder{t: t, latest: map[string][]byte{}}
	r.zip = zip.NewWriter(&r.out)
	return r
}

func (r *recorder) add(file string, version int, way string, data []byte) {
	name := fmt.Sprintf("%s/%d-%s%s", file, version, way, fingerprint(data))
	w, err := r.zip.CreateHeader(&zip.FileHeader{Name: name})
	pgtest.Must(r.t, err)
	_, err = w.Write(codeAs(r.t, &r.coder, name, data, r.latest[file]))
	pgtest.Must(r.t, err)
	r.latest[file] = data
}

func (r *recorder) save(name string) {
	pgtest.Must(r.t, r.zip.Close())
	pgtest.Must(r.t, os.WriteFile("testdata/"+name+fingerprint(r.out.Bytes())+".zip", r.out.Bytes(), 0o644))
}

func TestRecordFixtures(t *testing.T) {
	if !*recordFixtures {
		t.Skip("needs -record")
	}
	for major, ways := range map[int][]string{
		13: {"whole", "same", "difference", "difference", "same", "difference"},
		18: {"whole", "difference", "difference", "difference", "difference", "whole"},
	} {
		r, versions := newRecorder(t), versionsFromServer(t, major, 1500) // 13 has no checksums by default, and 18 has
		for _, file := range slices.Sorted(maps.Keys(versions)) {
			for i, data := range versions[file] {
				if !bytes.Equal(data, r.latest[file]) {
					r.add(file, i, ways[i], data)
				}
			}
		}
		r.save(fmt.Sprint("pg", major))
	}
}

func TestRecordScriptFixtures(t *testing.T) {
	if !*recordFixtures {
		t.Skip("needs -record")
	}
	t.Run("toast", func(t *testing.T) { recordScript(t, "toast", "toasted", 200) })
	t.Run("indexes", func(t *testing.T) { recordScript(t, "indexes", "indexed", 1200) })
}

// recordScript records the tables and indexes that one of walcodec's scripts leaves in a schema.
func recordScript(t *testing.T, script, schema string, rows int) {
	s := pgtest.Start(t, pgtest.Options{Major: 18})
	psql := s.Command("psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", fmt.Sprint("--set=n=", rows), "--file=-", "--command=CHECKPOINT")
	psql.Stdin = bytes.NewReader(pgtest.ReadFile(t, "../../../walcodec/testdata/"+script+".sql"))
	pgtest.Must(t, psql.Run())
	r := newRecorder(t)
	for file := range strings.FieldsSeq(s.SQL(`SELECT pg_relation_filepath(unnest(ARRAY[oid, reltoastrelid])) FROM pg_class
		WHERE relnamespace = '` + schema + `'::regnamespace AND relkind IN ('r', 'i') ORDER BY 1`)) {
		r.add(path.Base(file), 0, "whole", pgtest.ReadFile(t, filepath.Join(s.DataDir, file)))
	}
	r.save(script)
}

// The posting lists of a GIN index gain rows, and then lose some.
func TestRecordGinFixture(t *testing.T) {
	if !*recordFixtures {
		t.Skip("needs -record")
	}
	s := pgtest.Start(t, pgtest.Options{Major: 18})
	s.SQL("CREATE TABLE t (id int, words int[])", "CREATE INDEX words ON t USING gin (words) WITH (fastupdate = off)")
	const insert = "INSERT INTO t SELECT i, ARRAY[0, (random() ^ 3 * 100)::int, (random() * 40)::int] FROM generate_series(1, %d) i"
	r, way := newRecorder(t), "whole"
	for i, statement := range []string{fmt.Sprintf(insert, 4000), fmt.Sprintf(insert, 100), "DELETE FROM t WHERE id % 50 = 0", fmt.Sprintf(insert, 100)} {
		s.SQL(statement, "VACUUM (INDEX_CLEANUP on) t", "CHECKPOINT")
		r.add("words", i, way, pgtest.ReadFile(t, filepath.Join(s.DataDir, s.SQL("SELECT pg_relation_filepath('words')"))))
		way = "difference"
	}
	r.save("gin")
}
