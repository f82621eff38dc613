package sqlname

import (
	"slices"
	"strings"
	"testing"
)

func TestNamesAreReadAndWrittenAsInSQL(t *testing.T) {
	for _, c := range []struct {
		text    string
		name    Name
		written string
	}{
		{`shop.public.orders2`, Name{"shop", "public", "orders2"}, `shop.public.orders2`},
		{`Shop."user"`, Name{"shop", "user"}, `shop.user`},
		{`"My Db".public."a.b"`, Name{"My Db", "public", "a.b"}, `"My Db".public."a.b"`},
		{`"""a""""b""".""""`, Name{`"a""b"`, `"`}, `"""a""""b""".""""`},
		{"my-db.2026.Ä\xff", Name{"my-db", "2026", "Ä\xff"}, "\"my-db\".\"2026\".\"Ä\xff\""},
	} {
		name, err := Parse(c.text)
		if err != nil || !slices.Equal(name, c.name) || name.String() != c.written {
			t.Errorf("Parse(%q) = %q, written %s, %v", c.text, []string(name), name, err)
		}
		for _, text := range []string{c.name.String(), c.name.SQL()} {
			if again, err := Parse(text); err != nil || !slices.Equal(again, c.name) {
				t.Errorf("Parse(%q) = %q, %v", text, []string(again), err)
			}
		}
	}
}

func TestParseSaysWhatIsWrong(t *testing.T) {
	for text, want := range map[string]string{
		``: "empty", `a.`: "empty", `.a`: "empty", `a.""`: "empty", `"a`: "not closed", `"a""`: "not closed",
		`a"b"`: "whole part", `"a"b`: "whole part", "a\x00": "zero byte",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%q): %v, want %q", text, err, want)
		}
	}
}
