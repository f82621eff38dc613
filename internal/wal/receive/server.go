package receive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// Server says where to connect. The other fields override ConnInfo, and the PG*
// variables fill in the rest.
type Server struct {
	ConnInfo         string // keywords or a URL
	Host, Port, User string
}

// parse is repeated for each connection, so that a changed password file or certificate is noticed.
func (s Server) parse() (*pgconn.Config, error) {
	info := s.ConnInfo
	if info != "" && !isURL(info) && !strings.Contains(info, "=") {
		return nil, errors.New("--dbname takes a connection string, such as 'host=db1 user=replicator' or postgresql://replicator@db1")
	}
	info = with(with(with(info, "host", s.Host), "port", s.Port), "user", s.User)
	config, err := pgconn.ParseConfig(info)
	if err != nil {
		return nil, err
	}
	// A password file's line for replication has that word in place of a database.
	if other, err := pgconn.ParseConfig(with(info, "dbname", "replication")); err == nil {
		config.Password = cmp.Or(other.Password, config.Password)
	}
	params := config.RuntimeParams
	params["replication"] = "true"
	params["application_name"] = cmp.Or(params["application_name"], params["fallback_application_name"], "pgcinch")
	return config, errors.Join(dropLibpqSettings(params), replaceValidation(config))
}

// replaceValidation makes target_session_attrs work. The driver's own checks are
// SQL, which a replication connection refuses, and are its only record of the setting.
func replaceValidation(config *pgconn.Config) error {
	is := func(check pgconn.ValidateConnectFunc) bool {
		return reflect.ValueOf(check).Pointer() == reflect.ValueOf(config.ValidateConnect).Pointer()
	}
	wantStandby := is(pgconn.ValidateConnectTargetSessionAttrsStandby) || is(pgconn.ValidateConnectTargetSessionAttrsReadOnly)
	switch {
	case config.ValidateConnect == nil:
		return nil
	case is(pgconn.ValidateConnectTargetSessionAttrsPreferStandby):
		return errors.New("target_session_attrs=prefer-standby is not supported; list the standbys first instead")
	}
	config.ValidateConnect = func(ctx context.Context, pg *pgconn.PgConn) error {
		standby := pg.ParameterStatus("in_hot_standby")
		if standby == "" { // before PostgreSQL 14
			row, err := (&conn{pg: pg, timeout: config.ConnectTimeout}).row(ctx, "SHOW transaction_read_only", 1)
			if err != nil {
				return err
			}
			standby = row[0]
		}
		switch {
		case (standby == "on") == wantStandby:
			return nil
		case wantStandby:
			return pgconn.ErrPrimaryConnection
		}
		return pgconn.ErrStandbyConnection
	}
	return nil
}

func isURL(info string) bool {
	return strings.HasPrefix(info, "postgres://") || strings.HasPrefix(info, "postgresql://")
}

// with adds a setting to a connection string, unless its value is empty.
func with(info, key, value string) string {
	switch {
	case value == "":
		return info
	case !isURL(info):
		return fmt.Sprintf("%s %s='%s'", info, key, strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(value))
	case !strings.Contains(info, "?"):
		info += "?"
	case !strings.HasSuffix(info, "?") && !strings.HasSuffix(info, "&"):
		info += "&"
	}
	return info + key + "=" + strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
}

// dropLibpqSettings lets a standby's primary_conninfo be used as it is. The
// driver would send what it does not know to the server, which refuses it.
func dropLibpqSettings(params map[string]string) error {
	for key, value := range params {
		switch key {
		case "gssencmode", "ssl_min_protocol_version":
			if value == "require" || value == "TLSv1.3" {
				return fmt.Errorf("%s=%s is not supported; leave it out, and let the server demand what it needs", key, value)
			}
		case "fallback_application_name", "gssdelegation", "load_balance_hosts", "sslcompression", "tcp_user_timeout",
			"keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count":
		default:
			continue
		}
		delete(params, key)
	}
	return nil
}
