package scratch

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"syscall"
)

// ErrRoot means that there is no other user to become.
var ErrRoot = errors.New("PostgreSQL does not run as root")

// LeaveRoot turns a process of root's into one of the named user, for good. With no name it takes the owner of the
// archive's folder, or else postgres. It returns the user's name, which is empty if the process was not root's.
func LeaveRoot(name, archiveDir string) (string, error) {
	if os.Geteuid() != 0 {
		return "", nil
	}
	account, err := user.Lookup(cmp.Or(name, "postgres"))
	var archive syscall.Stat_t
	if name == "" && syscall.Stat(archiveDir, &archive) == nil && archive.Uid != 0 {
		account, err = user.LookupId(fmt.Sprint(archive.Uid))
	}
	if err != nil {
		return "", fmt.Errorf("%w (%w)", ErrRoot, err)
	} else if account.Uid == "0" {
		return "", ErrRoot
	}
	number := func(id string) int {
		n, numberErr := strconv.Atoi(id)
		err = cmp.Or(err, numberErr)
		return n
	}
	uid, groups := number(account.Uid), []int{number(account.Gid)}
	others, _ := account.GroupIds() // the first will do
	for _, id := range others {
		groups = append(groups, number(id))
	}
	if err == nil {
		err = cmp.Or(syscall.Setgroups(groups), syscall.Setgid(groups[0]), syscall.Setuid(uid), os.Setenv("HOME", account.HomeDir))
	}
	if err != nil {
		return "", fmt.Errorf("cannot become the user %s: %w", account.Username, err)
	}
	return account.Username, nil
}
