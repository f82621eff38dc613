package source

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestOutsideConfig(t *testing.T) {
	forEachMajor(t, func(t *testing.T, major int) {
		server := startServer(t, major)
		root := filepath.Dir(server.DataDir)
		_, procErr := os.Readlink(fmt.Sprint("/proc/", strings.Fields(string(pgtest.ReadFile(t, server.DataDir+"/postmaster.pid")))[0], "/cwd"))
		check := func(b *backup, way string, read func(context.Context) ([]ConfigFile, error), want ...string) {
			t.Helper()
			files, err := read(t.Context())
			var got []string
			for _, f := range files {
				if got = append(got, strings.TrimPrefix(f.Path, root)+" "+string(f.Role)); !slices.Equal(f.Content, pgtest.ReadFile(t, f.Path)) {
					t.Errorf("%s: %s is altered", way, f.Path)
				}
			}
			if err != nil || !slices.Equal(got, want) {
				t.Errorf("%s as %s: got %q (%v), want %q", way, b.options.Server.User, got, err, want)
			}
		}
		checkAll := func(want ...string) {
			t.Helper()
			streamingSuperuser := optionsFor(server, "postgres")
			streamingSuperuser.DataDir = ""
			for _, options := range []Options{optionsFor(server, streamer), optionsFor(server, reader), streamingSuperuser} {
				b := open(t, options).begin()
				pgtest.Must(t, b.discard())
				if procErr == nil {
					check(b, "from disk", b.configFromDisk, want...)
				}
				if options.Server.User == "postgres" {
					check(b, "by SQL", b.configFromSQL, want...)
				}
				// As from another machine.
				b.Cluster.SystemID, b.options.DataDir = 0, strings.Replace(b.options.DataDir, "data", "elsewhere", 1)
				if want == nil || options.Server.User == "postgres" {
					check(b, "from afar", b.OutsideConfig, want...)
				} else if _, err := b.OutsideConfig(t.Context()); !errors.Is(err, ErrConfigUnreadable) {
					t.Errorf("from afar as %s: got %v", options.Server.User, err)
				}
			}
		}
		shell(t, server, `mkdir conf.d; touch conf.d/a.conf; echo "include_dir 'conf.d'" >>postgresql.conf`)
		checkAll()

		shell(t, server, "mv pg_hba.conf ..; ln -s ../pg_hba.conf .")
		checkAll("/data/pg_hba.conf hba_file")

		// Debian's layout.
		server.Stop()
		shell(t, server, fmt.Sprintf(`mkdir ../etc; rm pg_hba.conf; mv postgresql.conf pg_ident.conf conf.d ../etc; cd ../etc; mv ../pg_hba.conf hba
			printf "data_directory = '%s'\r\nhba_file='%s/etc/hba' # moved\nident_file '%[2]s/etc/pg_ident.conf'\nINCLUDE = 'it''s'\ninclude_if_exists gone\n#include 'off'\n" >>postgresql.conf
			echo "include '../deep.conf'" >"it's"; touch ../deep.conf conf.d/notes.txt; echo streamer >users; echo 'local all @users trust # @nobody' >>hba`, server.DataDir, root))
		server.Run("pg_ctl", "start", "-D", server.DataDir, "-l", "debian.log", "-o", "-k "+root+" -c config_file="+root+"/etc/postgresql.conf")
		defer server.Run("pg_ctl", "stop", "-D", server.DataDir, "-m", "immediate")
		checkAll("/etc/postgresql.conf config_file", "/etc/conf.d/a.conf included", "/etc/it's included", "/deep.conf included",
			"/etc/hba hba_file", "/etc/users included", "/etc/pg_ident.conf ident_file")
	})
}
