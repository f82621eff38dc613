package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// linked is a database that asks for SCRAM over TCP, and a workspace with a link key.
type linked struct {
	workspace
	*pgtest.Server
}

const linkPassword = "tiger"

func startLinked(t *testing.T, major int, config ...string) linked {
	t.Helper()
	l := linked{workspace{t, pgtest.TempDir(t)}, pgtest.Init(t, pgtest.Options{Major: major, TCP: true, Config: config})}
	l.newCertificate("server")
	l.Configure("ssl = on", setting("ssl_cert_file", l.path("server.crt")), setting("ssl_key_file", l.path("server.key")),
		"password_encryption = scram-sha-256")
	pgtest.WriteFile(t, filepath.Join(l.DataDir, "pg_hba.conf"), []byte(`
		local all all trust
		local replication all trust
		hostnossl all tls_only 127.0.0.1/32 reject
		hostssl all plain_only 127.0.0.1/32 reject
		host all all 127.0.0.1/32 scram-sha-256
		host replication all 127.0.0.1/32 scram-sha-256
	`))
	l.Start()
	l.SQL("alter role postgres password '" + linkPassword + "'")
	l.ok("umask 077; pgcinch link keygen >link.key")
	return l
}

// newCertificate writes NAME.crt, for 127.0.0.1, and NAME.key.
func (w workspace) newCertificate(name string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	pgtest.Must(w.t, err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	pgtest.Must(w.t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	pgtest.Must(w.t, err)
	w.write(name+".crt", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))
	w.write(name+".key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))
}

// linkEnd is a running `pgcinch link server` or `pgcinch link client`.
type linkEnd struct {
	*exec.Cmd
	logPath       string
	port, metrics string
}

func (e linkEnd) log() string {
	log, _ := os.ReadFile(e.logPath) // absent until the end has started
	return string(log)
}

func (w workspace) startEnd(args string) linkEnd { return w.startProgram("pgcinch", args) }

func (w workspace) startProgram(program, args string) linkEnd {
	w.t.Helper()
	e := linkEnd{logPath: filepath.Join(pgtest.TempDir(w.t), "log")}
	e.Cmd = w.command("exec " + program + " link " + args + " --key-file link.key --metrics 127.0.0.1:0 2>" + e.logPath)
	pgtest.Must(w.t, e.Start())
	w.t.Cleanup(func() {
		_ = e.Process.Kill()
		if _ = e.Wait(); w.t.Failed() {
			w.t.Logf("the log of link %s:\n%.3000s", args, e.log())
		}
	})
	pgtest.WaitFor(w.t, "link "+args, func() bool {
		if strings.Contains(e.log(), "pgcinch: ") {
			w.t.Fatal(e.log())
		}
		found := regexp.MustCompile(`address=127.0.0.1:(\d+) metrics=(\S+)\n`).FindStringSubmatch(e.log())
		if found != nil {
			e.port, e.metrics = found[1], found[2]
		}
		return found != nil
	})
	return e
}

func (l linked) startFar(flags string) linkEnd {
	l.t.Helper()
	if !strings.Contains(flags, "--upstream ") {
		flags += fmt.Sprintf(" --upstream 127.0.0.1:%d", l.Port)
	}
	return l.startEnd("server --listen 127.0.0.1:0 " + flags)
}

func (l linked) startNear(far linkEnd, flags string) linkEnd {
	l.t.Helper()
	return l.startEnd("client --listen :0 --server :" + far.port + " " + flags)
}

func (e linkEnd) connInfo() string {
	return "host=127.0.0.1 port=" + e.port + " user=postgres dbname=postgres password=" + linkPassword
}

// shell returns the start of a script that has the database's programs, and its password.
func (l linked) shell() string {
	return "export PATH=" + filepath.Dir(l.Command("psql").Path) + ":$PATH PGUSER=postgres PGDATABASE=postgres PGPASSWORD=" + linkPassword + "; "
}

// through returns the start of a script whose programs connect to near.
func (l linked) through(near linkEnd) string {
	return l.shell() + "export PGHOST=127.0.0.1 PGPORT=" + near.port + "; "
}
