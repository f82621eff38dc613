package config

import (
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"testing"
)

func TestTheUsersFolderNeedsNoHOME(t *testing.T) {
	account, err := user.LookupId(strconv.Itoa(os.Getuid()))
	if err != nil {
		t.Skip("this user has no account")
	}
	for _, c := range []struct{ xdg, home, want string }{
		{"/xdg", "/home", "/xdg"}, {"", "/home", "/home/.config"}, {"", "", filepath.Join(account.HomeDir, ".config")},
	} {
		t.Setenv("XDG_CONFIG_HOME", c.xdg)
		t.Setenv("HOME", c.home)
		if got := userConfigDir(); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
