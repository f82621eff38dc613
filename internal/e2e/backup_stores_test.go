package e2e

import (
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
	"github.com/pgcinch/pgcinch/internal/testutil/stores"
)

// The soak has all the others.
func TestBackupsInAnEncryptedFolderAndOnS3(t *testing.T) {
	t.Parallel()
	t.Run("folder", func(t *testing.T) { t.Parallel(); backUpAndRecover(t, stores.Start(t, stores.Dir), true) })
	t.Run("s3", func(t *testing.T) { t.Parallel(); backUpAndRecover(t, stores.Start(t, stores.S3), false) })
}

// fence returns variables that give no access to a store, and keep a client that lacks its endpoint on loopback.
func fence(t *testing.T) []string {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("%s was asked for", r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(proxy.Close)
	return []string{
		"HTTP_PROXY=" + proxy.URL, "HTTPS_PROXY=" + proxy.URL, "AWS_EC2_METADATA_DISABLED=true",
		"GCE_METADATA_HOST=" + proxy.Listener.Addr().String(), "AZURE_TOKEN_CREDENTIALS=EnvironmentCredential",
	}
}

func backUpAndRecover(t *testing.T, server *stores.Server, encrypted bool) {
	bare := fence(t)
	c := cluster{pgtest.Init(t, pgtest.Options{SegmentMiB: 1}), t, server.NewURL(t)}
	w := withStore(t, c.archive, append(server.Env, bare...))
	var public, private string
	if encrypted {
		pgtest.Need(t, "age-keygen")
		public, private = " -r "+strings.TrimSpace(w.ok("age-keygen -o key; age-keygen -y key")), " -i key"
	}
	c.Configure("archive_mode = on", setting("archive_command", ". "+w.path(".variables")+"; exec "+pushCommand(c.archive)+public))
	c.startSmall()
	c.SQL("INSERT INTO ledger (filler) SELECT string_agg(md5(i || '-' || j), '') FROM generate_series(1, 5000) i, generate_series(1, 30) j GROUP BY i", "VACUUM")
	whole := numberIn(t, w.want(success, c.backupCommand("--json"+public)), "stored_bytes")

	later := map[string][]string{c.fromFiles() + private: nil}
	if encrypted {
		const said = "no private key"
		later[""], later[c.fromFiles()] = []string{said}, []string{said}
		later["--cache-dir new1"], later["--cache-dir new2"+c.fromFiles()] = []string{said, "reading the cluster twice"}, []string{said}
	}
	for flags, phrases := range later {
		c.SQL("UPDATE ledger SET n = n + 1000 WHERE n % 1000 = 0")
		if stored := numberIn(t, w.want(success, c.backupCommand("--json"+public+" "+flags), phrases...), "stored_bytes"); stored > whole/10 {
			t.Errorf("with %q a few rows take %d bytes, and all took %d", flags, stored, whole)
		}
	}
	c.advance()

	restored := c.blank()
	if encrypted {
		w.want(failure, restored.restoreCommand(""), "--identity")
	}
	w.ok(restored.restoreCommand(private))
	restored.Run("pg_verifybackup", restored.DataDir)
	restored.Adjust = func(cmd *exec.Cmd) { cmd.Env = bare }
	restored.recovers(c.ledger())
	// The store's keys do not outlast the recovery.
	w.ok("! ls " + restored.DataDir + "/*.env")

	if encrypted { // what a crashed server has left is not archived in the clear
		c.SQL("ALTER SYSTEM SET archive_command = 'false'", "SELECT pg_reload_conf()")
		c.write(2500)
		c.Crash()
		w.want(failure, c.restoreCommand("--delta"+private), "waits to be archived", "--recipient")
		w.want(success, c.restoreCommand("--delta"+private+public), "archived what")
	}
}
