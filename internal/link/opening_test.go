package link

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/link/wirecodec"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestRequestsForEncryptionOnOneSocket(t *testing.T) {
	p := newPair(t, nil)
	app := p.dial(p.near)
	for _, code := range []uint32{gssRequest, sslRequest} {
		app.send(packetOf(code, ""))
		app.expect([]byte("N"))
	}
	app.send(startup)
	p.accept().expect(startup)

	app = p.dial(p.near)
	app.send(slices.Concat(packetOf(sslRequest, ""), packetOf(sslRequest, "")))
	app.expect([]byte("N"))
	app.expectFatal("requested twice")
}

func TestImpossibleStartupLengths(t *testing.T) {
	p := newPair(t, nil)
	for _, size := range []uint32{0, 7, maxPacket + 1, 1<<32 - 1} {
		app := p.dial(p.near)
		app.send(be.AppendUint32(nil, size))
		app.expectFatal(fmt.Sprintf("not %d", size))
	}
	p.connect()
}

func TestTLSTowardsClients(t *testing.T) {
	config, err := keysOf(t, NewKey()).tlsConfig(serverRole, clientRole) // any certificate will do
	pgtest.Must(t, err)
	p := newPair(t, func(c *ClientOptions, _ *ServerOptions) { c.Certificate, c.RequireTLS = &config.Certificates[0], true })
	p.begin().expectFatal("accepts only TLS")

	direct := func(protocols ...string) talker {
		return talker{tls.Client(p.dial(p.near), &tls.Config{InsecureSkipVerify: true, NextProtos: protocols}), t}
	}
	direct().expectFatal("needs the ALPN")
	direct(alpnName).send(startup)
	p.accept().expect(startup)

	// Plaintext that waits behind the request must not pass for something sent under TLS.
	app := p.dial(p.near)
	app.send(slices.Concat(packetOf(sslRequest, ""), startup))
	app.expect([]byte("S"))
	p.log.await(t, "TLS with the client failed")
}

func TestPlaintextBehindTheDatabasesAnswerIsRefused(t *testing.T) {
	p := newPair(t, func(_ *ClientOptions, s *ServerOptions) { s.Upstream.SSLMode = "require" })
	app, database := p.begin(), p.accept()
	database.expect(packetOf(sslRequest, ""))
	database.send(append([]byte("S"), message('R', authenticationOK)...))
	app.expectFatal("TLS with the database failed")
}

func TestMistakesAreNamedToTheClient(t *testing.T) {
	nobody := Address{network: "unix", target: filepath.Join(t.TempDir(), "nobody")}
	for name, c := range map[string]struct {
		adjust func(*ClientOptions, *ServerOptions)
		phrase string
	}{
		"another key":          {func(c *ClientOptions, _ *ServerOptions) { c.Keys = keysOf(t, NewKey()) }, "different key"},
		"a key that is second": {func(c *ClientOptions, _ *ServerOptions) { c.Keys = &Keys{[][]byte{{1}, c.Keys.secrets[0]}} }, "different key"},
		"no key at the client": {func(c *ClientOptions, _ *ServerOptions) { c.Keys = nil }, "one end has --key-file"},
		"no key at the server": {func(_ *ClientOptions, s *ServerOptions) { s.Keys = nil }, "one end has --key-file"},
		"no link server":       {func(c *ClientOptions, _ *ServerOptions) { c.Server = nobody }, "cannot reach the link server"},
		"no database":          {func(_ *ClientOptions, s *ServerOptions) { s.Upstream.Address = nobody }, "cannot reach the database"},
		"a chatty command":     {func(c *ClientOptions, _ *ServerOptions) { c.Keys, c.Command = nil, "echo Welcome" }, "print nothing itself"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t, c.adjust)
			p.begin().expectFatal(c.phrase)
			if _, plain, _ := p.server.Totals(); plain != 0 {
				t.Errorf("%d bytes reached the database", plain)
			}
		})
	}
	p := newPair(t, nil)
	app := p.dial(p.far)
	app.send(slices.Concat(packetOf(sslRequest, ""), startup))
	app.expect([]byte("N"))
	app.expectFatal("connect to `pgcinch link client`")
}

func TestKeysAreReplacedOneEndAtATime(t *testing.T) {
	old, fresh := NewKey(), NewKey()
	newPair(t, func(c *ClientOptions, s *ServerOptions) {
		c.Keys, s.Keys = keysOf(t, old, fresh), keysOf(t, fresh, old)
	}).connect()
}

func TestKeyFilesAsPeopleSaveThem(t *testing.T) {
	key, path := NewKey(), filepath.Join(t.TempDir(), "key")
	for content, phrase := range map[string]string{
		key: "", "\uFEFF" + key + "\r\n": "", "# ours\n\n  " + key + " \n": "",
		"": "holds no key", "\n" + key[:len(key)-2]: "line 2", "password": "line 1", strings.Repeat("#\n", maxKeyFile): "more than",
		"\xFF\xFE" + strings.Join(strings.Split(key, ""), "\x00") + "\x00": "",
	} {
		pgtest.Must(t, os.WriteFile(path, []byte(content), 0o600))
		keys, err := ReadKeys(path)
		if phrase == "" && (err != nil || !slices.EqualFunc(keys.secrets, keysOf(t, key).secrets, slices.Equal)) ||
			phrase != "" && (err == nil || !strings.Contains(err.Error(), phrase) || strings.Contains(err.Error(), key[30:50])) {
			t.Errorf("%.40q gave %v, want %q", content, err, phrase)
		}
	}
}

func TestOtherReleasesAgreeOrSayWhyNot(t *testing.T) {
	p := newPair(t, func(c *ClientOptions, s *ServerOptions) { plaintextLink(c, s); s.ForgetQueries = true })
	greet := func(text string) talker {
		link := p.dial(p.far)
		link.send(slices.Concat(be.AppendUint16([]byte(magic), uint16(len(text))), []byte(text), startup))
		return link
	}
	link := greet(`{"versions":[1,2],"compression":"brotli","multiplex":true}`)
	p.accept().send(challenge)
	if w, err := readHandshake[welcome](link); err != nil || w != (welcome{Version: 1, Compression: "auto", ForgetQueries: true}) {
		t.Errorf("a later release was answered with %+v: %v", w, err)
	}
	if w, err := readHandshake[welcome](greet(`{"versions":[2]}`)); err != nil || w.Refusal == nil || !strings.Contains(w.Refusal.Message, "upgrade") {
		t.Errorf("a release with no common version was answered with %+v: %v", w, err)
	}
	if _, err := (welcome{Version: 2, Compression: "auto"}).settings(wirecodec.Settings{}); err == nil {
		t.Error("a version that was not offered was accepted")
	}
}

func TestALoginWithNoPassword(t *testing.T) {
	versions, ok := message('v', "\x00\x03\x00\x00\x00\x00\x00\x00"), message('R', authenticationOK)
	p := newPair(t, nil)
	if p.connect(); strings.Contains(p.log.String(), "no password") {
		t.Error("a challenge was warned about")
	}
	app, database := p.begin(), p.accept()
	if pass(database, app, slices.Concat(versions, ok)); strings.Count(p.log.String(), "no password") != 2 {
		t.Errorf("both ends should have warned: %s", p.log)
	}

	p = newPair(t, func(_ *ClientOptions, s *ServerOptions) { s.RequirePassword = true })
	app, database = p.begin(), p.accept()
	database.send(ok)
	app.expectFatal("--require-password")
}

func TestCancelPassesTheLimitAndWaitsForTheDatabase(t *testing.T) {
	for _, adjust := range []func(*ClientOptions, *ServerOptions){
		func(c *ClientOptions, _ *ServerOptions) { c.MaxConnections = 1 },
		func(_ *ClientOptions, s *ServerOptions) { s.MaxConnections = 1 },
	} {
		p := newPair(t, adjust)
		p.connect()
		p.begin().expectFatal("C" + tooManyConnections)

		request := packetOf(cancelRequest, "pid."+strings.Repeat("k", 256))
		app := p.dial(p.near)
		app.send(request)
		database := p.accept()
		database.expect(request)
		pgtest.Must(t, app.SetReadDeadline(time.Now().Add(100*time.Millisecond)))
		if _, err := app.Read(make([]byte, 1)); !os.IsTimeout(err) {
			t.Fatalf("the request ended before the database had acted on it: %v", err)
		}
		pgtest.Must(t, app.SetReadDeadline(time.Now().Add(time.Minute)))
		pgtest.Must(t, database.Close())
		if rest := app.rest(); rest != "" {
			t.Errorf("a cancel request was answered with %q", rest)
		}
	}
}

func TestAddresses(t *testing.T) {
	folder := t.TempDir()
	for text, want := range map[string]string{
		"db:6543": "db:6543", ":6432": "default:6432", "6432": "default:6432", "db": "db:5432", "[::1]:1": "[::1]:1", "::1": "[::1]:5432",
		"unix:s": "s", "./s": "./s", folder: folder + "/.s.PGSQL.5432", "": "", "db:port": "", "70000": "", "postgres://db/x": "",
	} {
		if got, err := ParseAddress(text, "default"); got.String() != want || (err != nil) != (want == "") {
			t.Errorf("%q gave %q, want %q: %v", text, got, want, err)
		}
	}
}

func TestOnlyAStaleSocketIsReplaced(t *testing.T) {
	address := Address{network: "unix", target: filepath.Join(pgtest.TempDir(t), "s")}
	first, err := address.Listen()
	pgtest.Must(t, err)
	if _, err := address.Listen(); err == nil {
		t.Error("a socket in use was replaced")
	}
	first.(*net.UnixListener).SetUnlinkOnClose(false)
	pgtest.Must(t, first.Close())
	second, err := address.Listen()
	pgtest.Must(t, err)
	pgtest.Must(t, second.Close())

	pgtest.WriteFile(t, address.target, []byte("data"))
	if _, err := address.Listen(); err == nil {
		t.Error("a file was replaced")
	}
}

func FuzzOpening(f *testing.F) {
	f.Add(startup)
	f.Add(appendHandshake(nil, hello{Versions: []int{1}, Compression: "zstd:3"}))
	f.Add(slices.Concat(message('v', "1234"), message('R', authenticationSASL+"SCRAM-SHA-256-PLUS\x00SCRAM-SHA-256\x00\x00")))
	f.Fuzz(func(t *testing.T, input []byte) {
		if p, err := readPacket(strings.NewReader(string(input))); err == nil && !strings.HasPrefix(string(input), string(p)) {
			t.Errorf("read the packet %q", p)
		}
		if h, err := readHandshake[hello](strings.NewReader(string(input))); err == nil {
			_, _ = h.agree(wirecodec.Settings{})
		}
		r := strings.NewReader(string(input))
		g := readGreeting(r)
		if rest, _ := io.ReadAll(r); string(g.bytes())+string(rest) != string(input) {
			t.Errorf("the greeting came back as %q", g.bytes())
		}
		g.withdrawChannelBinding()
	})
}
