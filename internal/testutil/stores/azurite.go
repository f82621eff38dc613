package stores

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/loopback"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
	"github.com/pgcinch/pgcinch/internal/testutil/s3test"
)

// Azurite's one account, and its key.
const (
	AzureAccount = "pgcinchtest"
	AzureKey     = "cGdjaW5jaC10ZXN0LXNlY3JldA=="
)

// AzureSAS returns a token for the account with the permissions, such as "rl" to read and list.
func AzureSAS(permissions string) string {
	const services, resources, expiry, version = "b", "sco", "2999-01-01T00:00:00Z", "2019-12-12"
	key, _ := base64.StdEncoding.DecodeString(AzureKey) // a constant
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(strings.Join([]string{AzureAccount, permissions, services, resources, "", expiry, "", "", version, ""}, "\n")))
	return url.Values{
		"sp": {permissions}, "ss": {services}, "srt": {resources}, "se": {expiry}, "sv": {version},
		"sig": {base64.StdEncoding.EncodeToString(mac.Sum(nil))},
	}.Encode()
}

func startAzurite(t testing.TB) string {
	t.Helper()
	program := loopback.Find(t, "Azurite", filepath.Join(pgtest.CacheDir(), "azurite/node_modules/.bin/azurite-blob"), "azurite-blob")
	dir := t.TempDir()
	return "http://" + loopback.Start(t, func(port string) *exec.Cmd {
		cmd := exec.Command(program, "--blobHost", loopback.Host, "--blobPort", port, "--blobKeepAliveTimeout", "60",
			"--inMemoryPersistence", "--disableTelemetry", "--silent")
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "AZURITE_ACCOUNTS=" + AzureAccount + ":" + AzureKey}
		return cmd
	}, func(ctx context.Context, address string) error {
		return send(ctx, http.MethodPut, "http://"+address+"/"+AzureAccount+"/"+s3test.Bucket+"?restype=container&"+AzureSAS("cw"), "")
	})
}
