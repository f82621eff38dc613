// Command gpfdist measures `pgcinch gpfdist` with clients that behave like
// segments, and prints Markdown tables. Every run must deliver every row.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"strconv"
	"strings"
)

type bench struct {
	pgcinch, peer  string
	levels         []string
	links, clients []int
	repeats        int
	csv, text      table
}

func main() {
	b := &bench{levels: strings.Fields("none 3 4 6 auto"), links: []int{0, 1000, 100}, clients: []int{1, 4, 16}}
	flag.StringVar(&b.pgcinch, "pgcinch", "../bin/pgcinch", "the `program` to measure")
	flag.StringVar(&b.peer, "peer", "", "another gpfdist `program` for the speed and cpu tables")
	flag.IntVar(&b.repeats, "repeats", 3, "do each run `N` times, and keep the median")
	flag.Func("levels", "`list` of none, 1 to 9 and auto (default none,3,4,6,auto: the other levels equal these)", func(list string) error {
		b.levels = strings.Split(list, ",")
		return nil
	})
	flag.Func("links", "`list` of limits in Mbit/s, 0 for none (default 0,1000,100)", numbers(&b.links, 0))
	flag.Func("clients", "`list` of numbers of segments (default 1,4,16)", numbers(&b.clients, 1))
	tables := flag.String("tables", "speed,cpu,memory,levels", "the tables to print")
	megabytes := flag.Int64("size", 500, "the size of each file, in `MB`")
	dir := flag.String("dir", "", "keep the files in this `folder`, and use those that are there")
	flag.Parse()
	if err := b.run(strings.Split(*tables, ","), *dir, *megabytes*1e6); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func numbers(list *[]int, lowest int) func(string) error {
	return func(text string) error {
		*list = nil
		for word := range strings.SplitSeq(text, ",") {
			n, err := strconv.Atoi(word)
			if err != nil || n < lowest {
				return fmt.Errorf("%q is not a number from %d up", word, lowest)
			}
			*list = append(*list, n)
		}
		return nil
	}
}

func (b *bench) run(tables []string, dir string, size int64) (err error) {
	if flag.NArg() > 0 || b.repeats < 1 || size < 1 {
		return errors.New("expected only flags, with -repeats and -size at least 1; see -help")
	}
	if dir == "" {
		if dir, err = os.MkdirTemp("", "gpfdist-bench"); err != nil {
			return err
		}
		defer os.RemoveAll(dir)
	}
	if b.csv, b.text, err = makeTables(dir, size); err != nil {
		return err
	}
	for _, name := range tables {
		measure := map[string]func() error{"speed": b.speed, "cpu": b.cpu, "memory": b.memory, "levels": b.levelTables}[name]
		if measure == nil {
			return fmt.Errorf("there is no table %q; see -help", name)
		}
		if err := measure(); err != nil {
			return err
		}
	}
	return nil
}
