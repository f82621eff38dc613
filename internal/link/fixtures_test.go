package link

import (
	"bytes"
	"crypto/sha256"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

var record = flag.Bool("record", false, "add a conversation with a real server to testdata")

// A fixture is what one end of a release said on a plaintext link. Its name ends
// with the start of the SHA-256 of what came out of the other end. None is ever changed or removed.
func fixtureName(speaker string, plain []byte) string {
	return fmt.Sprintf("%s-%.8x.link", speaker, sha256.Sum256(plain))
}

func TestEveryReleasedConversationIsUnderstood(t *testing.T) {
	for _, speaker := range []string{"client", "server"} {
		paths, _ := filepath.Glob("testdata/v*-" + speaker + "-*.link")
		if len(paths) == 0 {
			t.Errorf("no %s was recorded", speaker)
		}
		for _, path := range paths {
			p := newPair(t, func(c *ClientOptions, s *ServerOptions) {
				if plaintextLink(c, s); speaker == "server" {
					c.Server = s.Upstream.Address // the test plays the server end there
				}
			})
			var link, listener talker
			if speaker == "server" {
				listener, link = p.begin(), p.accept()
				link.send(pgtest.ReadFile(t, path))
			} else {
				link = p.dial(p.far)
				link.send(pgtest.ReadFile(t, path))
				listener = p.accept()
				listener.send(challenge)
			}
			if got := fixtureName(speaker, []byte(listener.rest())); !strings.HasSuffix(path, got) {
				t.Errorf("%s came out as %s: %s", path, got, p.log)
			}
		}
	}
}

// tap relays one connection, and keeps what each side said.
type tap struct {
	fromClient, fromServer bytes.Buffer
	sync.WaitGroup
}

func (p *tap) before(t *testing.T, target Address) Address {
	listener, address := listen(t)
	p.Go(func() {
		client, err := listener.Accept()
		server, dialErr := target.dial(t.Context(), nil)
		if err != nil || dialErr != nil {
			return
		}
		relay := func(dst, src net.Conn, kept io.Writer) {
			_, _ = io.Copy(dst, io.TeeReader(src, kept))
			_ = dst.(*net.TCPConn).CloseWrite()
		}
		p.Go(func() { relay(client, server, &p.fromServer) })
		relay(server, client, &p.fromClient)
	})
	return address
}

func TestRecordConversation(t *testing.T) {
	if !*record {
		t.Skip("runs only with -record")
	}
	database := pgtest.Start(t, pgtest.Options{TCP: true})
	var link, plain tap
	p := newPair(t, func(c *ClientOptions, s *ServerOptions) {
		plaintextLink(c, s)
		c.Server = link.before(t, c.Server)
		s.Upstream.Address = plain.before(t, Address{network: "tcp", target: fmt.Sprint("127.0.0.1:", database.Port)})
	})
	psql := database.Command("psql", "-X", "-v", "ON_ERROR_STOP=1", "postgres://"+p.near.target)
	psql.Stdin = bytes.NewReader(pgtest.ReadFile(t, "testdata/conversation.sql"))
	pgtest.Must(t, psql.Run())
	link.Wait()
	plain.Wait()
	prefix := fmt.Sprintf("testdata/v%d-", Version)
	pgtest.Must(t, os.WriteFile(prefix+fixtureName("client", plain.fromClient.Bytes()), link.fromClient.Bytes(), 0o644))
	pgtest.Must(t, os.WriteFile(prefix+fixtureName("server", plain.fromServer.Bytes()), link.fromServer.Bytes(), 0o644))
}
