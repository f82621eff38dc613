package replication

// keyword is one of libpq's connection settings.
type keyword struct {
	name, variable string
	// values, unless empty, lists all that is accepted, with spaces between.
	values string
	// refusal says why any other value is not. With no values, it refuses every value.
	refusal string
}

const (
	noKerberos  = "there is no Kerberos"
	noOAuth     = "there is no OAuth"
	noSCRAMKeys = "give the password instead"
	tlsVersions = "TLSv1 TLSv1.1 TLSv1.2 TLSv1.3"
)

// keywords has all that libpq knows in PostgreSQL 13 to 18.
var keywords = []keyword{
	{name: "host", variable: "PGHOST"},
	{name: "hostaddr", variable: "PGHOSTADDR"},
	{name: "port", variable: "PGPORT"},
	{name: "dbname", variable: "PGDATABASE"},
	{name: "user", variable: "PGUSER"},
	{name: "service", variable: "PGSERVICE"},
	{name: "servicefile", variable: "PGSERVICEFILE"},
	{name: "target_session_attrs", variable: "PGTARGETSESSIONATTRS", values: "any read-write read-only primary standby prefer-standby"},
	{name: "load_balance_hosts", variable: "PGLOADBALANCEHOSTS", values: "disable random"},
	{name: "min_protocol_version", variable: "PGMINPROTOCOLVERSION", values: "3.0 3.2 latest"},
	{name: "max_protocol_version", variable: "PGMAXPROTOCOLVERSION", values: "3.0 3.2 latest"},

	{name: "application_name", variable: "PGAPPNAME"},
	{name: "fallback_application_name"},
	{name: "client_encoding", variable: "PGCLIENTENCODING"},
	{name: "options", variable: "PGOPTIONS"},

	{name: "connect_timeout", variable: "PGCONNECT_TIMEOUT"},
	{name: "keepalives"},
	{name: "keepalives_idle"},
	{name: "keepalives_interval"},
	{name: "keepalives_count"},
	{name: "tcp_user_timeout"},

	{name: "password", variable: "PGPASSWORD"},
	{name: "passfile", variable: "PGPASSFILE"},
	{name: "channel_binding", variable: "PGCHANNELBINDING", values: "disable prefer require"},
	{name: "require_auth", variable: "PGREQUIREAUTH"},
	{name: "requirepeer", variable: "PGREQUIREPEER"}, // refused for a Unix socket, and meaningless otherwise

	{name: "sslmode", variable: "PGSSLMODE", values: "disable allow prefer require verify-ca verify-full"},
	{name: "sslnegotiation", variable: "PGSSLNEGOTIATION", values: "postgres direct"},
	{name: "sslcert", variable: "PGSSLCERT"},
	{name: "sslkey", variable: "PGSSLKEY"},
	{name: "sslpassword", variable: "PGSSLPASSWORD"},
	{name: "sslcertmode", variable: "PGSSLCERTMODE", values: "disable allow require"},
	{name: "sslrootcert", variable: "PGSSLROOTCERT"},
	{name: "sslcrl", variable: "PGSSLCRL"},
	{name: "sslcrldir", variable: "PGSSLCRLDIR"},
	{name: "sslsni", variable: "PGSSLSNI", values: "0 1"},
	{name: "ssl_min_protocol_version", variable: "PGSSLMINPROTOCOLVERSION", values: tlsVersions},
	{name: "ssl_max_protocol_version", variable: "PGSSLMAXPROTOCOLVERSION", values: tlsVersions},

	// These have no effect: each is obsolete, or matters only once Kerberos is in use.
	{name: "authtype", variable: "PGAUTHTYPE"},
	{name: "tty", variable: "PGTTY"},
	{name: "sslcompression", variable: "PGSSLCOMPRESSION"},
	{name: "krbsrvname", variable: "PGKRBSRVNAME"},
	{name: "gsslib", variable: "PGGSSLIB"},
	{name: "gssdelegation", variable: "PGGSSDELEGATION"},
	{name: "replication"}, // the command chooses, as PostgreSQL's own do

	{name: "gssencmode", variable: "PGGSSENCMODE", values: "disable prefer", refusal: noKerberos},
	{name: "oauth_issuer", refusal: noOAuth},
	{name: "oauth_client_id", refusal: noOAuth},
	{name: "oauth_client_secret", refusal: noOAuth},
	{name: "oauth_scope", refusal: noOAuth},
	{name: "scram_client_key", refusal: noSCRAMKeys},
	{name: "scram_server_key", refusal: noSCRAMKeys},
	{name: "sslkeylogfile", refusal: "the keys of a session are never written out"},
}
