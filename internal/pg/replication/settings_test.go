package replication

import (
	"fmt"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// isolate hides the developer's variables and files, and returns the new home.
func isolate(t *testing.T) string {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "PG") && !strings.HasPrefix(name, "PGCINCH") {
			t.Setenv(name, "")
		}
	}
	home := pgtest.TempDir(t)
	t.Setenv("HOME", home)
	t.Setenv("PGSYSCONFDIR", home)
	return home
}

// describe shows what the driver would be given for each host, without connecting.
func describe(server Server, options Options) string {
	s, targets, err := server.resolve()
	var text string
	for _, target := range targets {
		c, err := s.config(target, options)
		if err != nil {
			return "refused: " + err.Error()
		}
		text += fmt.Sprintf("%s:%d %s/%s db=%s address=%s wait=%s binding=%s auth=%s protocol=%s-%s negotiation=%s certmode=%s tries=%d",
			c.Host, c.Port, c.User, c.Password, c.Database, target.address, c.ConnectTimeout, c.ChannelBinding, c.RequireAuth,
			c.MinProtocolVersion, c.MaxProtocolVersion, c.SSLNegotiation, c.SSLCertMode, 1+len(c.Fallbacks))
		if tls := c.TLSConfig; tls != nil {
			text += fmt.Sprintf(" tls=%x-%x sni=%q", tls.MinVersion, tls.MaxVersion, tls.ServerName)
		}
		text += fmt.Sprint(" sent=", c.RuntimeParams, "\n")
	}
	if err != nil {
		return "refused: " + err.Error()
	}
	return text
}

// The names and variables are those that PQconndefaults lists in PostgreSQL 13 to 18.
func TestEveryKeywordIsHonouredOrRefusedByName(t *testing.T) {
	// Only the usual parameters go to the server. Where a value has no visible effect here, a bad one shows that it is read.
	const nothingSent = "sent=map[application_name:pgcinch replication:true]"
	all := []struct{ name, variable, value, want string }{
		{"application_name", "PGAPPNAME", "wal", "application_name:wal "},
		{"authtype", "PGAUTHTYPE", "x", nothingSent},
		{"channel_binding", "PGCHANNELBINDING", "require", "binding=require"},
		{"client_encoding", "PGCLIENTENCODING", "LATIN1", "client_encoding:LATIN1"},
		{"connect_timeout", "PGCONNECT_TIMEOUT", "7", "wait=7s"},
		{"dbname", "PGDATABASE", "shop", "db=shop"},
		{"fallback_application_name", "", "walreceiver", "application_name:walreceiver"},
		{"gssdelegation", "PGGSSDELEGATION", "0", nothingSent},
		{"gssencmode", "PGGSSENCMODE", "prefer", nothingSent},
		{"gssencmode", "PGGSSENCMODE", "require", "refused"},
		{"gsslib", "PGGSSLIB", "gssapi", nothingSent},
		{"host", "PGHOST", "a,b", "\nb:5432"},
		{"hostaddr", "PGHOSTADDR", "127.0.0.2", "address=127.0.0.2"},
		{"hostaddr", "PGHOSTADDR", "name", "refused"},
		{"keepalives", "", "0", nothingSent},
		{"keepalives_count", "", "x", "refused"},
		{"keepalives_idle", "", "x", "refused"},
		{"keepalives_interval", "", "x", "refused"},
		{"krbsrvname", "PGKRBSRVNAME", "postgres", nothingSent},
		{"load_balance_hosts", "PGLOADBALANCEHOSTS", "random", nothingSent},
		{"load_balance_hosts", "PGLOADBALANCEHOSTS", "x", "refused"},
		{"max_protocol_version", "PGMAXPROTOCOLVERSION", "3.2", "protocol=3.0-3.2"},
		{"min_protocol_version", "PGMINPROTOCOLVERSION", "3.2", "protocol=3.2-latest"},
		{"oauth_client_id", "", "hidden", "refused"},
		{"oauth_client_secret", "", "hidden", "refused"},
		{"oauth_issuer", "", "hidden", "refused"},
		{"oauth_scope", "", "hidden", "refused"},
		{"options", "PGOPTIONS", "-cgeqo=off", "options:-cgeqo=off"},
		{"passfile", "PGPASSFILE", "passwords", "/filed "},
		{"password", "PGPASSWORD", "given", "/given "},
		{"port", "PGPORT", "1", ":1 "},
		{"replication", "", "database", nothingSent},
		{"require_auth", "PGREQUIREAUTH", "md5", "auth=md5"},
		{"requirepeer", "PGREQUIREPEER", "postgres", nothingSent},
		{"requiressl", "PGREQUIRESSL", "1", "tries=1 tls"},
		{"scram_client_key", "", "hidden", "refused"},
		{"scram_server_key", "", "hidden", "refused"},
		{"service", "PGSERVICE", "main", ":6000 "},
		{"ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION", "TLSv1.2", "tls=303-303"},
		{"ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION", "tlsv1.3", "tls=304-0"},
		{"sslcert", "PGSSLCERT", "missing", "unable to read"},
		{"sslcertmode", "PGSSLCERTMODE", "disable", "certmode=disable"},
		{"sslcompression", "PGSSLCOMPRESSION", "0", nothingSent},
		{"sslcrl", "PGSSLCRL", "missing", "refused"},
		{"sslcrldir", "PGSSLCRLDIR", "missing", "refused"},
		{"sslkey", "PGSSLKEY", "unused", nothingSent},
		{"sslkeylogfile", "", "log", "refused"},
		{"sslmode", "PGSSLMODE", "disable", "tries=1 sent"},
		{"sslmode", "PGSSLMODE", "verify-ca", "refused"},
		{"sslnegotiation", "PGSSLNEGOTIATION", "direct", "negotiation=direct certmode=allow tries=1"},
		{"sslpassword", "", "hidden", nothingSent},
		{"sslrootcert", "PGSSLROOTCERT", "missing", "refused"},
		{"sslsni", "PGSSLSNI", "0", `sni=""`},
		{"target_session_attrs", "PGTARGETSESSIONATTRS", "x", "refused"},
		{"tcp_user_timeout", "", "x", "refused"},
		{"tty", "PGTTY", "x", nothingSent},
		{"user", "PGUSER", "someone", " someone/"},
	}
	tested := map[string]bool{"servicefile": true}
	for _, c := range all {
		tested[c.name] = true
		t.Run(c.name, func(t *testing.T) {
			t.Chdir(isolate(t))
			t.Setenv("PGHOST", "db1")
			pgtest.WriteFile(t, "passwords", []byte("*:*:*:*:filed"))
			pgtest.WriteFile(t, "pg_service.conf", fmt.Appendf(nil, "[main]\nport=6000\n[case]\n%s=%s", c.name, c.value))
			check := func(connInfo string) {
				got := describe(Server{ConnInfo: connInfo}, Options{})
				named := strings.Contains(got, c.name) || c.variable != "" && strings.Contains(got, c.variable)
				sentByLibpq := slices.Contains([]string{"application_name", "fallback_application_name", "client_encoding", "options"}, c.name)
				if !strings.Contains(got, c.want) || strings.Contains(got, "hidden") || c.want == "refused" && !named ||
					!strings.HasPrefix(got, "refused") && !sentByLibpq && !strings.Contains(got, nothingSent) {
					t.Errorf("with %q: got %s, want %s", connInfo, got, c.want)
				}
			}
			check(c.name + "=" + c.value)
			check("postgresql://?" + c.name + "=" + strings.ReplaceAll(c.value, "=", "%3D"))
			if c.name != "service" {
				check("service=case")
			}
			if c.variable != "" {
				t.Setenv(c.variable, c.value)
				check("")
			}
		})
	}
	for _, k := range keywords {
		if !tested[k.name] {
			t.Errorf("%s has no case", k.name)
		}
	}
}

func TestSettingsComeInLibpqsOrder(t *testing.T) {
	home := isolate(t)
	t.Chdir(home)
	pgtest.WriteFile(t, ".pgpass", []byte("\uFEFFdb1:*:replication:env:replicating\r\ndb2:*:shop:env:shopping\r\n/run:*:*:env:folder\nlocalhost:*:*:env:local"))
	pgtest.WriteFile(t, ".pg_service.conf", []byte("[own]\r\nhost=db3\r\nuser=own\r\n[nested]\nservice=own"))
	pgtest.WriteFile(t, "pg_service.conf", []byte("[own]\nhost=hidden\n[system]\nhost=db4"))
	pgtest.WriteFile(t, "marked", []byte("\uFEFF[own]\nhost=db5"))
	for name, value := range map[string]string{"PGHOST": "db1", "PGPORT": "5433", "PGUSER": "env", "PGTZ": "UTC", "PGDATESTYLE": "ISO", "PGGEQO": "default"} {
		t.Setenv(name, value)
	}
	for server, want := range map[Server]string{
		{}:                                                "db1:5433 env/replicating",
		{ConnInfo: "client_encoding=auto"}:                "sent=map[application_name:pgcinch datestyle:ISO replication:true timezone:UTC]",
		{ConnInfo: "host = db2\tdbname='shop' "}:          "db2:5433 env/shopping",
		{ConnInfo: "host=db1,db2 dbname=shop"}:            "\ndb2:5433 env/shopping",
		{ConnInfo: `password=a\ b\\ port=`}:               `db1:5432 env/a b\ `,
		{ConnInfo: `password='\'x'`, User: `o'b\ host=x`}: `db1:5433 o'b\ host=x/'x `,
		{ConnInfo: "postgresql://u:p@db2:1/", Host: "/a b", Port: "2"}: "/a b:2 u/p ",
		{ConnInfo: "postgres://u%40:a+b@db2,[::1]:7/d?ssl=true"}:       "\n::1:7 u@/a+b db=d",
		{Host: "/run"}:                               "env/folder",
		{Host: "/elsewhere"}:                         "env/local",
		{ConnInfo: "service=own user=given"}:         "db3:5433 given/",
		{ConnInfo: "service=system"}:                 "db4:5433 env/",
		{ConnInfo: "service=typo"}:                   `"typo" is in none of`,
		{ConnInfo: "service=nested"}:                 "cannot refer to another",
		{ConnInfo: "service=own servicefile=marked"}: "byte order mark",
		{ConnInfo: "service=own servicefile=gone"}:   "no such file",
		{ConnInfo: "postgres"}:                       ErrNotConnInfo.Error(),
		{ConnInfo: "password='hidden"}:               "closing quote",
		{ConnInfo: "postgres://u:hidden%@db1"}:       "bad % escape",
		{ConnInfo: "sslcrll=hidden"}:                 `"sslcrll" is not a connection keyword`,
		{ConnInfo: "host=/run requirepeer=postgres"}: "requirepeer",
		{ConnInfo: "host=a,b port=1,2,3"}:            "one for each server",
		{ConnInfo: "sslpassword=hidden", Port: "x"}:  "refused: invalid port",
	} {
		if got := describe(server, Options{}); !strings.Contains(got, want) || strings.Contains(got, "hidden") {
			t.Errorf("%+v: got %s, want %s", server, got, want)
		}
	}
	if got := describe(Server{}, Options{SQL: true}); !strings.Contains(got, "env/ db=postgres") || strings.Contains(got, "replication") {
		t.Errorf("an ordinary connection gets %s", got)
	}
}

func TestHomeIsFoundWithoutItsVariable(t *testing.T) {
	account, err := user.Current()
	if err != nil {
		t.Skip(err)
	}
	t.Setenv("HOME", "")
	if got, want := inHome(".pgpass"), filepath.Join(account.HomeDir, ".pgpass"); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLoadBalancingTriesEachHostFirst(t *testing.T) {
	first := map[string]bool{}
	for range 100 {
		targets, err := settings{"host": "a,b", "port": "1,2", "load_balance_hosts": "random"}.targets()
		pgtest.Must(t, err)
		first[targets[0].host+targets[0].port] = true
	}
	if !maps.Equal(first, map[string]bool{"a1": true, "b2": true}) {
		t.Error(first)
	}
}

func TestSlotNames(t *testing.T) {
	for name, ok := range map[string]bool{"wal_1": true, "1": true, strings.Repeat("a", 63): true, strings.Repeat("a", 64): false, "": false, "Wal": false, `a" b`: false} {
		if err := (Slot{Name: name, Create: true}).Check(); (err == nil) != ok {
			t.Errorf("%q: %v", name, err)
		}
	}
}
