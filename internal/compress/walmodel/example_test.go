package walmodel

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

const spec = "../../../docs/formats/wal-records.md"

// eachGroup calls visit for every group that v holds or points to, with the name of its field.
func eachGroup(v reflect.Value, name string, visit func(name string, group reflect.Value)) {
	switch {
	case v.Type() == reflect.TypeFor[column.Ints](), v.Type() == reflect.TypeFor[column.Rows]():
		visit(name, v)
	case v.Type() == reflect.TypeFor[*column.Set](), name == "shapes", name == "relation": // these lead back
	case v.Kind() == reflect.Pointer && !v.IsNil():
		eachGroup(v.Elem(), name, visit)
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			field := v.Type().Field(i).Name
			if v.Type() == reflect.TypeFor[context]() && field != "shapes" {
				field = name + "." + field
			}
			eachGroup(v.Field(i), field, visit)
		}
	case v.Kind() == reflect.Array, v.Kind() == reflect.Slice:
		for i := range v.Len() {
			eachGroup(v.Index(i), fmt.Sprintf("%s[%d]", name, i), visit)
		}
	}
}

// dump lists the groups of a decoded frame in the order of the directory, under their names in the code.
func dump(d *Decoder, first *shape) string {
	var numbers, rows [64]string
	add := func(owner string, object any) {
		eachGroup(reflect.ValueOf(object), "", func(name string, g reflect.Value) {
			values, lines := g.FieldByName("values"), &numbers
			var text []string
			for i := 0; i < values.Len(); i++ {
				v := values.Index(i).Uint()
				switch {
				case g.Type() == reflect.TypeFor[column.Rows]():
					i, lines = i+1, &rows
					row := g.FieldByName("table").Elem().FieldByName("buf").Bytes()[v:][:values.Index(i).Uint()]
					text = append(text, fmt.Sprintf("[% x]", row))
				case v >= 1<<15:
					text = append(text, fmt.Sprintf("0x%08x", v))
				default:
					text = append(text, fmt.Sprint(v))
				}
			}
			if len(text) > 0 {
				lines[g.FieldByName("number").Int()] = fmt.Sprintf("%-12s%-17s%s\n", owner, name, strings.Join(text, " "))
			}
		})
	}
	add("frame", d.frame)
	add("frame", struct {
		starts  context
		farXids column.Ints
	}{d.transactions.starts, d.transactions.farXids})
	add("placeholder", first)
	for i, s := range d.shapes {
		add(fmt.Sprint("shape ", i+1), s)
	}
	add("relation 1", d.relations[0])
	return strings.Join(numbers[:], "") + strings.Join(rows[:], "")
}

func TestSpecHasTheExample(t *testing.T) {
	const rmgrTransaction = 1
	commit := record(750, rmgrTransaction, 0, le.AppendUint64(nil, 0x0002_F000_1234_5678), nil)
	wal := logOf(insert(750, 1, tuple(41, "ant")), insert(750, 2, tuple(42, "bee")), insert(750, 3, tuple(43, "cat")), commit)
	d := roundTrip(t, wal)
	// The column after the values holds the spec's remarks.
	text := regexp.MustCompile(`(?m) +# .*$`).ReplaceAllString(string(pgtest.ReadFile(t, spec)), "")
	if want := dump(d, d.transactions.placeholder); !strings.Contains(text, want) || !strings.Contains(text, fmt.Sprint(len(wal), " bytes")) {
		t.Errorf("%s should say that the example has %d bytes, and list:\n%s", spec, len(wal), want)
	}
}

func TestSpecNamesEveryGroup(t *testing.T) {
	d, text := new(Decoder), string(pgtest.ReadFile(t, spec))
	d.reset()
	r := d.addRelation(xlog.Relation{})
	d.imageGroups(r)
	r.items.IndexGroups()
	for _, object := range []any{d.frame, d.transactions, d.addShape(head{}, []shapeBlock{{relation: r}}), r} {
		eachGroup(reflect.ValueOf(object), "", func(name string, _ reflect.Value) {
			name, _, _ = strings.Cut(name[strings.LastIndex(name, ".")+1:], "[")
			if !regexp.MustCompile("`" + name + "[`[]").MatchString(text) {
				t.Errorf("%s does not name the group %s", spec, name)
			}
		})
	}
}
