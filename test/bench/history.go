package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"

	"github.com/pvegate/pvegate/internal/admin"
	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/config"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/gateway"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/internal/store/format"
)

// endedClone is a job as a real one ends: a full clone of a VM with a cloud-init drive and a disk of
// 32 GiB, whose copy logs a line for each percent. Every other one has had to wait, with an issued task ID.
func endedClone(i int, at time.Time, random *rand.Rand) *job.Job {
	id, vmid := random.Uint64()>>16, 1000+i%5000
	node, caller := fmt.Sprint("pve", 1+random.IntN(3)), fmt.Sprintf("team%d@pve!terraform", random.IntN(5))
	task := fmt.Sprintf("UPID:%s:%08X:%08X:%08X:qmclone:9000:%s:", node, (1000+37*i)%(1<<22), 5_000_000+500*i, at.Unix(), caller)
	j := &job.Job{
		ID: fmt.Sprintf("%012x", id), State: job.Done,
		Asked: job.Request{
			Kind: "qemu-clone", Caller: caller, Client: "go", Origin: fmt.Sprint("go 10.0.3.", random.IntN(200)), At: at, Node: node, GuestType: pve.QEMU,
			VMID: vmid, Source: 9000, Name: fmt.Sprintf("worker-%d-%05x", i, random.IntN(1<<20)), Effect: job.Makes,
		},
		Steps: []job.Step{{Lanes: []job.Lane{{Node: node, Storage: "local-lvm"}}}},
		Reply: job.Reply{TaskID: task, IDToIssue: pve.IssueUPID(node, "qmclone", "9000", caller, id, at).String()},
		Tries: 1, Tasks: []string{task}, End: job.End{Outcome: job.Succeeded, At: at.Add(time.Duration(random.Int64N(4e9))), Exit: "OK"},
	}
	if i%2 == 0 {
		j.Reply.TaskID, j.Waiting.Before = j.Reply.IDToIssue, time.Duration(random.Int64N(1e9))
		j.Log = []string{"pvegate: waiting for a turn on " + j.LaneNames(), "pvegate: running as " + task}
	}
	j.Log = append(j.Log, fmt.Sprint("creating a clone of VM 9000 with ID ", vmid))
	for _, disk := range [][3]string{{"ide2", "vm-9000-cloudinit", "cloudinit"}, {"scsi0", "base-9000-disk-0", "disk-0"}} {
		volume := fmt.Sprintf("vm-%d-%s", vmid, disk[2])
		j.Log = append(j.Log, fmt.Sprintf("create full clone of drive %s (local-lvm:%s)", disk[0], disk[1]),
			fmt.Sprintf("  Logical volume %q created.", volume), "allocated target volume 'local-lvm:"+volume+"'")
	}
	j.Log = append(j.Log, copyProgress...)
	return j
}

var copyProgress = func() []string {
	lines := []string{"transferred 0.0 B of 32.0 GiB (0.00%)"}
	for percent := 1.0; percent <= 100; percent++ {
		lines = append(lines, fmt.Sprintf("transferred %.1f GiB of 32.0 GiB (%.2f%%)", 0.32*percent, percent))
	}
	return lines
}()

// history writes ended jobs straight into each store, since running so many would take an hour. Then the real binary serves them.
func (l *lab) history(ctx context.Context) (lines []line, err error) {
	random, now := rand.New(rand.NewPCG(1, 2)), time.Now().UTC()
	records := make([]store.Record, l.ended)
	var oldest *job.Job
	for i := range records {
		j := endedClone(i, now.Add(time.Duration(i-l.ended)*5*time.Second+time.Duration(random.Int64N(1e9))), random)
		oldest, records[i].Key = cmp.Or(oldest, j), j.ArchiveKey()
		if records[i].Value, err = format.Archive(j, j.ArchiveKey()); err != nil {
			return nil, err
		}
	}
	sim, err := l.simulate(pvesim.Fast())
	if err != nil {
		return nil, err
	}
	defer sim.Close()
	for _, name := range []string{"embedded store", "Redis"} {
		size, times, err := l.searchHistory(ctx, sim.proxmox, records, oldest, name == "Redis")
		if err != nil {
			return nil, err
		}
		lines = append(lines, line{
			work:    fmt.Sprintf("%d ended clones, %s", l.ended, name),
			pvegate: fmt.Sprintf("%s on disk; the oldest found by name in %s, by VMID in %s", megabytes(size), millis(times[0]), millis(times[1])),
			beside:  "the newest page in " + millis(times[2]),
			target:  "under 100 MB; a search under 1 s", met: size < 100e6 && slices.Max(times) < time.Second,
		})
	}
	return lines, nil
}

// searchHistory returns the size of the data file or of Redis's snapshot, and the median times of three searches.
func (l *lab) searchHistory(ctx context.Context, upstream proxmox, records []store.Record, oldest *job.Job, onRedis bool) (size int64, times []time.Duration, err error) {
	var s config.Settings
	if s.DataDir, err = os.MkdirTemp(l.dir, "history"); err != nil {
		return 0, nil, err
	}
	settings, measure := "", func() (string, error) { return gateway.DataFile(s), nil }
	if onRedis {
		server, setting, err := l.redis(ctx)
		if err != nil {
			return 0, nil, err
		}
		defer server.stop()
		settings, s.RedisURL = setting, "redis://127.0.0.1:"+server.port
		measure = func() (string, error) { return snapshot(ctx, server) }
	}
	if err := fill(ctx, s, records); err != nil {
		return 0, nil, err
	}
	p, err := l.start(ctx, l.binary, func(port, _ string) ([]string, error) { return l.serveArgs(upstream, settings, port, s.DataDir) })
	if err != nil {
		return 0, nil, err
	}
	defer p.stop()
	c, err := l.through(p, upstream).connect()
	if err != nil {
		return 0, nil, err
	}
	defer c.CloseIdleConnections()
	for _, query := range []string{"q=" + oldest.Asked.Name, fmt.Sprint("vmid=", oldest.Asked.VMID), ""} {
		var took []time.Duration
		for range l.rounds {
			began := time.Now()
			found, err := c.history(ctx, query)
			if took = append(took, time.Since(began)); err != nil || len(found) == 0 || (query != "" && found[len(found)-1].ID != oldest.ID) {
				return 0, nil, cmp.Or(err, fmt.Errorf("history?%s does not find its job", query))
			}
		}
		times = append(times, median(took))
	}
	path, err := measure()
	if err != nil {
		return 0, nil, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return 0, nil, err
	}
	return info.Size(), times, nil
}

// fill archives a few records in each commit, as a busy replica does.
func fill(ctx context.Context, s config.Settings, records []store.Record) error {
	backend, err := gateway.OpenStore(ctx, s, zerolog.Nop())
	if err != nil {
		return err
	}
	defer backend.Close()
	var version store.Version
	for batch := range slices.Chunk(records, 20) {
		c := store.Commit{Base: version, Stamp: fmt.Sprint(version.Rev), Archive: batch}
		if err := backend.Commit(ctx, c); err != nil {
			return err
		}
		version = c.Version()
	}
	return nil
}

// snapshot has Redis write the file with which a rewritten append-only file begins, too.
func snapshot(ctx context.Context, server *process) (path string, err error) {
	client := goredis.NewClient(&goredis.Options{Addr: "127.0.0.1:" + server.port, ReadTimeout: time.Minute})
	defer client.Close()
	for err = client.Save(ctx).Err(); err != nil && strings.Contains(err.Error(), "in progress") && sleep(ctx, pollEvery) == nil; {
		err = client.Save(ctx).Err()
	}
	dir := client.ConfigGet(ctx, "dir")
	return filepath.Join(dir.Val()["dir"], "dump.rdb"), cmp.Or(err, dir.Err())
}

func (c *client) history(ctx context.Context, query string) ([]status.Job, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.url+admin.Root+"history?"+query, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", c.token)
	reply, err := c.send(req)
	if err != nil {
		return nil, err
	}
	var history status.History
	err = json.Unmarshal(reply.Body, &history)
	return history.Jobs, err
}
