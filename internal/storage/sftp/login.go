package sftp

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/pgcinch/pgcinch/internal/storage/remote"
	"github.com/pgcinch/pgcinch/internal/storage/userfile"
)

var (
	// ErrUnknownHost means that no known_hosts file has a key for the server.
	ErrUnknownHost = errors.New("the server's host key is not known")
	// ErrNoKey means that there is no private key that the server accepts.
	ErrNoKey = errors.New("no SSH key is accepted")
)

// login is who we are to the server, and who it must be to us.
type login struct {
	user, address string
	hosts         *knownhosts.HostKeyDB
	hostFiles     string // for messages
	keys          []ssh.Signer
	agentSocket   string
	skipped       []string // why default keys cannot be used
}

func newLogin(user, address string, options Options) (*login, error) {
	l := &login{user: user, address: address}
	if err := l.readKnownHosts(options.KnownHosts); err != nil {
		return nil, err
	}
	if options.Key != "" {
		key, err := readKey(options.Key)
		l.keys = []ssh.Signer{key}
		return l, err
	}
	l.agentSocket = os.Getenv("SSH_AUTH_SOCK")
	for _, name := range []string{"id_ed25519", "id_ecdsa", "id_rsa"} {
		if key, err := readKey(filepath.Join(userfile.Home(), ".ssh", name)); err == nil {
			l.keys = append(l.keys, key)
		} else if !errors.Is(err, fs.ErrNotExist) {
			l.skipped = append(l.skipped, err.Error())
		}
	}
	return l, nil
}

func readKey(path string) (ssh.Signer, error) {
	text, err := userfile.Read(path)
	if err != nil {
		return nil, err
	}
	key, err := ssh.ParsePrivateKey(text)
	if _, ok := errors.AsType[*ssh.PassphraseMissingError](err); ok {
		return nil, fmt.Errorf("%s has a passphrase, so it works only through an SSH agent", path)
	} else if err != nil {
		return nil, fmt.Errorf("%s is not a private key in the format of OpenSSH or in PEM: %w", path, err)
	}
	return key, nil
}

func (l *login) readKnownHosts(chosen string) (err error) {
	paths := []string{chosen}
	if chosen == "" {
		paths = []string{filepath.Join(userfile.Home(), ".ssh/known_hosts"), "/etc/ssh/ssh_known_hosts"}
	}
	var files []string
	for _, path := range paths {
		if _, err := os.Stat(path); err != nil && chosen == "" {
			continue
		}
		plain, remove, err := userfile.Plain(path)
		if err != nil {
			return err
		}
		defer remove()
		files = append(files, plain)
	}
	l.hostFiles = strings.Join(paths, " or ")
	l.hosts, err = knownhosts.NewDB(files...)
	return err
}

func (l *login) checkHostKey(host string, address net.Addr, key ssh.PublicKey) error {
	err := l.hosts.HostKeyCallback()(host, address, key)
	switch shown := key.Type() + " " + ssh.FingerprintSHA256(key); {
	case err == nil:
		return nil
	case knownhosts.IsHostUnknown(err):
		err = fmt.Errorf("%w: %s has no entry for %s, which shows the key %s", ErrUnknownHost, l.hostFiles, knownhosts.Normalize(host), shown)
	case knownhosts.IsHostKeyChanged(err):
		err = fmt.Errorf("the host key of %s, %s, differs from the one in %s; find out why before you change that file", host, shown, l.hostFiles)
	}
	return remote.Final(err)
}

// handshake logs in over a new connection.
func (l *login) handshake(conn net.Conn) (*ssh.Client, error) {
	keys := l.keys
	// As for ssh, an agent that does not answer is no error.
	if socket, err := net.Dial("unix", l.agentSocket); err == nil {
		defer socket.Close()
		_ = socket.SetDeadline(time.Now().Add(remote.DefaultTimeout))
		held, _ := agent.NewClient(socket).Signers()
		keys = append(held, keys...)
	}
	session, channels, requests, err := ssh.NewClientConn(conn, l.address, &ssh.ClientConfig{
		User: l.user, Auth: []ssh.AuthMethod{ssh.PublicKeys(keys...)}, HostKeyCallback: l.checkHostKey,
		HostKeyAlgorithms: l.hosts.HostKeyAlgorithms(l.address), // or the server might show another of its keys than the known one
	})
	if _, ok := errors.AsType[*ssh.AlgorithmNegotiationError](err); ok {
		return nil, remote.Final(fmt.Errorf("%w; check the server's entry in %s", err, l.hostFiles))
	}
	switch {
	case err == nil:
		return ssh.NewClient(session, channels, requests), nil
	case strings.Contains(err.Error(), "unable to authenticate"), strings.Contains(err.Error(), "authentication failures"):
		notes := append([]string{fmt.Sprintf("%d tried", len(keys))}, l.skipped...)
		return nil, remote.Final(fmt.Errorf("%w for the user %s (%s)", ErrNoKey, l.user, strings.Join(notes, "; ")))
	}
	return nil, err
}
