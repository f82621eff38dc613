package link

import (
	"cmp"
	"os"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestWhichHostsADatabaseMayHave(t *testing.T) {
	for _, c := range []struct{ server, command, pghost, upstream, want string }{
		{server: "db", upstream: "127.0.0.1", want: "db 127.0.0.1"},
		{server: "10.0.0.1", pghost: "db", upstream: "/run/postgresql", want: "db 10.0.0.1 /run/postgresql localhost"},
		{command: "ssh -J jump ann@db /opt/pgcinch link server --stdio --upstream :5432", upstream: "127.0.0.1", want: "db 127.0.0.1"},
		{command: "ssh gate pgcinch link server --stdio --upstream db:5432", upstream: "db", want: "db"},
		{server: "gate", upstream: "claimed", want: ""},
		{server: "db", want: "db"},
	} {
		t.Setenv("PGHOST", c.pghost)
		hosts := ClientOptions{Server: Address{host: c.server}, Command: c.command}.hostsOf(place{Host: c.upstream})
		if got := strings.Join(strings.Fields(strings.Join(hosts, " ")), " "); got != c.want {
			t.Errorf("%+v gave %q", c, got)
		}
	}
}

func TestThePasswordFileIsCopiedWithTheDatabasesLines(t *testing.T) {
	p, path := newPair(t, nil), t.TempDir()+"/pgpass"
	port := p.server.current.Load().database.Address.place().Port
	t.Setenv("PGPASSFILE", path)
	t.Setenv("PGHOST", "::1")
	content := strings.ReplaceAll("#*:*:*:*:no\n\\:\\:1:1:*:*:no\nother:P:*:*:no\n\\:\\:1:P:shop:ann:a\\:b\r\n127.0.0.1:P:*:*:no\n*:*:*:bob:c", "P", port)
	pgtest.Must(t, os.WriteFile(path, []byte(content), 0o600))
	folder := t.TempDir()
	copied, err := p.client.copyPassfile(folder)
	pgtest.Must(t, err)
	if got := string(pgtest.ReadFile(t, cmp.Or(copied, path))); got != folder+":5432:shop:ann:a\\:b\r\n"+folder+":5432:*:bob:c\n"+content {
		t.Errorf("the copy is %q", got)
	}
	pgtest.Must(t, os.Chmod(path, 0o640))
	if copied, err := p.client.copyPassfile(folder); copied != "" || err != nil {
		t.Errorf("a file that libpq ignores was copied: %v", err)
	}
}
