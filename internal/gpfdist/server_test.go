package gpfdist

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/gpfdist/segment"
)

// selfSigned writes NAME.crt and NAME.key for 127.0.0.1.
func selfSigned(t *testing.T, name string) tls.Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	template.Subject.CommonName = "test"
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	secret, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	writeFile(t, name+".crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})))
	writeFile(t, name+".key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret})))
	pair, err := tls.LoadX509KeyPair(name+".crt", name+".key")
	must(t, err)
	return pair
}

func TestTLS(t *testing.T) {
	keys, rows := t.TempDir(), numbered(50_000)
	server, client, stranger := selfSigned(t, keys+"/server"), selfSigned(t, keys+"/root"), selfSigned(t, keys+"/stranger")
	roots := x509.NewCertPool()
	roots.AddCert(server.Leaf)
	load := func(f *fixture, certificates ...tls.Certificate) (string, error) {
		conn := tls.Client(f.dial(), &tls.Config{RootCAs: roots, ServerName: "127.0.0.1", Certificates: certificates})
		reply, err := segment.Send(conn, segment.Request("GET", "/a", "scan", 0, nil))
		if err != nil {
			return "", err
		}
		blocks, err := reply.ReadAll()
		return joined(blocks), err
	}

	f := start(t, Config{TLSDir: keys}, map[string]string{"a": rows})
	if !strings.HasPrefix(f.ReadyLine(), "Serving HTTPS on port ") {
		t.Error(f.ReadyLine())
	}
	for _, certificates := range [][]tls.Certificate{nil, {stranger}} {
		if got, err := load(f, certificates...); err == nil || got != "" {
			t.Errorf("a client with %d unknown certificates got %d bytes", len(certificates), len(got))
		}
	}
	if _, err := segment.Send(f.dial(), segment.Request("GET", "/a", "scan", 0, nil)); err == nil {
		t.Error("plain HTTP was answered")
	}
	got, err := load(f, client)
	must(t, err)
	wantText(t, got, rows)

	// Segments speak through libcurl.
	out := run(t, "", "curl", "-q", "-sS", "--noproxy", "*", "--cacert", keys+"/server.crt", "--cert", keys+"/root.crt", "--key", keys+"/root.key",
		"-H", "X-GP-PROTO: 0", "https://"+f.Addr().String()+"/a")
	wantText(t, out, rows)

	must(t, os.Remove(keys+"/root.crt"))
	_, err = Listen(Config{Dir: keys, TLSDir: ".", Bind: "127.0.0.1"})
	wantError(t, err, keys+"/root.crt", ErrClientAuthority.Error())
	got, err = load(start(t, Config{TLSDir: keys, AnyClient: true}, map[string]string{"a": rows}))
	must(t, err)
	wantText(t, got, rows)
}

// run returns the output of a program that scripts/install-test-deps provides.
func run(t *testing.T, input, program string, args ...string) string {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(program, err, stderr.String())
	}
	return string(out)
}

// Segments decode with libzstd, and the test client with the Go library.
func TestLibzstdReadsEveryKindOfFrame(t *testing.T) {
	var frames []byte
	var want string
	e := newEncoders()
	for effort := range better + 1 {
		for _, rows := range []string{"x", numbered(2000), numbered(20_000), noise(maxZstdBlock), noise(2 * maxZstdBlock)} {
			frames, want = e.appendFrame(frames, []byte(rows), effort), want+rows
		}
	}
	wantText(t, run(t, string(frames), "zstd", "-dc"), want)
}

func TestSilentClientsTimeOut(t *testing.T) {
	f := start(t, Config{HeadTimeout: 20 * time.Millisecond}, nil)
	wantError(t, f.send("GET /a HTTP/1.1\r\n").Err(), "408 time out")

	f = start(t, Config{Keep: 20 * time.Millisecond}, nil)
	wantError(t, f.writer("/out", "scan", 0).post("half", segment.Headers{"X-GP-SEQ": "", "Content-Length": "8"}), "408 time out")
	if _, err := os.Stat(f.path("out")); err == nil {
		t.Error("half a body made a file")
	}
}

func TestLimits(t *testing.T) {
	f := start(t, Config{MaxSessions: 1}, map[string]string{"a": "1\n"})
	w := f.writer("/out", "scan", 0)
	must(t, w.begin())
	f.wantLoadError("/a", nil, "503", "--max-sessions")
	wantError(t, f.writer("/out", "other", 0).begin(), "503", "--max-sessions")
	must(t, w.done())
	f.wantLoad("/a", nil, "1\n")

	f = start(t, Config{MaxConnections: 1}, map[string]string{"a": "1\n"})
	idle := f.dial()
	eventually(t, "the connection was counted", func() bool { return f.stats.connections.Load() == 1 })
	f.wantLoadError("/a", nil, "503", "--max-connections")
	must(t, idle.Close())
	eventually(t, "the connections closed", func() bool { return f.stats.connections.Load() == 0 })
	f.wantLoad("/a", nil, "1\n")
}

func TestWatchdog(t *testing.T) {
	f := start(t, Config{Watchdog: time.Millisecond}, nil)
	eventually(t, "the port closed", func() bool {
		socket, err := f.listener.(*net.TCPListener).SyscallConn()
		return err != nil || socket.Control(func(uintptr) {}) != nil
	})
	wantError(t, f.stop(), "GPFDIST_WATCHDOG_TIMER")
}

func TestCounters(t *testing.T) {
	rows := strings.Repeat("123456789\n", 100_000)
	f := start(t, Config{}, map[string]string{"a": rows})
	f.wantLoad("/a", nil, rows)
	f.wantLoadError("/absent", nil, "404")
	must(t, f.writer("/out", "scan", 0).insert("1\n"))
	blocks, err := f.send("GET /gpfdist/status HTTP/1.0\r\n\r\n").ReadAll()
	must(t, err)
	_, page, _ := strings.Cut(joined(blocks), "\r\n")
	wantText(t, page, "read_bytes 1000000\r\ntotal_bytes 1000000\r\ntotal_sessions 2\r\n")
	for _, sample := range []string{"sent_row_bytes_total 1000000", "file_written_bytes_total 2", "refusals_total 1", "requests_total 6"} {
		if text := f.Metrics().String(); !strings.Contains(text, "\npgcinch_gpfdist_"+sample+"\n") {
			t.Errorf("%q is missing from\n%s", sample, text)
		}
	}
}

// A block that the kernel sends is promised before it is read.
func TestFileThatShrinksUnderABlockBreaksTheConnection(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	client, err := net.Dial("tcp", listener.Addr().String())
	must(t, err)
	defer client.Close()
	socket, err := listener.Accept()
	must(t, err)
	path := t.TempDir() + "/a"
	writeFile(t, path, "0123456789")
	file, err := os.Open(path)
	must(t, err)
	defer file.Close()

	c := newConnection(socket, nil)
	must(t, c.sendFromFile([]byte("head"), file, 2, 3))
	wantError(t, c.sendFromFile(nil, file, 8, 3), "unexpected EOF")
	c.close(0)
	got, err := io.ReadAll(client)
	must(t, err)
	wantText(t, string(got), "head23489")
}
