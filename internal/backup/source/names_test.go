package source

import "testing"

func TestRelationsAreKnownByTheirWholePath(t *testing.T) {
	for name, want := range map[string]relationFile{
		"base/5/16384": {number: "16384"}, "global/1262_vm": {number: "1262", fork: "vm"}, "base/5/t3_9_fsm.2": {"9", "fsm", 2, true},
		"pg_tblspc/7/PG_18_1/5/9.12": {number: "9", segment: 12}, "base/5/9_init": {number: "9", fork: "init"},
		"pg_xact/0000": {}, "base/5": {}, "base/5/9_old": {}, "base/5/9.bak": {}, "base/5/t_9": {}, "base/x/9": {}, "old/base/5/9": {},
		"pg_tblspc/7/PG_18_1/5": {}, "base/5/pg_filenode.map": {},
	} {
		if got, ok := parseRelation(name); ok != (want.number != "") || ok && got != want {
			t.Errorf("%s: got %+v, %v", name, got, ok)
		}
	}
}
