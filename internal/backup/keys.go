package backup

import (
	"bytes"
	"context"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/backup/bundle"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/pg/datadir"
	"github.com/pgcinch/pgcinch/internal/storage"
)

// An encrypted run has two keys, which it stores together, encrypted to the recipients. The data key
// is its own. The index key opens manifests, which hold names and hashes but no content. It passes from each
// backup to the next, so that a host with only the public key can tell what has changed. Such a host
// has it from its cache, or from the last summary, where it is encrypted with a secret in pg_control.

const keyFolder = archive.BackupFolder + "/keys/"

func keyObject(run manifest.ID) string { return keyFolder + run.String() + ".age" }

var keyForm = archive.Form{Codec: archive.None, Sealed: true}

// runKeys are both nil in a backup that is not encrypted.
type runKeys struct{ data, index *bundle.Key }

// keyMagic keeps random bytes from passing for a compressed file.
const keyMagic = "pgcinch backup keys 1\n"

func (a *Archive) storeKeys(ctx context.Context, run manifest.ID, keys runKeys) error {
	plain := slices.Concat([]byte(keyMagic), keys.data[:], keys.index[:])
	content := archive.NewContent(io.NewSectionReader(bytes.NewReader(plain), 0, int64(len(plain))))
	return a.core.PutOnce(ctx, keyObject(run), keyForm, archive.NestedLayout, content, time.Time{})
}

func (a *Archive) readKeys(ctx context.Context, run manifest.ID) (runKeys, error) {
	stored, err := a.core.Store.Get(ctx, keyObject(run))
	if errors.Is(err, storage.ErrNotFound) {
		return runKeys{}, a.core.Unusable(keyObject(run), errors.New("the file is missing"))
	} else if err != nil {
		return runKeys{}, err
	}
	defer stored.Close()
	var plain bytes.Buffer
	if err := a.core.Decode(&plain, keyObject(run), keyForm, io.LimitReader(stored, 1<<20)); err != nil {
		return runKeys{}, err
	}
	const size = len(bundle.Key{})
	keys, ok := bytes.CutPrefix(plain.Bytes(), []byte(keyMagic))
	if !ok || len(keys) != 2*size {
		return runKeys{}, a.core.Unusable(keyObject(run), errors.New("it holds no keys"))
	}
	return runKeys{(*bundle.Key)(keys[:size]), (*bundle.Key)(keys[size:])}, nil
}

// keyring reads each run's keys once.
type keyring struct {
	archive *Archive
	sealed  bool
	runs    sync.Map // of manifest.ID to func() (runKeys, error)
}

func (k *keyring) of(ctx context.Context, run manifest.ID) (runKeys, error) {
	if !k.sealed {
		return runKeys{}, nil
	}
	read, _ := k.runs.LoadOrStore(run, sync.OnceValues(func() (runKeys, error) { return k.archive.readKeys(ctx, run) }))
	return read.(func() (runKeys, error))()
}

// clusterKey is the key that anyone who can read a cluster's pg_control can make.
func clusterKey(control []byte) (*bundle.Key, error) {
	parsed, err := datadir.ParseControl(control)
	if err != nil {
		return nil, err
	}
	key, err := hkdf.Key(sha256.New, parsed.Secret[:], nil, "pgcinch index key 1", len(bundle.Key{}))
	return (*bundle.Key)(key), err
}

func unwrapIndexKey(wrapped, control []byte) (*bundle.Key, error) {
	key, err := clusterKey(control)
	if err != nil {
		return nil, err
	}
	if index, err := key.Open(wrapped); err == nil && len(index) == len(key) {
		return (*bundle.Key)(index), nil
	}
	return nil, nil // another secret is no failure: the backup starts afresh
}
