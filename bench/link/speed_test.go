package link

import (
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

var sshd = flag.String("sshd", "/usr/sbin/sshd", "the `program` for the comparison with ssh -C")

// BenchmarkSelectRate gives the median rates of pgbench -S, over rounds that take turns.
func BenchmarkSelectRate(b *testing.B) {
	r := newRig(b)
	r.Run("pgbench", "-i", "-q", "-s", "10")
	none, _ := r.pair(b, "none", true, nil)
	auto, _ := r.pair(b, "auto", true, nil)
	for _, clients := range []string{"1", "8"} {
		measure(b, clients+"-clients", func(b *testing.B) {
			const rounds = 7
			rates := map[string][]float64{}
			for range rounds {
				for name, port := range map[string]int{"direct": r.Port, "none": none.port, "auto": auto.port} {
					out := run(b, r.client(port, "pgbench", "-n", "-S", "-T", "1", "-c", clients))
					rate, err := strconv.ParseFloat(regexp.MustCompile(`tps = ([\d.]+)`).FindStringSubmatch(out)[1], 64)
					pgtest.Must(b, err)
					rates[name] = append(rates[name], rate)
				}
			}
			for name, all := range rates {
				slices.Sort(all)
				b.ReportMetric(all[rounds/2], name+"-tps")
			}
		})
	}
}

// BenchmarkBulkRate gives the bytes of rows for each second of each end's CPU time, TLS and system calls included.
func BenchmarkBulkRate(b *testing.B) {
	r := newRig(b)
	r.loadMixed(b)
	r.Run("pgbench", "-i", "-q", "-s", "10")
	for name, sql := range map[string]string{
		"mixed": "table mixed", "mixed-csv": "copy mixed to stdout csv", "narrow": "copy (select aid, bid, abalance from pgbench_accounts) to stdout",
	} {
		direct := new(network)
		run(b, r.client(direct.before(b, r.Port), query(sql)...))
		size, _ := direct.totals()
		for _, compression := range []string{"none", "zstd", "auto"} {
			measure(b, name+"/"+compression, func(b *testing.B) {
				const rounds = 3
				near, far := r.pair(b, compression, true, nil)
				for range rounds {
					run(b, r.client(near.port, query(sql)...))
				}
				b.ReportMetric(rounds*size/mega/far.cpu(b).Seconds(), "encode-MB/s")
				b.ReportMetric(rounds*size/mega/near.cpu(b).Seconds(), "decode-MB/s")
			})
		}
	}
}

// BenchmarkSlowNetwork fetches a large JSON result over 10 Mbit/s with a round trip of 30 ms.
func BenchmarkSlowNetwork(b *testing.B) {
	r := newRig(b)
	r.loadMixed(b)
	r.SQL("create table documents as select to_json(mixed) from mixed limit 80000")
	for _, shape := range []struct{ name, sql string }{{"rows", "table documents"}, {"one-value", "select json_agg(d) from documents d"}} {
		b.Run(shape.name, func(b *testing.B) {
			fetch := func(b *testing.B, route func(*network) int) (seconds, bytes float64) {
				between := &network{bitsPerSecond: 10e6, roundTrip: 30 * time.Millisecond}
				port, start := route(between), time.Now()
				run(b, r.client(port, query(shape.sql)...))
				return time.Since(start).Seconds(), float64(between.bytes.Load())
			}
			directSeconds, directBytes := fetch(b, func(n *network) int { return n.before(b, r.Port) })
			for name, route := range map[string]func(*testing.B, *network) int{
				"ssh-C": r.tunnel,
				"auto": func(b *testing.B, n *network) int {
					near, _ := r.pair(b, "auto", true, n)
					return near.port
				},
			} {
				measure(b, name, func(b *testing.B) {
					seconds, bytes := fetch(b, func(n *network) int { return route(b, n) })
					b.ReportMetric(directSeconds, "direct-s")
					b.ReportMetric(directBytes/bytes, "ratio")
					b.ReportMetric(directSeconds/seconds, "speed-up")
				})
			}
		})
	}
}

// tunnel returns a port that ssh -C forwards to the database, from an sshd of its own.
func (r rig) tunnel(b *testing.B, between *network) int {
	if _, err := os.Stat(*sshd); err != nil {
		b.Skip("no sshd; name one with -sshd")
	}
	key, sshdPort, port := b.TempDir()+"/key", pgtest.FreePort(b), pgtest.FreePort(b)
	run(b, exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key))
	background(b, exec.Command(*sshd, "-D", "-f", "/dev/null", "-h", key, "-o", "ListenAddress="+address(sshdPort),
		"-o", "AuthorizedKeysFile="+key+".pub", "-o", "StrictModes=no", "-o", "PidFile=none", "-o", "AuthenticationMethods=publickey"))
	awaitPort(b, sshdPort)
	background(b, exec.Command("ssh", "-F", "/dev/null", "-C", "-N", "-i", key, "-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=/dev/null",
		"-p", strconv.Itoa(between.before(b, sshdPort)), "-L", fmt.Sprintf("%s:%s", address(port), address(r.Port)), "127.0.0.1"))
	awaitPort(b, port)
	return port
}

func awaitPort(b *testing.B, port int) {
	pgtest.WaitFor(b, address(port), func() bool {
		conn, err := net.Dial("tcp", address(port))
		return err == nil && conn.Close() == nil
	})
}
