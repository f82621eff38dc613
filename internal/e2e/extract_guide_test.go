package e2e

import (
	"regexp"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// It runs the shell blocks of the guide as they stand, but for the archive's path and the transactions' numbers, which it reads as a user would.
func TestGuideToADroppedTable(t *testing.T) {
	t.Parallel()
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(pgtest.ReadFile(t, "../../docs/guides/dropped-table.md")), -1)
	if len(blocks) != 7 {
		t.Fatalf("the guide has %d blocks of commands, and this test knows 7", len(blocks))
	}
	c := startSmall(t, pgtest.Newest(t))
	defer c.Stop() // before its archive is removed
	w, xid := c.client(), ""
	run := func(block int) string {
		return w.ok(strings.NewReplacer("/backups/main", c.archive, "774", xid, "802", xid).Replace(blocks[block][1]))
	}
	find := func(block int, kind string) string {
		run(0)
		c.WaitUntil("SELECT NOT EXISTS (SELECT FROM pg_ls_archive_statusdir() WHERE name LIKE '%.ready')")
		listed := run(block)
		found := regexp.MustCompile(kind + ` +(\d+) .* shop\.public\.orders\n`).FindStringSubmatch(listed)
		if found == nil {
			t.Fatalf("no %s is listed:\n%s", kind, listed)
		}
		xid = found[1]
		return listed
	}
	const order = "INSERT INTO orders (total) SELECT generate_series(1, 600);"
	c.SQL("CREATE DATABASE shop TEMPLATE postgres")
	w.psql("shop", "CREATE TABLE orders (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, total numeric);"+order)
	c.take("")

	before := w.psql("shop", order+digestOf("orders")+"DROP TABLE orders")
	listed := find(1, "drop")
	wantPhrases(t, listed, "--table shop.public.orders --before-xid "+xid+" -o before-"+xid+".sql")
	run(2)
	run(3)
	w.wantRows("shop", digestOf("orders"), before)

	w.psql("shop", "DELETE FROM orders WHERE id <= 500;"+order)
	find(4, "delete")
	run(5)
	run(6)
	w.wantRows("shop", digestOf("(SELECT * FROM orders WHERE id <= 1200)")+"SELECT count(*), to_regclass('orders_before') FROM orders", before+"\n1800|")
}
