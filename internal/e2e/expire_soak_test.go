//go:build soak

package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
	"github.com/pgcinch/pgcinch/internal/testutil/s3test"
)

func TestSoakOldBackupsStartOnEachMajor(t *testing.T) { forEachMajor(t, checkIslands) }

func TestSoakATakeoverFromAnOldBackupIsKeptAndCopied(t *testing.T) {
	old, second := startSmall(t, 0), pgtest.TempDir(t)
	pinned := old.take("--pin")
	for range 3 {
		old.advance()
	}
	old.take("")
	old.advance()
	old.Stop()
	w := old.shell()
	w.ok("pgcinch copy --to " + second + "; pgcinch expire --window 1ms; pgcinch expire --window 1ms --archive " + second)
	wantPhrases(t, w.ok("pgcinch copy --json --to "+second), `"wal_files": 0`)

	live := old.restore("--takeover --backup "+pinned.ID, "only to the end of the backup")
	live.recoverAndPromote()
	live.advance()
	w.ok("pgcinch expire --window 1ms; pgcinch copy --to " + second + "; pgcinch expire --window 1ms --archive " + second)
	live.restore("--archive "+second, pinned.ID, "on timeline 2").recovers(live.ledger())
}

func TestSoakDeleteTakesNoTrialsBackupForAReplacement(t *testing.T) {
	live := startSmall(t, 0)
	w, first := live.shell(), live.take("")
	live.advance()
	trial := live.restore("--takeover")
	trial.recoverAndPromote()
	trial.advance()
	live.advance()
	live.advance()
	trial.take("")
	trial.advance()
	trial.Stop()
	w.want(failure, "pgcinch delete "+first.ID, "last usable", "on timeline 1")
	live.restore("--timeline 1", first.ID).recovers(live.ledger())
	live.take("")
	w.ok("pgcinch delete " + first.ID)
}

func TestSoakABackupWithoutItsHistoryReplacesNoOther(t *testing.T) {
	old := startSmall(t, 0)
	w, first := old.shell(), old.take("")
	old.advance()
	old.Stop()
	live := old.restore("--takeover")
	live.recoverAndPromote()
	live.take("")
	live.advance()
	history := old.stored("00000002.history")[0]
	w.ok("mv " + history + " history")
	wantPhrases(t, w.ok("pgcinch expire --window 1ms"), "Removed 0 backups")
	w.want(failure, "pgcinch delete "+first.ID, "last usable")
	w.ok("mv history " + history)
	live.restore("--backup " + first.ID).recovers(live.ledger())
	wantPhrases(t, w.ok("pgcinch expire --window 1ms"), "remove  "+first.ID)
}

func TestSoakADamagedBackupReplacesNoOther(t *testing.T) {
	live := startSmall(t, 0)
	w, sound := live.shell(), live.take("")
	live.advance()
	damaged := live.take("--full")
	live.advance()
	bundle, mark := live.archive+"/backups/bundles/"+damaged.ID+".000000", live.archive+"/backups/"+damaged.ID+".damaged"
	own := live.archive + "/" + storedAs(walfile.SegmentAt(1, live.status("").Backups[1].Start, 1<<20).Text)
	for _, file := range []string{own, bundle} {
		flipByte(t, file)
		w.want(failure, "pgcinch verify")
		w.want(failure, "pgcinch status", damaged.ID+" cannot be used: verify has found it damaged")
		flipByte(t, file)
		w.want(failure, "pgcinch verify --share 2", "has found it damaged")
		w.ok("pgcinch verify; pgcinch status")
	}

	flipByte(t, bundle)
	w.want(failure, "pgcinch verify")
	w.ok("test -e " + mark)
	wantPhrases(t, w.ok("pgcinch expire --window 1ms"), "Removed 0 backups")
	w.want(failure, "pgcinch delete "+sound.ID, "last usable")
	live.restore("", sound.ID, "trying an earlier one").recovers(live.ledger())

	fresh := live.take("", "verify has found the last backup damaged")
	live.advance()
	w.ok("pgcinch expire --window 1ms; test ! -e " + mark + "; pgcinch verify")
	live.restore("", fresh.ID).recovers(live.ledger())
}

// A sample of what the simulation of package backup does, on real servers.
func TestSoakHistoriesWithExpire(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			random, live := rand.New(rand.NewPCG(seed, 0)), startSmall(t, 0)
			pinned, pinnedLedger := live.take("--pin"), live.ledger()
			type moment struct {
				when, ledger string
				at           time.Time
			}
			var moments []moment
			note := func() {
				live.write(5)
				moments = append(moments, moment{live.now(), live.ledger(), time.Now()})
				live.advance()
			}
			note()
			live.take("")
			note()
			moments = moments[1:]
			steps := []string{"backup", "backup", "promote", "recover", "expire", "expire"}
			random.Shuffle(len(steps), func(i, j int) { steps[i], steps[j] = steps[j], steps[i] })
			t.Log(steps)
			for _, step := range append(steps, "expire") {
				switch i := random.IntN(len(moments)); step {
				case "backup":
					live.take("")
				case "promote", "recover":
					live.Stop()
					live = live.restore(map[string]string{"promote": "--takeover", "recover": "--takeover --to-time '" + moments[i].when + "'"}[step])
					live.recoverAndPromote()
				case "expire":
					moments = moments[i:]
					t.Log(live.shell().ok("pgcinch expire --window " + (time.Since(moments[0].at) + time.Second).String()))
				}
				note()
			}
			for _, m := range []moment{moments[0], moments[len(moments)/2], moments[len(moments)-1]} {
				live.restore("--to-time '" + m.when + "'").recovers(m.ledger)
			}
			if old := live.restore("--backup " + pinned.ID); strings.Contains(string(pgtest.ReadFile(t, old.DataDir+"/postgresql.auto.conf")), "immediate") {
				old.recovers(pinnedLedger)
			} else {
				old.recovers(live.ledger())
			}
		})
	}
}

func TestSoakExpireUnderObjectLockWithNoPrivateKey(t *testing.T) {
	pgtest.Need(t, "age-keygen")
	server, bucket := s3test.Launch(t), new("locked")
	client := s3.New(s3.Options{
		BaseEndpoint: &server.URL, UsePathStyle: true, Region: "us-east-1",
		Credentials: credentials.NewStaticCredentialsProvider(s3test.AccessKey, s3test.SecretKey, ""),
	})
	_, err := client.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: bucket, ObjectLockEnabledForBucket: new(true)})
	pgtest.Must(t, err)
	_, err = client.PutObjectLockConfiguration(t.Context(), &s3.PutObjectLockConfigurationInput{Bucket: bucket, ObjectLockConfiguration: &types.ObjectLockConfiguration{
		ObjectLockEnabled: types.ObjectLockEnabledEnabled,
		Rule:              &types.ObjectLockRule{DefaultRetention: &types.DefaultRetention{Mode: types.ObjectLockRetentionModeCompliance, Days: new(int32(1))}},
	}})
	pgtest.Must(t, err)

	c := cluster{pgtest.Init(t, pgtest.Options{SegmentMiB: 1}), t, "s3://locked/main"}
	w := withStore(t, c.archive, append(s3test.Env(server.URL), fence(t)...))
	public := " -r " + strings.TrimSpace(w.ok("age-keygen -o key; age-keygen -y key"))
	c.Configure("archive_mode = on", setting("archive_command", ". "+w.path(".variables")+"; exec "+pushCommand(c.archive)+public))
	c.startSmall()
	for _, flags := range []string{"", " --full"} {
		c.write(100)
		w.want(success, c.backupCommand(public+flags))
	}
	c.advance()
	wantPhrases(t, w.ok("pgcinch expire --window 1ms"), "Removed 1 backup")
	wantPhrases(t, w.ok("pgcinch expire --window 1ms"), "Removed 0 backups, 0 B of their data, and 0 WAL files")
	restored := c.blank()
	w.ok(restored.restoreCommand("-i " + w.path("key")))
	restored.recovers(c.ledger())

	versions, err := client.ListObjectVersions(t.Context(), &s3.ListObjectVersionsInput{Bucket: bucket, Prefix: new("main/backups/keys/")})
	if pgtest.Must(t, err); len(versions.Versions) != 2 || len(versions.DeleteMarkers) != 1 {
		t.Fatalf("the keys have %d versions and %d delete markers", len(versions.Versions), len(versions.DeleteMarkers))
	}
	if _, err := client.DeleteObject(t.Context(), &s3.DeleteObjectInput{Bucket: bucket, Key: versions.Versions[0].Key, VersionId: versions.Versions[0].VersionId}); err == nil {
		t.Error("the bucket does not lock its objects")
	}
}
