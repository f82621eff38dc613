package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/pg/replication"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestBothWaysYieldTheSameFilesAndRecover(t *testing.T) {
	forEachMajor(t, func(t *testing.T, major int) {
		server := startServer(t, major, "archive_mode = on", "archive_command = 'false'", "allow_in_place_tablespaces = on")
		server.Crash()
		shell(t, server, `mv pg_wal ../wal; ln -s ../wal pg_wal; mkdir inner empty '../out\side' '../out\side/PG_9.6_1'; ln -s /nowhere stray
			touch pg_notify/0000 pg_stat_tmp/x backup_manifest postgresql.auto.conf.tmp`)
		server.Start()
		outside := filepath.Dir(server.DataDir) + `/out\side`
		server.SQL("CREATE TABLESPACE outside LOCATION '"+outside+"'", "CREATE TABLESPACE inside LOCATION '"+server.DataDir+"/inner'",
			"CREATE TABLESPACE inplace LOCATION ''", "CREATE TABLE a TABLESPACE outside AS TABLE kept", "CREATE TABLE b TABLESPACE inside AS TABLE kept",
			"CREATE TABLE c TABLESPACE inplace AS TABLE kept", "CREATE UNLOGGED TABLE u TABLESPACE outside AS TABLE kept",
			"SELECT pg_create_physical_replication_slot('slot')")
		session, err := replication.Connect(t.Context(), optionsFor(server, "postgres").Server, replication.Options{SQL: true})
		pgtest.Must(t, err)
		defer session.Close()
		_, err = session.Query(t.Context(), "CREATE TEMPORARY TABLE temporary AS TABLE kept")
		pgtest.Must(t, err)

		before := time.Now()
		streamed, read := take(t, optionsFor(server, streamer)), take(t, optionsFor(server, reader))
		paths := read.paths()
		for _, other := range [][2][]string{{paths, streamed.paths()}, {streamed.paths(), paths}} {
			if extra := slices.DeleteFunc(slices.Clone(other[0]), func(p string) bool { return slices.Contains(other[1], p) }); len(extra) > 0 {
				t.Errorf("only one way yields %q", extra)
			}
		}
		unlogged := server.SQL("SELECT pg_relation_filepath('u')")
		for _, name := range []string{"empty/", "inner/", "pg_notify/", "pg_wal/", "pg_wal/archive_status/", "PG_VERSION", unlogged + "_init", server.SQL("SELECT pg_relation_filepath('c')")} {
			if !slices.Contains(paths, name) {
				t.Errorf("%s is missing", name)
			}
		}
		unwanted := regexp.MustCompile(`^(inner|pg_notify|pg_replslot|pg_stat_tmp|pg_subtrans)/.|^pg_wal/0|/t\d+_|PG_9|stray|postmaster|backup_|pg_control|pgsql_tmp|\.tmp$|\.init$|^` + unlogged + "$")
		if i := slices.IndexFunc(paths, unwanted.MatchString); i >= 0 {
			t.Errorf("%s is yielded", paths[i])
		}
		if got, want := streamed.end.TablespaceMap, read.end.TablespaceMap; got != want || strings.Count(want, "\n") != 2 {
			t.Errorf("the map is %q, but the server's %q", got, want)
		}
		for _, b := range []*backup{streamed, read} {
			want := Cluster{
				Major: major, SegmentSize: 1 << 20, BlockSize: 8192, SegmentBlocks: 131072, Checksums: true, Timeline: 1, Position: b.Cluster.Position, DirMode: 0o700,
				ArchiveMode: Setting{"on", true}, ArchiveCommand: Setting{"false", true}, ArchiveLibrary: Setting{"", major >= 15},
			}
			want.SystemID, _ = strconv.ParseUint(server.SQL("SELECT system_identifier FROM pg_control_system()"), 10, 64)
			var size int64
			for _, f := range b.files {
				size += f.Size
			}
			switch {
			case b.Cluster != want:
				t.Errorf("got %+v, want %+v", b.Cluster, want)
			case len(b.start.Tablespaces) != 2 || !slices.ContainsFunc(b.start.Tablespaces, func(s Tablespace) bool { return s.Location == outside }):
				t.Errorf("the tablespaces are %v", b.start.Tablespaces)
			case b.start.EstimatedBytes < size*9/10 || b.start.EstimatedBytes > size*11/10:
				t.Errorf("%d bytes were estimated at %d", size, b.start.EstimatedBytes)
			case b.end.Time.Before(before) || b.end.Time.After(time.Now()) || b.start.Timeline != 1 || b.end.Timeline != 1 || b.end.BadPages != nil:
				t.Errorf("it ends at %v on timeline %d, with %q", b.end.Time, b.end.Timeline, b.end.BadPages)
			case strings.Count(b.log.String(), "\n") != 1 || !strings.Contains(b.log.String(), "file=stray"):
				t.Errorf("the log is %s", b.log)
			case !strings.Contains(b.end.Label, "LABEL: it's a \\label\n"):
				t.Errorf("the label is %s", b.end.Label)
			}
			recovered := b.recoverCopy()
			wantRows(t, recovered, server, "kept", "a", "b", "c")
			if got := recovered.SQL("SELECT count(*) FROM u"); got != "0" {
				t.Errorf("the unlogged table has %s rows", got)
			}
			recovered.Crash()
		}
	})
}

func TestFilesChangeAndTimeoutsAreLow(t *testing.T) {
	forEachMajor(t, func(t *testing.T, major int) {
		server := startServer(t, major, "max_prepared_transactions = 2")
		for name, since := range map[string]int{"statement_timeout": 13, "wal_sender_timeout": 13, "idle_session_timeout": 14, "transaction_timeout": 17} {
			if major >= since {
				server.SQL("ALTER ROLE streamer SET "+name+" = 5", "ALTER ROLE reader SET "+name+" = 5")
			}
		}
		for _, role := range roles {
			server.SQL("CREATE TABLE dropped AS TABLE kept", "CREATE TABLE IF NOT EXISTS shrunk AS TABLE kept", "INSERT INTO shrunk TABLE kept",
				"BEGIN; INSERT INTO kept VALUES (0); PREPARE TRANSACTION 'prepared'", "ALTER SYSTEM RESET ALL")
			b := open(t, optionsFor(server, role))
			time.Sleep(50 * time.Millisecond)
			pgtest.Must(t, b.begin().finish(func() {
				server.SQL("DROP TABLE dropped", "DELETE FROM shrunk WHERE ctid > '(3,0)'", "VACUUM shrunk", "COMMIT PREPARED 'prepared'", "INSERT INTO kept TABLE kept",
					"ALTER SYSTEM SET work_mem = '5MB'", "CHECKPOINT")
			}))
			time.Sleep(50 * time.Millisecond)
			wantRows(t, b.recoverCopy(), server, "kept", "shrunk", "(SELECT relname FROM pg_class WHERE relname = 'dropped')", "pg_prepared_xacts")
			b.copy.Crash()
		}
	})
}

func TestStandby(t *testing.T) {
	forEachMajor(t, func(t *testing.T, major int) {
		primary := startServer(t, major)
		middle := startStandby(t, primary)
		standby := startStandby(t, middle)

		// The standby follows a promotion, and its last restartpoint stays on the old timeline.
		var interrupted []*backup
		for _, role := range roles {
			interrupted = append(interrupted, open(t, optionsFor(middle, role)).begin())
		}
		primary.Stop()
		middle.SQL("SELECT pg_promote()")
		for _, b := range interrupted {
			wantError(t, b.discard(), "promoted during online backup")
		}
		for i, role := range slices.Concat(roles, roles) {
			if i == len(roles) {
				middle.SQL("CHECKPOINT")
			}
			middle.SQL("INSERT INTO kept VALUES (1)")
			catchUp(standby, middle)
			b := open(t, optionsFor(standby, role)).begin()
			pgtest.Must(t, b.finish(func() {
				middle.SQL("UPDATE kept SET i = i + 1")
				if i >= len(roles) { // which moves the point at which the copy is consistent
					middle.SQL("CHECKPOINT")
					catchUp(standby, middle)
					standby.SQL("CHECKPOINT")
				}
			}))
			if !b.Cluster.Standby || b.Cluster.Timeline != 2 || !strings.Contains(b.end.Label, "BACKUP FROM: standby") || slices.Contains(b.paths(), "standby.signal") ||
				!strings.Contains(b.end.Label, fmt.Sprint("START TIMELINE: ", b.start.Timeline)) {
				t.Errorf("%s: got %+v from %+v, with %s", role, b.Cluster, b.start, b.end.Label)
			}
			if recovered := b.recoverCopy(); i >= len(roles) {
				wantRows(t, recovered, middle, "kept")
			} else if got := recovered.SQL("SELECT count(*) >= 5000 FROM kept"); got != "t" {
				t.Error("rows are missing")
			}
			b.copy.Crash()
			wantError(t, b.CopyWAL(t.Context(), 2, 0, b.Cluster.Position+1<<30, io.Discard), "WAL ends at")
			wantError(t, b.CopyWAL(t.Context(), 2, 1, b.end.LSN, io.Discard), "begin with a segment")
			wantError(t, b.CopyWAL(t.Context(), 1, 0, 100, io.Discard), "000000010000000000000000")
		}

		// Even a standby's folder is not its primary's.
		options := optionsFor(middle, reader)
		options.DataDir = standby.DataDir
		if _, err := Open(t.Context(), options); !errors.Is(err, ErrOtherServer) {
			t.Errorf("got %v", err)
		}
	})
}

func TestABadPageIsReportedAndKept(t *testing.T) {
	forEachMajor(t, func(t *testing.T, major int) {
		server := startServer(t, major)
		name := server.SQL("SELECT pg_relation_filepath('kept')")
		server.Stop()
		content := pgtest.ReadFile(t, filepath.Join(server.DataDir, name))
		content[3*8192+5000] ^= 1
		pgtest.WriteFile(t, filepath.Join(server.DataDir, name), content)
		// Blocks are numbered across a relation's files, so a sound page is bad in another.
		pgtest.WriteFile(t, filepath.Join(server.DataDir, name+".1"), slices.Concat(make([]byte, 8192), content[8192:2*8192]))
		server.Start()
		for _, role := range roles {
			b := take(t, optionsFor(server, role))
			got := strings.Join(b.end.BadPages, "\n")
			if len(b.end.BadPages) != 2 || !strings.Contains(got, name+`", block 3:`) || !strings.Contains(got, name+`.1", block 1`) {
				t.Errorf("%s: the bad pages are %s", role, got)
			}
			if !slices.Equal(pgtest.ReadFile(t, filepath.Join(b.copy.DataDir, name)), content) {
				t.Errorf("%s: the file is altered", role)
			}
		}
	})
}

func TestFailuresEndABackup(t *testing.T) {
	forEachMajor(t, func(t *testing.T, major int) {
		server := startServer(t, major)
		for _, role := range roles {
			b := open(t, optionsFor(server, role)).begin()
			_, err := b.Stop(t.Context())
			wantError(t, err, errOrder.Error())
			if err := b.finish(func() {
				server.SQL("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '" + role + "'")
			}); err == nil {
				t.Errorf("%s: a lost connection went unnoticed", role)
			}

			ctx, cancel := context.WithCancel(t.Context())
			b = open(t, optionsFor(server, role)).begin()
			for _, err = range b.Files(ctx) {
				cancel()
			}
			if cancel(); !errors.Is(err, context.Canceled) {
				t.Errorf("%s: cancelling gives %v", role, err)
			}
			b.Close()

			shell(t, server, "mv base/1 ../linked; ln -s ../../linked base/1")
			if err := open(t, optionsFor(server, role)).begin().discard(); !errors.Is(err, ErrLinked) {
				t.Errorf("%s: a linked database gives %v", role, err)
			}
			shell(t, server, "rm base/1; mv ../linked base/1")
		}

		// A spread checkpoint can be interrupted.
		server.SQL("UPDATE kept SET i = -i")
		for _, role := range roles {
			options := optionsFor(server, role)
			options.Fast = false
			b := open(t, options)
			ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
			if _, err := b.Start(ctx); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("%s: got %v", role, err)
			}
			cancel()
		}
	})
}

func TestMistakes(t *testing.T) {
	t.Parallel()
	server := startServer(t, 0)
	shell(t, server, "cp -a . ../snapshot; mkdir ../space")
	root := filepath.Dir(server.DataDir)
	for phrase, change := range map[string]func(*Options){
		ErrOtherServer.Error():      func(o *Options) { o.DataDir = root + "/snapshot" },
		ErrNotDataDir.Error():       func(o *Options) { o.DataDir = root },
		"GRANT EXECUTE ON FUNCTION": func(o *Options) { o.Server.User = streamer },
		"WAL sender":                func(o *Options) { o.DataDir = "" },
		"one line":                  func(o *Options) { o.Label = "x\nSTART TIMELINE: 9" },
	} {
		options := optionsFor(server, reader)
		change(&options)
		_, err := Open(t.Context(), options)
		wantError(t, err, phrase)
	}

	server.SQL("CREATE TABLESPACE space LOCATION '" + root + "/space'")
	shell(t, server, "mv ../space ../unmounted")
	_, err := open(t, optionsFor(server, reader)).Start(t.Context())
	wantError(t, err, "check that it is mounted")

	shell(t, server, "mv ../unmounted ../space; mkdir -m 0 lost+found")
	defer shell(t, server, "rmdir lost+found")
	_, err = open(t, optionsFor(server, streamer)).Start(t.Context())
	wantError(t, err, "lost+found")
}

// It is not parallel, because it measures the heap.
func TestMemoryStaysFlatWithManyFiles(t *testing.T) {
	const files = 100_000
	server := startServer(t, 0)
	dir := server.DataDir + "/base/1/"
	for i := range files { // links are quicker to make than files, but a file can have only so many
		first := dir + strconv.Itoa(1_000_000+i/1000*1000)
		if i%1000 == 0 {
			pgtest.WriteFile(t, first, nil)
		} else {
			pgtest.Must(t, os.Link(first, dir+strconv.Itoa(1_000_000+i)))
		}
	}
	ours := regexp.MustCompile(`^base/1/1\d{6}$`)
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	for _, role := range roles {
		b := open(t, optionsFor(server, role))
		before, count, growth := heap(), 0, int64(0)
		for f, err := range b.begin().Files(t.Context()) {
			pgtest.Must(t, err)
			if f.Kind == Regular && ours.MatchString(f.Path) {
				if count++; count%20_000 == 0 {
					growth = max(growth, heap()-before)
				}
			}
		}
		_, err := b.Stop(t.Context())
		if t.Logf("%s: the heap grew by %d KiB", role, growth>>10); err != nil || count != files || growth > 1<<20 {
			t.Errorf("%s: %d files: %v", role, count, err)
		}
	}
}

// BenchmarkRead measures what reading costs with nothing else done to the bytes.
func BenchmarkRead(b *testing.B) {
	server := pgtest.Start(b, pgtest.Options{InitdbArgs: []string{"--data-checksums"}})
	prepare(server)
	server.Run("pgbench", "--initialize", "--scale=15", "--quiet")
	buffer := make([]byte, 1<<20)
	for _, role := range roles {
		b.Run(role, func(b *testing.B) {
			var before, after syscall.Rusage
			var total int64
			pgtest.Must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &before))
			for b.Loop() {
				s, err := Open(b.Context(), optionsFor(server, role))
				pgtest.Must(b, err)
				_, err = s.Start(b.Context())
				pgtest.Must(b, err)
				for f, err := range s.Files(b.Context()) {
					for at := int64(0); at < f.Size && err == nil; at += int64(len(buffer)) {
						if p := buffer[:min(f.Size-at, int64(len(buffer)))]; f.Reader != nil {
							_, err = io.ReadFull(f.Reader, p)
						} else {
							err = f.ReadAt(p, at)
						}
					}
					pgtest.Must(b, err)
					total += f.Size
				}
				s.Close()
			}
			pgtest.Must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &after))
			b.ReportMetric(float64(after.Utime.Nano()-before.Utime.Nano())/float64(total), "user-s/GB")
			b.ReportMetric(float64(after.Stime.Nano()-before.Stime.Nano())/float64(total), "system-s/GB")
		})
	}
}
