package toast

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/pg/imagelz"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// valuesOfServer returns compressed values as they are in a TOAST table.
func valuesOfServer(t *testing.T, s *pgtest.Server) (values [][]byte) {
	methods := []string{"", "COMPRESSION lz4"}
	if s.SQL("SELECT count(*) FROM pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals)") == "0" {
		methods = methods[:1]
	}
	s.SQL(`CREATE TABLE sources AS
		SELECT string_agg(description || ' é', ' ' ORDER BY objoid, classoid, objsubid)::bytea AS body FROM pg_description
		UNION ALL SELECT string_agg(int4send(i * i % 50) || int8send(i % 7 - 3), '') FROM generate_series(1, 30000) i
		UNION ALL SELECT string_agg(sha256(int4send(i)) || repeat('x', i % 400)::bytea, '') FROM generate_series(1, 2000) i`)
	for i, method := range methods {
		// The filler pushes short values out of their rows too. LZ4 changes its hash at 65,547 bytes.
		s.SQL(fmt.Sprintf("CREATE TABLE t%d (body bytea %s, filler name[])", i, method), fmt.Sprintf("ALTER TABLE t%d ALTER filler SET STORAGE PLAIN", i),
			fmt.Sprintf(`INSERT INTO t%d SELECT substr(body, 1, n), array_fill(''::name, '{40}')
			FROM sources, unnest('{3000, 4095, 4100, 8192, 20000, 65546, 65547, 400000}'::int[]) n`, i))
		table := s.SQL(fmt.Sprintf("SELECT reltoastrelid::regclass FROM pg_class WHERE relname = 't%d'", i))
		for line := range strings.FieldsSeq(s.SQL("SELECT replace(encode(string_agg(chunk_data, '' ORDER BY chunk_seq), 'hex'), E'\\n', '') FROM " + table + " GROUP BY chunk_id")) {
			value, err := hex.DecodeString(line)
			pgtest.Must(t, err)
			values = append(values, value)
		}
	}
	if len(values) != 24*len(methods) {
		t.Fatalf("the TOAST tables have %d values", len(values))
	}
	return values
}

// reopen returns how many bytes of value open, once they have come back.
func reopen(t *testing.T, c *Compressor, value []byte, room int) int {
	t.Helper()
	opened, kept := c.Open(value, make([]byte, room))
	if kept > 0 {
		if closed, ok := c.Close(opened); !ok || !bytes.Equal(closed, value[:kept]) {
			t.Fatalf("%d of %d bytes were opened, and do not come back", kept, len(value))
		}
	}
	return kept
}

func TestValuesOfARealServer(t *testing.T) { checkServer(t, pgtest.Newest(t)) }

func checkServer(t *testing.T, major int) {
	s := pgtest.Start(t, pgtest.Options{Major: major})
	checkValuesOpen(t, s)
	checkJSONB(t, s)
}

func checkJSONB(t *testing.T, s *pgtest.Server) {
	s.SQL("CREATE CAST (jsonb AS bytea) WITHOUT FUNCTION")
	nested := func(depth int) string {
		return "'" + strings.Repeat("[", depth) + "1" + strings.Repeat("]", depth) + "'"
	}
	var c Compressor
	for document, flattens := range map[string]bool{
		`'{"a": null, "é": [true, false, "", {}, []], "": {"odd": -1.5e30, "x": [0, "y", 1e-3]}}'`: true,
		"(SELECT jsonb_agg(to_jsonb(c)) FROM pg_class c)":                                          true,
		"(SELECT jsonb_object_agg(proname, prosrc) FROM pg_proc WHERE prosrc < 'b')":               true,
		nested(maxNesting + 1):                 true,
		nested(maxNesting + 2):                 false,
		`'["\u0002 starts like a tag"]'`:       false,
		`'[` + strings.Repeat("7", 600) + `]'`: false,
		`'"a scalar"'`:                         false,
	} {
		jsonb, err := hex.DecodeString(s.SQL("SELECT encode(" + document + "::jsonb::bytea, 'hex')"))
		pgtest.Must(t, err)
		flat, ok := c.Flatten(jsonb)
		if ok != flattens {
			t.Errorf("%.60s: flattened is %v", document, ok)
		} else if ok {
			if got, rest, ok := c.Unflatten(append(flat, "more"...), len(jsonb)); !ok || !bytes.Equal(got, jsonb) || string(rest) != "more" {
				t.Errorf("%.60s does not come back", document)
			}
			if _, _, ok := c.Unflatten(flat, len(jsonb)-1); ok {
				t.Errorf("%.60s passes its limit", document)
			}
		}
	}
}

func checkValuesOpen(t *testing.T, s *pgtest.Server) {
	for _, value := range valuesOfServer(t, s) {
		if !IsCompressed(value) || IsCompressed(value[1:]) {
			t.Errorf("header %x: it is not told from other bytes", value[:headerSize])
		}
		size := int(le.Uint32(value) & sizeMask)
		for _, rounds := range []int{1, imagelz.MaxRounds} {
			c := &Compressor{Rounds: rounds}
			if kept := reopen(t, c, value, size); kept != len(value) {
				t.Errorf("header %x, %d rounds: %d of %d bytes open", value[:headerSize], rounds, kept, len(value))
			}
			if len(value) < 2*ChunkSize {
				continue
			}
			if kept := reopen(t, c, value[:ChunkSize], size); kept < ChunkSize-100 {
				t.Errorf("header %x: %d bytes of its first chunk open", value[:headerSize], kept)
			}
			if kept := reopen(t, c, value, size/2); kept < len(value)/4 || kept > 3*len(value)/4 {
				t.Errorf("header %x: %d of %d bytes open in half the room", value[:headerSize], kept, len(value))
			}
		}
	}
}

func FuzzOpen(f *testing.F) {
	text := []byte(strings.Repeat("one and two, two and three, three and one; ", 3) + "and some more words at the end")
	var c imagelz.Compressor
	f.Add(c.Append(le.AppendUint32(nil, uint32(len(text))), text, imagelz.PglzSigned), uint16(500))
	f.Add(c.Append(le.AppendUint32(nil, uint32(len(text))|methodLZ4<<methodShift), text, imagelz.LZ4), uint16(500))
	compressor := &Compressor{Rounds: 1}
	f.Fuzz(func(t *testing.T, value []byte, room uint16) { reopen(t, compressor, value, int(room)) })
}

// FuzzJSONB reads its input both as jsonb and as the flat form.
func FuzzJSONB(f *testing.F) {
	var c Compressor
	flat := []byte("\x05a\x00b\x00\x01\x04\x00\x80\x07\x00\x05\x04\x03text\x00")
	jsonb, _, _ := c.Unflatten(flat, 100)
	f.Add(flat)
	f.Add(bytes.Clone(jsonb))
	f.Fuzz(func(t *testing.T, b []byte) {
		c.Unflatten(b, 1<<16)
		if flat, ok := c.Flatten(b); ok {
			if got, _, ok := c.Unflatten(flat, len(b)); !ok || !bytes.Equal(got, b) {
				t.Fatal("other bytes came back")
			}
		}
	})
}
