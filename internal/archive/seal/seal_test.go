package seal

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func keyFile(t *testing.T, text string) []string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "key")
	pgtest.Must(t, os.WriteFile(path, []byte(text), 0o600))
	return []string{path}
}

func keyOf(t *testing.T, content string) ContentKey {
	t.Helper()
	key, err := KeyOf(strings.NewReader(content))
	pgtest.Must(t, err)
	return key
}

func TestAFileOpensWithEachKeyAndWithItsContentAlone(t *testing.T) {
	first, err1 := age.GenerateX25519Identity()
	second, err2 := age.GenerateX25519Identity()
	hybrid, err3 := age.GenerateHybridIdentity()
	pgtest.Must(t, errors.Join(err1, err2, err3))
	for public, privates := range map[string][]string{
		first.Recipient().String() + "\r\n " + second.Recipient().String(): {first.String(), second.String()},
		hybrid.Recipient().String():                                        {hybrid.String()},
	} {
		writer, err := Load(nil, keyFile(t, "\uFEFF# saved on Windows\r\n"+public), nil)
		pgtest.Must(t, err)
		var sealed bytes.Buffer
		w, err := writer.Encrypt(&sealed, keyOf(t, "content"))
		pgtest.Must(t, err)
		_, err = io.WriteString(w, "compressed")
		pgtest.Must(t, errors.Join(err, w.Close()))

		openers := []func(io.Reader) (io.Reader, error){keyOf(t, "content").Decrypt}
		for _, private := range privates {
			reader, err := Load(nil, nil, keyFile(t, "\uFEFF"+private+" \r\n"))
			pgtest.Must(t, err)
			openers = append(openers, reader.Decrypt)
		}
		for i, open := range openers {
			r, err := open(bytes.NewReader(sealed.Bytes()))
			pgtest.Must(t, err)
			if got, err := io.ReadAll(r); string(got) != "compressed" || err != nil {
				t.Errorf("key %d gives %q, %v", i, got, err)
			}
		}
		if _, err := keyOf(t, "Content").Decrypt(bytes.NewReader(sealed.Bytes())); !errors.Is(err, ErrOtherContent) {
			t.Errorf("with other content: %v", err)
		}
		if size, err := ContentSize(&sealed); size != int64(len("content")) {
			t.Errorf("the size is %d, %v", size, err)
		}
	}
}

func TestMistakesWithKeysAreExplainedAndQuoteNoSecret(t *testing.T) {
	identity, err := age.GenerateX25519Identity()
	pgtest.Must(t, err)
	secret, public := identity.String(), identity.Recipient().String()
	for phrase, given := range map[string][3][]string{
		"age-keygen -y":         {{secret}},
		"this is a private key": {nil, keyFile(t, secret)},
		"of the form age1":      {{public[:20]}},
		"expected public keys":  {{""}},
		"expected private keys": {nil, nil, keyFile(t, secret[:len(secret)-1])},
		"as age-keygen writes":  {nil, nil, keyFile(t, public)},
		"in place of a file":    {nil, nil, {secret}},
		"no such file":          {nil, nil, {filepath.Join(t.TempDir(), "gone")}},
		"larger than 1 MiB":     {nil, nil, keyFile(t, strings.Repeat("#\n", 1<<20))},
	} {
		if _, err := Load(given[0], given[1], given[2]); err == nil || !strings.Contains(err.Error(), phrase) || strings.Contains(err.Error(), secret[20:40]) {
			t.Errorf("got %v, want %q", err, phrase)
		}
	}
}
