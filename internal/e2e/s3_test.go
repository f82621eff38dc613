package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
	"github.com/pgcinch/pgcinch/internal/testutil/s3test"
)

func TestEncryptedRecoveryFromS3(t *testing.T) {
	pgtest.Need(t, "age-keygen")
	proxy := s3test.Start(t).NewProxy()
	defer proxy.Close()
	s3test.UseEndpoint(t, proxy.URL)

	const location = "s3://" + s3test.Bucket + "/main"
	primary := cluster{pgtest.Init(t, pgtest.Options{SegmentMiB: 1, Config: []string{synchronous}}), t, location}
	w := primary.shell()
	recipient := " --recipient " + strings.TrimSpace(w.ok("age-keygen -o key; age-keygen -o wrong; age-keygen -y key"))
	primary.Configure("archive_mode = on", setting("archive_command", pushCommand(location)+recipient))
	primary.Start()
	w.want(failure, primary.receiveCommand(recipient), "needs --spool")
	receiver := primary.receive("--synchronous --s3-retry-for 0s --spool " + w.path("spool") + recipient + withSlot + withMetrics)
	primary.SQL("CREATE TABLE ledger (n serial, filler text)")
	restored := primary.backup()
	primary.write(2500)
	victim := primary.archiveAll()

	// Commits go on while the store is down, and the backlog drains afterwards.
	proxy.Set(s3test.Status(http.StatusServiceUnavailable))
	primary.write(5000)
	receiver.waitForPage("/healthz", "^503.*\nnot archiving")
	proxy.Set(nil)
	receiver.waitForPage("/healthz", "^200")
	primary.write(100)
	want := primary.ledger()
	primary.Crash()
	receiver.stop()
	wantPhrases(t, w.ok("pgcinch wal verify -i key; pgcinch wal list"), "files verified", "cinch+age", "of 1 MiB")

	good := fetchCommand(location) + " --identity " + w.path("key")
	for flags, phrase := range map[string]string{
		"":                      "name the private key",
		"-i " + w.path("wrong"): "another key",
		"-i " + w.path("gone"):  "no such file",
	} {
		restored.Configure(setting("restore_command", fmt.Sprintf("if [ %%f = %s ]; then %s %s; else %s; fi", victim, fetchCommand(location), flags, good)))
		restored.wantAbortAt(victim, phrase)
	}
	proxy.Set(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.Contains(r.URL.String(), victim) {
			server = http.NotFoundHandler()
		}
		server.ServeHTTP(w, r)
	})
	restored.Configure(setting("restore_command", good+" --s3-retry-for 0s"))
	restored.wantAbortAt(victim, "gave up")
	proxy.Set(nil)

	restored.Configure(setting("restore_command", good))
	restored.wantLedger(want)
	if left := strings.Join(pgtest.Files(t, restored.DataDir), " "); strings.Contains(left, "pgcinch") {
		t.Error("a file of ours is in the data directory")
	}
}
