package userfile

import (
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"testing"

	st "github.com/pgcinch/pgcinch/internal/storage/storagetest"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestHomeWithoutTheVariableIsTheAccounts(t *testing.T) {
	t.Setenv("HOME", "")
	account, err := user.Current()
	pgtest.Must(t, err)
	if got := Home(); got != account.HomeDir || !filepath.IsAbs(got) {
		t.Errorf("got %q, want %q", got, account.HomeDir)
	}
}

func TestPlainCopiesOnlyAFileThatNeedsIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	for _, saved := range []string{"aé", "\uFEFFa\uFEFFé", "\xFF\xFEa\x00\xE9\x00", "\xFE\xFF\x00a\x00\xE9"} {
		pgtest.WriteFile(t, path, []byte(saved))
		plain, remove, err := Plain(path)
		pgtest.Must(t, err)
		if got := string(pgtest.ReadFile(t, plain)); got != "aé" || (plain == path) != (saved == got) {
			t.Errorf("%q reads as %q from %s", saved, got, plain)
		}
		remove()
		if _, err = os.Stat(plain); plain == path {
			pgtest.Must(t, err)
		} else {
			st.WantErr(t, err, fs.ErrNotExist)
		}
	}
}
