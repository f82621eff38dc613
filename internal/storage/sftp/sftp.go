// Package sftp keeps a store in a folder on an SSH server. The folder has the layout that
// package dir gives it, so it can be read on the server too.
package sftp

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"net"
	"net/url"
	"os/user"
	"path"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/pkg/sftp"

	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/storage/remote"
)

// Options say how to log in.
type Options struct {
	Key        string // a private key's file; empty for the agent's keys and those in ~/.ssh
	KnownHosts string // empty for ~/.ssh/known_hosts and /etc/ssh/ssh_known_hosts
}

// server implements remote.FileServer.
type server struct {
	login   *login
	root    string // absolute, or relative to the user's home
	options remote.Options

	connecting chan struct{} // holds a value while a call checks or replaces current
	current    atomic.Pointer[connection]
	firstWrite sync.Once
}

// Open returns the store at sftp://[user@]host[:port]/path, where a path that begins with /~/
// lies in the user's home. It connects on first use.
func Open(location string, options Options, common remote.Options) (storage.Store, error) {
	u, err := url.Parse(location)
	if err != nil || u.Hostname() == "" || u.Path == "" || strings.ContainsAny(location, "?#") {
		// The text is not quoted, since it may hold a password.
		return nil, errors.New("an SFTP archive has the form sftp://[user@]host[:port]/path, or /~/path for one in the user's home")
	}
	if _, has := u.User.Password(); has {
		return nil, errors.New("an sftp:// URL must not hold a password; log in with a key")
	}
	name := u.User.Username()
	if name == "" {
		local, err := user.Current()
		if err != nil {
			return nil, fmt.Errorf("%w; name the user, as in sftp://user@host/path", err)
		}
		name = local.Username
	}
	address := net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "22"))
	s := &server{root: path.Clean(u.Path), options: common, connecting: make(chan struct{}, 1)}
	shown := "sftp://" + name + "@" + u.Host + s.root
	if s.root == "/~" || strings.HasPrefix(s.root, "/~/") {
		s.root = path.Clean("." + s.root[len("/~"):])
	}
	if s.login, err = newLogin(name, address, options); err != nil {
		return nil, err
	}
	return remote.New(s, remote.Config{Options: common, URL: shown, Endpoint: address, UnprovenCreate: true}), nil
}

// folder is the store's folder, reached over one connection.
type folder struct {
	*connection
	root string
}

func (f folder) path(name string) string { return path.Join(f.root, name) }

// parents yields the paths of the folders between an object and the root, the innermost first.
func (f folder) parents(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for end := strings.LastIndexByte(name, '/'); end > 0; end = strings.LastIndexByte(name[:end], '/') {
			if !yield(f.path(name[:end])) {
				return
			}
		}
	}
}

// explainMissing returns ErrNotFound only if no lost mount or broken link could hide the object.
func (f folder) explainMissing(name string, err error) error {
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for path := range f.parents(name + "/") {
		info, err := f.Lstat(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil && info.Mode()&fs.ModeSymlink != 0 {
			if info, err = f.Stat(path); errors.Is(err, fs.ErrNotExist) {
				return remote.Final(fmt.Errorf("%s is a link to something missing; put that back or mount it", path))
			}
		}
		if err == nil && !info.IsDir() && path != f.path(name) {
			return remote.Final(fmt.Errorf("%s is not a folder; move it away", path))
		}
		return cmp.Or(err, storage.ErrNotFound)
	}
	return cmp.Or(f.checkRoot(), storage.ErrNotFound)
}

func (f folder) checkRoot() error {
	info, err := f.Stat(f.root)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir() {
		return remote.Final(fmt.Errorf("the folder %s does not exist on the server; check the path, and that it is mounted, or create it", f.root))
	}
	return err
}

func (f folder) statFile(name string) (storage.Info, error) {
	info, err := f.Stat(f.path(name))
	switch {
	case err != nil:
		return storage.Info{}, f.explainMissing(name, err)
	case !info.Mode().IsRegular():
		return storage.Info{}, remote.Final(errors.New("it is not a regular file; move it away"))
	}
	return storage.Info{Size: info.Size(), Stored: info.ModTime()}, nil
}

func (s *server) Stat(ctx context.Context, name string) (info storage.Info, err error) {
	err = s.do(ctx, func(f folder) (err error) {
		info, err = f.statFile(name)
		return err
	})
	return info, err
}

// readAhead is asked for at once, so that a download does not wait a round trip for each packet.
const readAhead = 2 << 20

func (s *server) Get(ctx context.Context, name string, offset, end int64) (reply remote.Reply, err error) {
	err = s.do(ctx, func(f folder) error {
		if _, err := f.statFile(name); err != nil { // opening a FIFO would block the server
			return err
		}
		file, err := f.Open(f.path(name))
		if err != nil {
			return f.explainMissing(name, err)
		}
		info, err := file.Stat()
		if err != nil {
			_ = file.Close()
			return err
		}
		if end == remote.ToEnd {
			end = info.Size()
		}
		open, length := &openFile{ctx, f.connection, file}, max(0, end-offset)
		reply = remote.Reply{Offset: offset, Size: info.Size(), Version: info.ModTime().String(), Body: struct {
			io.Reader
			io.Closer
		}{bufio.NewReaderSize(io.NewSectionReader(open, offset, length), int(min(length, readAhead))), open}}
		return nil
	})
	return reply, err
}

// openFile puts the reads of a file under its connection's Watchdog.
type openFile struct {
	ctx        context.Context
	connection *connection
	file       *sftp.File
}

func (o *openFile) ReadAt(p []byte, offset int64) (n int, err error) {
	if err := context.Cause(o.ctx); err != nil {
		return 0, err
	}
	err = o.connection.do(o.ctx, func() (err error) {
		n, err = o.file.ReadAt(p, offset)
		return err
	})
	return n, err
}

func (o *openFile) Close() error { return o.connection.do(o.ctx, o.file.Close) }

// List returns a whole folder as one page: the library cannot read one in parts.
func (s *server) List(ctx context.Context, q remote.Query) (page remote.Page, err error) {
	parent, start, _ := storage.SplitPrefix(q.Prefix) // package remote has checked it
	err = s.do(ctx, func(f folder) error {
		infos, err := f.ReadDirContext(ctx, f.path(parent))
		if err = f.explainMissing(strings.TrimSuffix(parent, "/"), err); err != nil && !errors.Is(err, storage.ErrNotFound) {
			return err
		}
		for _, info := range infos {
			name := parent + info.Name()
			if !strings.HasPrefix(info.Name(), start) || name == workFolder {
				continue
			}
			if info.Mode()&fs.ModeSymlink != 0 {
				if target, err := f.Stat(f.path(name)); err == nil {
					info = target
				} else if !isRefusal(err) {
					return err
				}
			}
			if info.IsDir() {
				name += "/"
			}
			page.Entries = append(page.Entries, remote.Entry{Name: name, Info: storage.Info{Size: info.Size(), Stored: info.ModTime()}})
		}
		// The library takes io.EOF for the folder's end. An answer shows that it was not the connection's.
		return f.checkRoot()
	})
	return page, err
}
