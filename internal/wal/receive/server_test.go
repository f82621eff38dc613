package receive

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestConnectionSettings(t *testing.T) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "PG") {
			t.Setenv(name, "")
		}
	}
	passwords := filepath.Join(t.TempDir(), "pgpass")
	pgtest.WriteFile(t, passwords, []byte("db1:*:replication:env:replicating\r\ndb2:*:shop:env:shopping"))
	for name, value := range map[string]string{"PGHOST": "db1", "PGPORT": "5433", "PGUSER": "env", "PGPASSFILE": passwords} {
		t.Setenv(name, value)
	}
	const standby = "sslmode=prefer sslcompression=0 ssl_min_protocol_version=TLSv1.2 gssencmode=prefer load_balance_hosts=disable keepalives=1"
	for server, want := range map[Server]string{
		{}:                  "db1 5433 env replicating pgcinch",
		{ConnInfo: standby}: "db1 5433 env replicating pgcinch",
		{ConnInfo: "host=db2 dbname=shop application_name=wal"}:        "db2 5433 env shopping wal",
		{ConnInfo: "host=db2 password=given", User: `o'b\ host=x`}:     `db2 5433 o'b\ host=x given pgcinch`,
		{ConnInfo: "postgresql://u:p@db2:1/", Host: "/a b", Port: "2"}: "/a b 2 u p pgcinch",
		{ConnInfo: "postgres://db2?sslmode=disable", User: "a&b=c"}:    "db2 5433 a&b=c  pgcinch",
		{ConnInfo: "postgres"}:           "takes a connection string",
		{ConnInfo: "gssencmode=require"}: "is not supported",
		{Port: "many"}:                   "invalid port",
	} {
		c, err := server.parse()
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(c.Host, " ", c.Port, " ", c.User, " ", c.Password, " ", c.RuntimeParams["application_name"])
		}
		if !strings.Contains(got, want) || err == nil && len(c.RuntimeParams) != 2 {
			t.Errorf("%+v: got %s, want %s", server, got, want)
		}
	}
}

func TestSlotNames(t *testing.T) {
	for name, ok := range map[string]bool{"wal_1": true, "1": true, strings.Repeat("a", 63): true, strings.Repeat("a", 64): false, "": false, "Wal": false, `a" b`: false} {
		if err := (Slot{Name: name, Create: true}).check(); (err == nil) != ok {
			t.Errorf("%q: %v", name, err)
		}
	}
}
