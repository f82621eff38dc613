package replication

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// target is one entry of the lists in host, hostaddr and port. Any part may be empty.
type target struct{ host, address, port string }

// isSocket is true for the folder of a Unix socket, or for a name in Linux's abstract namespace.
func isSocket(host string) bool { return strings.HasPrefix(host, "/") || strings.HasPrefix(host, "@") }

// targets returns the servers in the order in which to try them.
func (s settings) targets() ([]target, error) {
	hosts, addresses, ports := strings.Split(s["host"], ","), strings.Split(s["hostaddr"], ","), strings.Split(s["port"], ",")
	targets := make([]target, max(len(hosts), len(addresses)))
	if s["host"] != "" && s["hostaddr"] != "" && len(hosts) != len(addresses) || len(ports) > 1 && len(ports) != len(targets) {
		return nil, fmt.Errorf("the lists in host, hostaddr and port have %d, %d and %d entries; give one for each server", len(hosts), len(addresses), len(ports))
	}
	for i := range targets {
		t := target{hosts[i%len(hosts)], addresses[i%len(addresses)], ports[i%len(ports)]}
		if bare, _, _ := strings.Cut(t.address, "%"); t.address != "" && net.ParseIP(bare) == nil {
			return nil, fmt.Errorf("hostaddr=%q is not a numeric address", t.address)
		}
		if t.address != "" && (t.host == "" || isSocket(t.host)) {
			t.host = t.address
		}
		targets[i] = t
	}
	return inTrialOrder(s, targets), nil
}

func inTrialOrder[T any](s settings, list []T) []T {
	if s["load_balance_hosts"] == "random" {
		rand.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
	}
	return list
}

// config prepares the driver for one server.
func (s settings) config(t target, options Options) (*pgconn.Config, error) {
	mode, err := s.sslMode()
	if err != nil {
		return nil, err
	}
	config, err := s.driverConfig(t, mode)
	if err != nil {
		return nil, err
	}
	host := cmp.Or(t.host, config.Host)
	if isSocket(host) && s["requirepeer"] != "" {
		return nil, errors.New("requirepeer (PGREQUIREPEER) is not supported; keep the socket in a folder that only the server can write to")
	}
	attempts := []*tls.Config{config.TLSConfig}
	for _, fallback := range config.Fallbacks {
		attempts = append(attempts, fallback.TLSConfig)
	}
	for _, attempt := range attempts {
		if attempt != nil {
			if err := s.secure(attempt, mode, host); err != nil {
				return nil, err
			}
		}
	}
	config.RuntimeParams = s.startupParameters()
	maps.Copy(config.RuntimeParams, options.Settings)
	config.Database = cmp.Or(s["dbname"], "postgres")
	databases := []string{config.Database}
	if !options.SQL {
		// A password file's line for replication has that word in place of a database.
		config.RuntimeParams["replication"], databases = "true", []string{"replication", s["dbname"]}
	}
	config.Password = s.password(host, strconv.Itoa(int(config.Port)), config.User, databases...)
	return config, s.setDialer(config, t, options.Timeout)
}

// driverConfig gives the driver every keyword that it would otherwise take from a
// variable. It is told to verify nothing, which secure then makes up for.
func (s settings) driverConfig(t target, mode string) (*pgconn.Config, error) {
	given := settings{
		"host": t.host, "port": t.port, "sslmode": mode, "sslcertmode": cmp.Or(s["sslcertmode"], "allow"),
		"sslrootcert": "", "sslcert": "", "sslkey": "", "passfile": "", "connect_timeout": "0", "target_session_attrs": "any",
	}
	for _, name := range []string{"user", "sslpassword", "sslsni", "sslnegotiation", "channel_binding", "require_auth", "min_protocol_version", "max_protocol_version"} {
		given[name] = s[name]
	}
	if s["service"] != "" {
		given["service"], given["servicefile"] = s["service"], s["servicefile"]
	}
	if strings.HasPrefix(mode, "verify") {
		given["sslmode"] = "require"
	}
	if strings.HasPrefix(t.host, "@") {
		given["host"] = "/" + t.host // the driver knows a socket by its slash
	}
	if mode != "disable" && t.host != "" && !isSocket(t.host) {
		var err error
		if given["sslcert"], given["sslkey"], err = s.clientCertificate(); err != nil {
			return nil, err
		}
	}
	var text strings.Builder
	quote := strings.NewReplacer(`\`, `\\`, `'`, `\'`)
	for name, value := range given {
		fmt.Fprintf(&text, "%s='%s' ", name, quote.Replace(value))
	}
	config, err := pgconn.ParseConfig(text.String())
	if refusal, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		refusal.ConnString = "" // it is not what the user wrote, and may hold sslpassword
		return nil, errors.New(strings.TrimPrefix(refusal.Error(), "cannot parse ``: "))
	}
	return config, err
}

// startupParameters returns those settings that libpq itself sends to the server.
func (s settings) startupParameters() map[string]string {
	parameters := map[string]string{
		"application_name": cmp.Or(s["application_name"], s["fallback_application_name"], "pgcinch"),
		"options":          s["options"],
	}
	if s["client_encoding"] != "auto" {
		parameters["client_encoding"] = s["client_encoding"]
	}
	for name, variable := range map[string]string{"datestyle": "PGDATESTYLE", "timezone": "PGTZ", "geqo": "PGGEQO"} {
		if value := os.Getenv(variable); !strings.EqualFold(value, "default") {
			parameters[name] = value
		}
	}
	maps.DeleteFunc(parameters, func(_, value string) bool { return value == "" })
	return parameters
}

func (s settings) setDialer(config *pgconn.Config, t target, timeout time.Duration) error {
	numbers := map[string]int{}
	for _, name := range []string{"connect_timeout", "keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout"} {
		var err error
		if numbers[name], err = s.number(name); err != nil {
			return err
		}
	}
	seconds := func(name string) time.Duration { return time.Duration(numbers[name]) * time.Second }
	dialer := net.Dialer{KeepAlive: -1, KeepAliveConfig: net.KeepAliveConfig{
		Enable: s["keepalives"] == "" || numbers["keepalives"] != 0,
		Idle:   seconds("keepalives_idle"), Interval: seconds("keepalives_interval"), Count: numbers["keepalives_count"],
	}}
	// As in libpq, it has no effect on a system that lacks the option.
	if milliseconds := numbers["tcp_user_timeout"]; milliseconds > 0 && runtime.GOOS == "linux" && !isSocket(config.Host) {
		dialer.Control = func(_, _ string, socket syscall.RawConn) (err error) {
			const tcpUserTimeout = 18
			return cmp.Or(socket.Control(func(fd uintptr) {
				err = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, tcpUserTimeout, milliseconds)
			}), err)
		}
	}
	config.ConnectTimeout = cmp.Or(seconds("connect_timeout"), timeout)
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		if strings.HasPrefix(t.host, "@") {
			address = address[1:]
		}
		return dialer.DialContext(ctx, network, address)
	}
	config.LookupFunc = func(ctx context.Context, host string) ([]string, error) {
		if t.address != "" {
			return []string{t.address}, nil
		}
		addresses, err := net.DefaultResolver.LookupHost(ctx, host)
		return inTrialOrder(s, addresses), err
	}
	return nil
}
