package azure

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/pgcinch/pgcinch/internal/storage/remote"
)

// developmentStorage is what UseDevelopmentStorage=true stands for. Microsoft publishes the key.
const developmentStorage = "AccountName=devstoreaccount1;BlobEndpoint=http://127.0.0.1:10000/devstoreaccount1;" +
	"AccountKey=Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="

// account is a storage account, and the way in which requests to it are authorized.
type account struct {
	endpoint  *url.URL
	authorize func(*http.Request) error
}

// readSettings returns the connection string's settings under their lower-case names, or else
// the same from the other variables. No error quotes a value.
func readSettings() (map[string]string, error) {
	text := strings.TrimSpace(os.Getenv("AZURE_STORAGE_CONNECTION_STRING"))
	if text == "" {
		return map[string]string{
			"accountname":           os.Getenv("AZURE_STORAGE_ACCOUNT"),
			"accountkey":            cmp.Or(os.Getenv("AZURE_STORAGE_KEY"), os.Getenv("AZURE_STORAGE_ACCESS_KEY")),
			"sharedaccesssignature": os.Getenv("AZURE_STORAGE_SAS_TOKEN"),
			"blobendpoint":          os.Getenv("AZURE_STORAGE_SERVICE_ENDPOINT"),
		}, nil
	}
	if strings.EqualFold(strings.TrimSuffix(text, ";"), "UseDevelopmentStorage=true") {
		text = developmentStorage
	}
	settings := map[string]string{}
	for part := range strings.SplitSeq(text, ";") {
		name, value, ok := strings.Cut(strings.TrimSpace(part), "=")
		if !ok && name != "" {
			return nil, errors.New("AZURE_STORAGE_CONNECTION_STRING must have the form AccountName=...;AccountKey=...; copy it again from the account's access keys")
		}
		settings[strings.ToLower(name)] = value
	}
	return settings, nil
}

func findAccount(timeout time.Duration) (a account, err error) {
	settings, err := readSettings()
	if err != nil {
		return a, err
	}
	name, key, sas, address := settings["accountname"], settings["accountkey"], settings["sharedaccesssignature"], settings["blobendpoint"]
	if name == "" && (address == "" || key != "") {
		return a, errors.New("no Azure storage account is named; set AZURE_STORAGE_CONNECTION_STRING or AZURE_STORAGE_ACCOUNT")
	}
	if strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
		return a, errors.New("the name of an Azure storage account has only letters and digits; an address goes in AZURE_STORAGE_SERVICE_ENDPOINT")
	}
	var ok bool
	a.endpoint, ok = remote.ParseEndpoint(cmp.Or(address,
		cmp.Or(settings["defaultendpointsprotocol"], "https")+"://"+name+".blob."+cmp.Or(settings["endpointsuffix"], "core.windows.net")))
	switch {
	case !ok:
		err = errors.New("the Azure endpoint must have the form https://host[:port][/path]; a signature goes in AZURE_STORAGE_SAS_TOKEN")
	case key != "":
		a.authorize, err = withSharedKey(name, key)
	case sas != "":
		a.authorize, err = withSignature(sas)
	default:
		if err = remote.CheckFitForTokens(a.endpoint); err == nil {
			a.authorize, err = withIdentity(timeout)
		}
	}
	return a, err
}

func withSharedKey(account, encodedKey string) (func(*http.Request) error, error) {
	key, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encodedKey))
	if err != nil {
		return nil, errors.New("the Azure account's key is not in base64; copy it again from the account's access keys")
	}
	return func(request *http.Request) error {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(stringToSign(account, request)))
		request.Header.Set("Authorization", "SharedKey "+account+":"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
		return nil
	}, nil
}

// stringToSign follows "Authorize with Shared Key" in the REST reference. Azure's order of
// headers differs from that of bytes only for names that we do not send.
func stringToSign(account string, request *http.Request) string {
	length := ""
	if request.ContentLength > 0 {
		length = strconv.FormatInt(request.ContentLength, 10)
	}
	get := request.Header.Get
	lines := []string{
		request.Method, get("Content-Encoding"), get("Content-Language"), length, get("Content-MD5"), get("Content-Type"),
		get("Date"), get("If-Modified-Since"), get("If-Match"), get("If-None-Match"), get("If-Unmodified-Since"), get("Range"),
	}
	for _, name := range slices.Sorted(maps.Keys(request.Header)) {
		if strings.HasPrefix(name, "X-Ms-") {
			lines = append(lines, strings.ToLower(name)+":"+get(name))
		}
	}
	lines = append(lines, "/"+account+request.URL.EscapedPath())
	query := request.URL.Query()
	for _, name := range slices.Sorted(maps.Keys(query)) {
		lines = append(lines, name+":"+query.Get(name))
	}
	return strings.Join(lines, "\n")
}

func withSignature(token string) (func(*http.Request) error, error) {
	signature, err := url.ParseQuery(strings.TrimPrefix(strings.TrimSpace(token), "?"))
	if err != nil || !signature.Has("sig") || !signature.Has("sv") {
		return nil, errors.New("an Azure SAS token has the form sv=...&sig=...; give it whole, and without the address before it")
	}
	return func(request *http.Request) error {
		query := request.URL.Query()
		maps.Copy(query, signature)
		request.URL.RawQuery = encodeQuery(query)
		return nil
	}, nil
}

// encodeQuery writes a space as %20, since not every server reads a plus as one.
func encodeQuery(query url.Values) string { return strings.ReplaceAll(query.Encode(), "+", "%20") }

// withIdentity uses the default chain of Microsoft Entra identities.
func withIdentity(timeout time.Duration) (func(*http.Request) error, error) {
	identity, err := azidentity.NewDefaultAzureCredential(nil)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	var token azcore.AccessToken // kept here, since the identity of the az program would start it each time
	return func(request *http.Request) error {
		mu.Lock()
		defer mu.Unlock()
		if time.Until(token.ExpiresOn) < 2*time.Minute {
			ctx, cancel := context.WithTimeout(request.Context(), 2*timeout) // it tries several sources
			defer cancel()
			fresh, err := identity.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{"https://storage.azure.com/.default"}})
			if err != nil {
				return explainIdentity(ctx, err)
			}
			token = fresh
		}
		request.Header.Set("Authorization", "Bearer "+token.Token)
		return nil
	}, nil
}

func explainIdentity(ctx context.Context, err error) error {
	failed, asked := errors.AsType[*azidentity.AuthenticationFailedError](err)
	err = fmt.Errorf("there are no Azure credentials (%w); set AZURE_STORAGE_KEY or AZURE_STORAGE_SAS_TOKEN, or give this machine an identity", err)
	if ctx.Err() != nil || asked && (failed.RawResponse == nil || remote.IsTransient(failed.RawResponse.StatusCode)) {
		return err
	}
	return remote.Final(err)
}
