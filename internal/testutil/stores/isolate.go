package stores

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
)

// Outside stands in for every host that is not on loopback. It refuses all requests.
type Outside struct {
	mu    sync.Mutex
	hosts []string
}

// Isolate keeps this process's cloud clients on loopback, whatever a test sets or forgets. It
// drops the developer's credentials, turns the metadata services off, and makes Outside the
// proxy. Call it from TestMain, since net/http reads the proxy variables only once.
func Isolate() *Outside {
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		for _, prefix := range []string{"AWS_", "AZURE_", "GOOGLE_", "STORAGE_EMULATOR_", "IDENTITY_", "MSI_", "SSH_AUTH_SOCK", "NO_PROXY"} {
			if strings.HasPrefix(strings.ToUpper(name), prefix) {
				_ = os.Unsetenv(name) // the name is valid
			}
		}
	}
	o := &Outside{}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.hosts = append(o.hosts, r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	for name, value := range map[string]string{
		"HTTP_PROXY": proxy.URL, "HTTPS_PROXY": proxy.URL, "HOME": "/nonexistent", "AWS_EC2_METADATA_DISABLED": "true",
		"GCE_METADATA_HOST": proxy.Listener.Addr().String(), "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
	} {
		_ = os.Setenv(name, value)
	}
	return o
}

// Hosts returns the hosts that have been asked for since the last call.
func (o *Outside) Hosts() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	hosts := o.hosts
	o.hosts = nil
	return hosts
}
