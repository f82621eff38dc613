package sftp_test

import (
	"bytes"
	"context"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/storage/remote"
	"github.com/pgcinch/pgcinch/internal/storage/sftp"
	st "github.com/pgcinch/pgcinch/internal/storage/storagetest"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
	"github.com/pgcinch/pgcinch/internal/testutil/s3test"
	"github.com/pgcinch/pgcinch/internal/testutil/stores"
)

func TestMain(m *testing.M) {
	stores.Isolate()
	os.Exit(m.Run())
}

func write(t *testing.T, path, content string) string {
	pgtest.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	pgtest.WriteFile(t, path, []byte(content))
	return path
}

// serve calls handle for each connection, for the length of a test.
func serve(t *testing.T, network, address string, handle func(net.Conn)) string {
	listener, err := net.Listen(network, address)
	pgtest.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
	return listener.Addr().String()
}

func TestLogin(t *testing.T) {
	server, dir := stores.Start(t, stores.SFTP), pgtest.TempDir(t)
	location, good := server.NewURL(t), server.Options.SFTP
	key, hosts := string(pgtest.ReadFile(t, good.Key)), string(pgtest.ReadFile(t, good.KnownHosts))
	windows := func(text string) string { return "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n") }
	write(t, dir+"/home/.ssh/id_ed25519", key)
	write(t, dir+"/home/.ssh/known_hosts", hosts)
	other := stores.NewSSHKey(t, dir+"/other")

	private, err := ssh.ParseRawPrivateKey([]byte(key))
	pgtest.Must(t, err)
	keyring := agent.NewKeyring()
	pgtest.Must(t, keyring.Add(agent.AddedKey{PrivateKey: private}))
	socket := serve(t, "unix", dir+"/agent", func(conn net.Conn) { _ = agent.ServeAgent(keyring, conn) })
	locked, err := ssh.MarshalPrivateKeyWithPassphrase(private, "", []byte("phrase"))
	pgtest.Must(t, err)

	for _, c := range []struct{ name, key, hosts, variable, failure string }{
		{"home", "", "", "HOME=" + dir + "/home", ""},
		{"agent", "", good.KnownHosts, "SSH_AUTH_SOCK=" + socket, ""},
		{"files from Windows", write(t, dir+"/key", windows(key)), write(t, dir+"/hosts", windows(hosts)), "", ""},
		{"no key", "", good.KnownHosts, "", sftp.ErrNoKey.Error()},
		{"another key", dir + "/other", good.KnownHosts, "", sftp.ErrNoKey.Error()},
		{"passphrase", write(t, dir+"/locked", string(pem.EncodeToMemory(locked))), good.KnownHosts, "", "has a passphrase"},
		{"public key", good.KnownHosts, good.KnownHosts, "", "not a private key"},
		{"unknown host", good.Key, "", "", sftp.ErrUnknownHost.Error()},
		{"changed host key", good.Key, write(t, dir+"/changed", knownhosts.Line([]string{server.Endpoint}, other)), "", "differs"},
		{"missing known_hosts", good.Key, dir + "/missing", "", "no such file"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s3test.Setenv(t, strings.Fields(c.variable)...)
			s, err := sftp.Open(location, sftp.Options{Key: c.key, KnownHosts: c.hosts}, remote.Options{})
			if err == nil {
				defer s.Close()
				_, err = st.Names(t, s, "", "")
			}
			if c.failure == "" {
				pgtest.Must(t, err)
			} else if st.WantFault(t, err, c.failure); errors.Is(err, storage.ErrUnreachable) {
				t.Errorf("it would be tried again: %v", err)
			}
		})
	}

	// The server starts each session in the folder of its own files.
	schemeAndUser, _, _ := strings.Cut(location, server.Endpoint)
	st.WantNames(t, server.Open(t, schemeAndUser+server.Endpoint+"/~"), "sshd", "", "sshd_config")
}

func TestTheFolderOnTheServer(t *testing.T) {
	server := stores.Start(t, stores.SFTP)
	location := server.NewURL(t)
	u, err := url.Parse(location)
	pgtest.Must(t, err)
	root := u.Path
	stale, fresh := write(t, root+"/.pgcinch-tmp/draft-stale", ""), write(t, root+"/.pgcinch-tmp/draft-fresh", "")
	pgtest.Must(t, os.Chtimes(stale, time.Time{}, time.Now().Add(-2*time.Hour)))
	stores.GiveToSFTPUser(t, root)

	s := server.Open(t, location)
	st.Put(t, s, "a/1")
	st.WantErr(t, storage.Put(t.Context(), s, "a/1", ""), storage.ErrExists)
	if got := pgtest.Files(t, root); !slices.Equal(got, []string{fresh[len(root)+1:], "a/1"}) {
		t.Errorf("the folder holds %q", got)
	}
	for _, name := range []string{"/a", "/a/1"} {
		if info, err := os.Stat(root + name); err != nil || info.Mode()&0o077 != 0 {
			t.Errorf("%s: %v, %v", name, info, err)
		}
	}

	pgtest.Must(t, errors.Join(os.Symlink("a", root+"/linked"), os.Symlink("/nonexistent", root+"/broken"), syscall.Mkfifo(root+"/fifo", 0o666)))
	st.WantNames(t, s, "", "", "a/", "broken", "fifo", "linked/")
	for name, phrase := range map[string]string{"broken": "is a link", "broken/1": "is a link", "fifo": "regular", "a": "regular", "a/1/2": "not a folder"} {
		_, err := s.Get(t.Context(), name)
		st.WantFault(t, err, phrase)
	}
	pgtest.Must(t, os.Chmod(root+"/a", 0o500))
	st.WantFault(t, storage.Put(t.Context(), s, "a/2", ""), "permission denied")
	pgtest.Must(t, os.Chmod(root+"/a", 0o700))

	missing := server.Open(t, location+"/missing")
	_, err = missing.Get(t.Context(), "a/1")
	st.WantFault(t, err, "does not exist")
	_, err = st.Names(t, missing, "", "")
	st.WantFault(t, err, "does not exist")
	st.WantFault(t, storage.Put(t.Context(), missing, "a/1", ""), "does not exist")
}

// through opens a store behind a relay, which calls pass for each direction of each connection.
func through(t *testing.T, server *stores.Server, options remote.Options, pass func(to io.Writer, from io.Reader)) storage.Store {
	address := serve(t, "tcp", "127.0.0.1:0", func(client net.Conn) {
		sshd, err := net.Dial("tcp", server.Endpoint)
		if err != nil {
			return
		}
		defer sshd.Close()
		go func() {
			defer sshd.Close()
			pass(sshd, client)
		}()
		pass(client, sshd)
	})
	login := server.Options.SFTP
	_, hostKey, _ := strings.Cut(string(pgtest.ReadFile(t, login.KnownHosts)), " ")
	login.KnownHosts = write(t, t.TempDir()+"/known_hosts", knownhosts.Normalize(address)+" "+hostKey)
	s, err := sftp.Open(strings.Replace(server.NewURL(t), server.Endpoint, address, 1), login, options)
	pgtest.Must(t, err)
	t.Cleanup(func() { pgtest.Must(t, s.Close()) })
	return s
}

func TestFaultsOfTheNetwork(t *testing.T) {
	server, content := stores.Start(t, stores.SFTP), st.Noise(3<<20)
	trickle := func(to io.Writer, from io.Reader) {
		_, err := io.CopyN(to, from, 100_000)
		for ; err == nil; time.Sleep(200 * time.Millisecond) {
			_, err = io.CopyN(to, from, 1)
		}
	}
	st.Together(t, map[string]func(*testing.T){
		"cut connections": func(t *testing.T) {
			var directions atomic.Int64
			s := through(t, server, remote.Options{RetryFor: time.Minute}, func(to io.Writer, from io.Reader) {
				limit := int64(1 << 20)
				if connection := (directions.Add(1) + 1) / 2; connection > 1 { // the first is cut in the upload, the second in the downloads
					limit = 4 << 20
				}
				_, _ = io.CopyN(to, from, limit)
			})
			pgtest.Must(t, storage.Put(t.Context(), s, "a", content))
			st.WantContent(t, s, "a", content)
			if st.WantContent(t, s, "a", content); directions.Load() < 6 {
				t.Errorf("there were only %d connections", directions.Load()/2)
			}
		},
		"trickle": func(t *testing.T) {
			s := through(t, server, remote.Options{Timeout: 2 * time.Second}, trickle)
			st.WantFault(t, storage.Put(t.Context(), s, "a", content), "too slow")
		},
		"cancel": func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			s := through(t, server, remote.Options{Timeout: time.Hour}, trickle)
			st.WantErr(t, storage.Put(ctx, s, "a", content), context.DeadlineExceeded)
		},
		// The link takes in the whole file at once, and needs longer than the timeout to pass it on.
		"slow link with large buffers": func(t *testing.T) {
			s := through(t, server, remote.Options{Timeout: 2 * time.Second, RetryFor: time.Minute}, func(to io.Writer, from io.Reader) {
				buffered := make(chan []byte, 1024)
				go func() {
					defer close(buffered)
					buffer := make([]byte, 16<<10)
					for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
						buffered <- bytes.Clone(buffer[:n])
					}
				}()
				for piece := range buffered {
					time.Sleep(time.Duration(len(piece)) * 3 * time.Second >> 20)
					_, _ = to.Write(piece)
				}
			})
			pgtest.Must(t, storage.Put(t.Context(), s, "a", content[:1<<20]))
			st.WantContent(t, s, "a", content[:1<<20])
		},
	})
}
