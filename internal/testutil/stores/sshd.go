package stores

import (
	"cmp"
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/pgcinch/pgcinch/internal/testutil/loopback"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// The server is not root, so it can let in only the user that it runs as. Like most, it has
// several host keys, of which the client knows one.
const sshdConfig = `ListenAddress ` + loopback.Host + `
HostKey %[1]s/host_ecdsa
HostKey %[1]s/host_ed25519
AuthorizedKeysFile %[1]s/authorized_keys
AuthenticationMethods publickey
Subsystem sftp internal-sftp
ForceCommand internal-sftp -d %[1]s
DisableForwarding yes
MaxStartups 100
PidFile none
StrictModes no
UsePAM no
LogLevel ERROR
`

func (s *Server) startSSH(t testing.TB) {
	t.Helper()
	program := loopback.Find(t, "OpenSSH's server", "/usr/sbin/sshd", "sshd")
	account := sshAccount(t)
	dir, client := pgtest.TempDir(t), pgtest.TempDir(t)
	config, key, knownHosts := filepath.Join(dir, "sshd_config"), filepath.Join(client, "id_ed25519"), filepath.Join(client, "known_hosts")
	pgtest.WriteFile(t, config, fmt.Appendf(nil, sshdConfig, dir))
	pgtest.WriteFile(t, filepath.Join(dir, "authorized_keys"), ssh.MarshalAuthorizedKey(NewSSHKey(t, key)))
	hostKey := NewSSHKey(t, filepath.Join(dir, "host_ed25519"))
	otherHostKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	pgtest.Must(t, err)
	writeSSHKey(t, filepath.Join(dir, "host_ecdsa"), otherHostKey)
	GiveToSFTPUser(t, dir)

	s.Endpoint = loopback.Start(t, func(port string) *exec.Cmd {
		cmd := exec.Command(program, "-D", "-e", "-f", config, "-p", port)
		cmd.Dir, cmd.SysProcAttr = "/", pgtest.EndWithParent(syscall.SIGKILL)
		if os.Geteuid() == 0 {
			cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(account.uid), Gid: uint32(account.gid)}
		}
		return cmd
	}, func(ctx context.Context, address string) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	pgtest.WriteFile(t, knownHosts, []byte(knownhosts.Line([]string{s.Endpoint}, hostKey)+"\n"))
	s.base = "sftp://" + account.name + "@" + s.Endpoint
	s.Options.SFTP.Key, s.Options.SFTP.KnownHosts = key, knownHosts
	s.Env = []string{"PGCINCH_SFTP_KEY=" + key, "PGCINCH_SFTP_KNOWN_HOSTS=" + knownHosts}
}

type account struct {
	name     string
	uid, gid int
}

// sshAccount returns the user who runs the tests, or for root the one that scripts/install-test-deps
// has made. It cannot be nobody, whose account sshd finds locked.
func sshAccount(t testing.TB) account {
	t.Helper()
	u, err := user.Current()
	if os.Geteuid() == 0 {
		if u, err = user.Lookup("pgcinch-sftp"); err != nil {
			pgtest.Missing(t, "the account pgcinch-sftp")
		}
	}
	pgtest.Must(t, err)
	uid, _ := strconv.Atoi(u.Uid) // always a number on Unix
	gid, _ := strconv.Atoi(u.Gid)
	return account{u.Username, uid, gid}
}

// GiveToSFTPUser makes a folder and all in it belong to the user of the SFTP server.
func GiveToSFTPUser(t testing.TB, dir string) {
	t.Helper()
	owner := sshAccount(t)
	pgtest.Must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		return cmp.Or(err, os.Lchown(path, owner.uid, owner.gid))
	}))
}

// NewSSHKey writes a new private key, and returns its public key.
func NewSSHKey(t testing.TB, path string) ssh.PublicKey {
	t.Helper()
	_, key, err := ed25519.GenerateKey(rand.Reader)
	pgtest.Must(t, err)
	return writeSSHKey(t, path, key)
}

func writeSSHKey(t testing.TB, path string, key crypto.Signer) ssh.PublicKey {
	t.Helper()
	block, err := ssh.MarshalPrivateKey(key, "")
	pgtest.Must(t, err)
	pgtest.WriteFile(t, path, pem.EncodeToMemory(block))
	public, err := ssh.NewPublicKey(key.Public())
	pgtest.Must(t, err)
	return public
}
