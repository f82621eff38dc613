// Command pgcinch compresses, archives and restores PostgreSQL's write-ahead log.
package main

import (
	"os"

	"github.com/pgcinch/pgcinch/internal/cli"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
)

func main() {
	os.Exit(cli.Main(cli.Arguments(os.Args), durable.OS{}))
}
