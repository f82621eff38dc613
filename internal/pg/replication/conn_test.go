package replication

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestTargetSessionAttrs(t *testing.T) {
	isolate(t)
	pgtest.ForEachMajor(t, func(t *testing.T, major int) {
		t.Parallel()
		primary := pgtest.Start(t, pgtest.Options{Major: major, SegmentMiB: 1, Config: []string{"wal_keep_size = 1GB"}})
		standby := primary.BaseBackup()
		standby.Configure("primary_conninfo = '" + primary.ConnInfo() + "'")
		pgtest.WriteFile(t, standby.DataDir+"/standby.signal", nil)
		standby.Start()
		p, s := filepath.Dir(primary.DataDir), filepath.Dir(standby.DataDir)
		const readOnly = " options=-cdefault_transaction_read_only=on"
		for _, c := range []struct{ attrs, hosts, want string }{
			{"any", s + "," + p, s}, {"primary", s + "," + p, p}, {"read-write", s + "," + p, p},
			{"standby", p + "," + s, s}, {"read-only", p + "," + s, s}, {"prefer-standby", p + "," + s, s},
			{"prefer-standby", p, p}, {"standby", p, ""}, {"primary", s, ""},
			{"primary" + readOnly, p, p}, {"read-only" + readOnly, p, p}, {"read-write" + readOnly, p, ""}, {"standby" + readOnly, p, ""},
		} {
			for _, sql := range []bool{false, true} {
				conn, err := Connect(t.Context(), Server{ConnInfo: "user=postgres target_session_attrs=" + c.attrs, Host: c.hosts}, Options{SQL: sql})
				var got string
				if err == nil {
					got = conn.target.host
					conn.Close()
				}
				if got != c.want {
					t.Errorf("%+v, SQL %v: reached %q (%v)", c, sql, got, err)
				}
			}
		}
	})
}

func TestSocketSettingsReachAServer(t *testing.T) {
	isolate(t)
	server := pgtest.Init(t, pgtest.Options{SegmentMiB: 1, TCP: true})
	server.Start()
	infos := []string{"host=unknown.invalid hostaddr=127.0.0.1 keepalives_idle=5 keepalives_interval=2 keepalives_count=3 tcp_user_timeout=9000"}
	if runtime.GOOS == "linux" && server.Major >= 14 {
		server.Stop()
		name := "@" + filepath.Base(filepath.Dir(server.DataDir))
		server.Run("pg_ctl", "start", "-D", server.DataDir, "-l", "abstract.log", "-o", "-k "+name)
		defer server.Run("pg_ctl", "stop", "-D", server.DataDir, "-m", "immediate")
		infos = append(infos, "host="+name)
	}
	for _, info := range infos {
		first, err := Connect(t.Context(), Server{ConnInfo: fmt.Sprintf("%s port=%d user=postgres", info, server.Port)}, Options{})
		pgtest.Must(t, err)
		id, err := first.Identify(t.Context())
		pgtest.Must(t, err)
		first.Close()
		second, err := first.Another(t.Context(), Options{SQL: true})
		pgtest.Must(t, err)
		rows, err := second.Query(t.Context(), "SELECT system_identifier || $1 FROM pg_control_system()", "'")
		pgtest.Must(t, err)
		second.Close()
		if strings.TrimSuffix(rows[0][0], "'") != fmt.Sprint(id.SystemID) || id.SegmentSize != 1<<20 {
			t.Errorf("%s: %v is not %+v", info, rows, id)
		}
	}
}
