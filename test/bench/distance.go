package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pvegate/pvegate/internal/pvesim"
)

const (
	farRoundTrip = 50 * time.Millisecond
	// farRequests are made one after another, and each is given up after farPatience.
	farRequests, farPatience = 20, 15 * time.Second
)

// distance times nextid on a replica that is far from Redis, beside the same on one that is near.
func (l *lab) distance(ctx context.Context) ([]line, error) {
	far, busyBesideFar, err := l.askBesideBusyReplicas(ctx, farRoundTrip)
	if err != nil {
		return nil, err
	}
	near, busyBesideNear, err := l.askBesideBusyReplicas(ctx, 0)
	if err != nil {
		return nil, err
	}
	spread := func(times []time.Duration) string {
		return fmt.Sprintf("median %s, worst %s of %d", millis(median(times)), millis(slices.Max(times)), len(times))
	}
	return []line{{
		work:    fmt.Sprintf("nextid on a replica %d ms from Redis, while two near ones are busy", farRoundTrip.Milliseconds()),
		pvegate: spread(far), beside: "on a third near one: " + spread(near),
		ratio:  fmt.Sprintf("the busy ones clone at %.2fx their rate", busyBesideFar/busyBesideNear),
		target: "two round trips more than a near one", met: median(far)-median(near) <= 2*farRoundTrip,
	}}, nil
}

// askBesideBusyReplicas also returns how many clones a second the busy ones started meanwhile.
func (l *lab) askBesideBusyReplicas(ctx context.Context, roundTrip time.Duration) (times []time.Duration, busyRate float64, err error) {
	storages := make([]pvesim.Storage, 2*readers) // One for each busy client, so that only Redis holds them up.
	for i := range storages {
		storages[i] = pvesim.Storage{ID: fmt.Sprint("s", i), Type: healthy.Type}
	}
	sim, err := l.simulate(pvesim.Fast(), storages...)
	if err != nil {
		return nil, 0, err
	}
	defer sim.Close()
	redis, setting, err := l.redis(ctx)
	if err != nil {
		return nil, 0, err
	}
	defer redis.stop()
	relay, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, 0, err
	}
	defer relay.Close()
	go relayLate(relay, "127.0.0.1:"+redis.port, roundTrip/2)

	var replicas []*client
	for _, setting := range []string{fmt.Sprintf("redis-url: redis://%s\n", relay.Addr()), setting, setting} {
		c, _, done, err := l.reach(ctx, sim.proxmox, true, setting)
		if err != nil {
			return nil, 0, err
		}
		defer done()
		replicas = append(replicas, c)
	}

	var busy errgroup.Group
	var clones atomic.Int64
	var over atomic.Bool
	for i := range 2 * readers {
		busy.Go(func() (err error) {
			for err == nil && !over.Load() {
				_, err = replicas[1+i%2].startClone(ctx, firstID+int(clones.Add(1)), storages[i].ID)
			}
			return err
		})
	}
	began := time.Now()
	for err == nil && len(times) < farRequests && time.Since(began) < farPatience {
		asked := time.Now()
		request, cancel := context.WithTimeout(ctx, farPatience)
		if _, err = call[string](request, replicas[0], http.MethodGet, "cluster/nextid", ""); time.Since(asked) >= farPatience {
			err = nil
		}
		cancel()
		times = append(times, time.Since(asked))
		_ = sleep(ctx, pollEvery)
	}
	over.Store(true)
	busyRate = float64(clones.Load()) / time.Since(began).Seconds()
	if busyErr := busy.Wait(); err == nil {
		err = busyErr
	}
	return times, busyRate, err
}

// relayLate joins each connection to a server, and holds back all that passes, in either direction.
func relayLate(listener net.Listener, addr string, delay time.Duration) {
	for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
		server, err := net.Dial("tcp", addr)
		if err != nil {
			client.Close()
			continue
		}
		go copyLate(server, client, delay)
		go copyLate(client, server, delay)
	}
}

func copyLate(to io.WriteCloser, from io.Reader, delay time.Duration) {
	type packet struct {
		bytes []byte
		due   time.Time
	}
	underWay := make(chan packet, 1024)
	defer close(underWay)
	go func() {
		defer to.Close()
		for p := range underWay {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.bytes) // If it fails, the other direction ends both.
		}
	}()
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		underWay <- packet{slices.Clone(buffer[:n]), time.Now().Add(delay)}
	}
}
