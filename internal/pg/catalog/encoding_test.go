package catalog

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestNamesAreConvertedAsTheServerDoes(t *testing.T) {
	// The server converts each single byte, and some pairs, that is a letter in an encoding.
	rows := pgtest.Start(t, pgtest.Options{}).SQL(`CREATE FUNCTION as_utf8(text bytea, id int) RETURNS bytea LANGUAGE plpgsql AS
		$$BEGIN RETURN convert(text, pg_encoding_to_char(id), 'UTF8'); EXCEPTION WHEN OTHERS THEN RETURN NULL; END$$`,
		`SELECT id, encode(text, 'hex'), encode(utf8, 'hex') FROM generate_series(1, 34) id, generate_series(192, 254) n,
			decode(CASE WHEN id < 8 THEN 'b0' ELSE '' END || to_hex(n), 'hex') text, as_utf8(text, id) utf8
		WHERE id NOT BETWEEN 4 AND 7 AND utf8 IS NOT NULL`)
	seen := map[uint32]bool{}
	for row := range strings.Lines(rows) {
		var id uint32
		var name, want string
		_, err := fmt.Sscanf(row, "%d|%x|%x", &id, &name, &want)
		pgtest.Must(t, err)
		if seen[id] = true; toUTF8(name, id) != want {
			t.Errorf("in encoding %d, %q is %q, want %q", id, name, toUTF8(name, id), want)
		}
	}
	if len(seen) != 30 {
		t.Errorf("only the encodings %v were compared", seen)
	}
}
