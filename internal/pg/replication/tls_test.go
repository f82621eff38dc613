package replication

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// makeCertificates follows PostgreSQL's manual, so the certificates have only a common name unless told otherwise.
const makeCertificates = `set -e
request() { openssl req -new -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -keyout $1.key -subj "/CN=$2" -out $1.csr; chmod 600 $1.key; }
issue() { request $1 "$2"; echo "$4" >ext; openssl x509 -req -in $1.csr -CA $3.crt -CAkey $3.key -CAcreateserial ${4:+-extfile ext} -out $1.crt; }
root() { request $1 $1; echo basicConstraints=CA:true >ext; openssl x509 -req -in $1.csr -signkey $1.key -extfile ext -out $1.crt; }
list() {
	printf '[ca]\ndefault_ca=c\n[c]\ndatabase=index\ndefault_md=sha256\ndefault_crl_days=1\n' >ca.conf; : >index
	ca="openssl ca -config ca.conf -cert $2.crt -keyfile $2.key"
	[ -z "$3" ] || $ca -revoke $3.crt
	$ca -gencrl $4 -out $1.crl
}
root root; root other
issue plain db.example root
issue wild '*.example' root
issue named db.example root subjectAltName=DNS:alias.example
issue numbered 127.0.0.2 root subjectAltName=IP:127.0.0.1
issue middle middle root basicConstraints=CA:true
issue deep db.example middle; cat middle.crt >>deep.crt
issue client postgres root
openssl pkey -in client.key -traditional -aes256 -passout pass:secret -out locked.key
openssl pkey -in client.key -aes256 -passout pass:secret -out pkcs8.key
list clean root; list revoked root plain; list foreign other; list middle middle; list cut root middle
list old root '' '-crl_lastupdate 20200101000000Z -crl_nextupdate 20200102000000Z'
cat clean.crl middle.crl >both.crl; cat middle.crl >>cut.crl
mkdir cleandir revokeddir; cp clean.crl cleandir; cp revoked.crl revokeddir; openssl rehash cleandir revokeddir
mkdir -p revoking/.postgresql; cp root.crt revoking/.postgresql; cp revoked.crl revoking/.postgresql/root.crl
mkdir -p known/.postgresql; cp client.crt known/.postgresql/postgresql.crt; cp client.key known/.postgresql/postgresql.key
`

// psql is given the same settings, and must agree.
func TestCertificatesAreCheckedAsLibpqDoes(t *testing.T) {
	pgtest.Need(t, "openssl")
	dir := isolate(t)
	server := pgtest.Init(t, pgtest.Options{SegmentMiB: 1, TCP: true, Config: []string{"ssl = on", "ssl_ca_file = '" + dir + "/root.crt'"}})
	if server.Major < 16 {
		t.Skip("needs a psql that knows all the keywords")
	}
	script := pgtest.Command("/bin/sh", "-c", makeCertificates)
	script.Dir = dir
	if out, err := script.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	t.Chdir(dir)
	pgtest.WriteFile(t, server.DataDir+"/pg_hba.conf", []byte("local all all trust\nhostssl template1 all 127.0.0.1/32 cert\nhostssl all all 127.0.0.1/32 trust\n"))
	const full = "sslmode=verify-full sslrootcert=root.crt "
	var serving string
	for _, c := range []struct{ certificate, home, info, refusal string }{
		{"plain", "", full, ""},
		{"plain", "", full + "host=DB.Example", ""},
		{"plain", "", full + "host=other.example", "not for"},
		{"plain", "", "sslmode=verify-ca sslrootcert=root.crt host=other.example", ""},
		{"plain", "", "sslmode=verify-ca", "root certificate"},
		{"plain", "", "sslmode=require sslrootcert=other.crt", "unknown authority"},
		{"plain", "", "sslmode=prefer sslrootcert=other.crt", "unknown authority"},
		{"plain", "", "sslrootcert=system", "unknown authority"},
		{"plain", "", full + "sslcrl=clean.crl", ""},
		{"plain", "", full + "sslcrl=revoked.crl", "revoked"},
		{"plain", "", full + "sslcrl=foreign.crl", "no current revocation list"},
		{"plain", "", full + "sslcrl=old.crl", "no current revocation list"},
		{"plain", "", full + "sslcrldir=cleandir", ""},
		{"plain", "", full + "sslcrldir=revokeddir", "revoked"},
		{"plain", "revoking", "sslmode=require", "revoked"},
		{"plain", "revoking", "sslmode=verify-full sslcrldir=cleandir", ""},
		{"plain", "", "sslmode=require dbname=template1", "client certificate"},
		{"plain", "known", "dbname=template1", ""},
		{"plain", "known", "dbname=template1 sslcertmode=disable", "client certificate"},
		{"plain", "", "dbname=template1 sslcert=client.crt sslkey=locked.key sslpassword=secret", ""},
		{"wild", "", full, ""},
		{"wild", "", full + "host=a.db.example", "not for"},
		{"named", "", full, "not for"},
		{"named", "", full + "host=alias.example", ""},
		{"numbered", "", full + "host=127.0.0.1", ""},
		{"numbered", "", full + "host=127.0.0.2", "not for"},
		{"deep", "", full + "sslcrl=both.crl", ""},
		{"deep", "", full + "sslcrl=clean.crl", "no current revocation list"},
		{"deep", "", full + "sslcrl=cut.crl", "revoked"},
	} {
		if c.certificate != serving {
			serving = c.certificate
			server.Configure(fmt.Sprintf("ssl_cert_file = '%s/%s.crt'\nssl_key_file = '%[1]s/%[2]s.key'", dir, serving))
			server.Restart()
		}
		info := fmt.Sprintf("host=db.example hostaddr=127.0.0.1 port=%d user=postgres gssencmode=disable %s", server.Port, c.info)
		t.Setenv("HOME", dir+"/"+c.home)
		conn, err := Connect(t.Context(), Server{ConnInfo: info}, Options{SQL: true})
		if err == nil {
			conn.Close()
		}
		if (err == nil) != (c.refusal == "") || !strings.Contains(fmt.Sprint(err), c.refusal) {
			t.Errorf("%+v: %v", c, err)
		}
		psql := server.Command("psql", "--no-psqlrc", "--no-password", "--command=", info)
		psql.Dir, psql.Env = dir, append(psql.Env, "HOME="+dir+"/"+c.home)
		if out, err := psql.CombinedOutput(); (err == nil) != (c.refusal == "") {
			t.Errorf("%+v: psql disagrees: %s", c, out)
		}
	}
	if err := (Server{ConnInfo: "host=db.example sslcert=client.crt sslkey=pkcs8.key sslpassword=secret"}).Check(); !strings.Contains(fmt.Sprint(err), "PKCS #8") {
		t.Errorf("a key that cannot be read gives %v", err)
	}
}
