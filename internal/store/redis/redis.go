// Package redis is the backend of the store that replicas share.
package redis

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/pvegate/pvegate/internal/contain"
	"github.com/pvegate/pvegate/internal/store"
)

const (
	// callTimeout bounds a call with all its retries.
	callTimeout = 2 * time.Second
	// ackTimeout bounds the wait for Redis's replicas.
	ackTimeout = time.Second
)

// backend is a store that several processes share. lua/prelude.lua describes its keys.
type backend struct {
	client   redis.UniversalClient
	address  address
	keys     []string
	replicas int
	keep     store.Retention
	// name stands for this process in the queue for turns.
	name string
	// inDoubt has the stamps of commits that were sent and not answered.
	inDoubt sync.Map
}

// keyNames lists a store's keys in the order in which the scripts take them.
func keyNames(prefix string) (keys []string) {
	for _, name := range []string{"meta", "live", "log", "archive", "order", "sizes"} {
		keys = append(keys, "{"+prefix+"}:"+name)
	}
	return keys
}

// The places in that list of the keys that are used outside scripts.
const metaKey, logKey, archiveKey, orderKey, sizesKey = 0, 2, 3, 4, 5

func (s *backend) Since(ctx context.Context, v store.Version) (store.Changes, error) {
	return s.SinceInTurn(ctx, v, 0)
}

func (s *backend) SinceInTurn(ctx context.Context, v store.Version, turn time.Duration) (store.Changes, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	lists, err := stringLists(sinceScript.Run(ctx, s.client, s.keys, store.Format, v.Rev, v.Stamp, rand.Text(), s.name, turn.Milliseconds()), 3)
	if err != nil {
		return store.Changes{}, s.explain(err)
	}
	head, records, deleted := lists[0], lists[1], lists[2]
	rev, revErr := strconv.ParseUint(head[1], 10, 64)
	micros, timeErr := strconv.ParseInt(head[3], 10, 64)
	if revErr != nil || timeErr != nil {
		return store.Changes{}, s.explain(errBadReply)
	}
	ch := store.Changes{
		Version: store.Version{Rev: rev, Stamp: head[2]},
		Now:     time.UnixMicro(micros),
		Live:    pairs(records),
		Full:    head[0] != "changes",
		Lost:    head[0] == "lost",
	}
	for _, key := range deleted {
		ch.Live = append(ch.Live, store.Record{Key: key})
	}
	return ch, nil
}

// primary returns a client of the one server that holds the keys.
func (s *backend) primary(ctx context.Context) (redis.UniversalClient, error) {
	if cluster, ok := s.client.(*redis.ClusterClient); ok {
		return cluster.MasterForKey(ctx, s.keys[metaKey])
	}
	return s.client, nil
}

func (s *backend) Wait(ctx context.Context, v store.Version) error {
	// go-redis does not interrupt a blocked read when its context is cancelled.
	done := make(chan error, 1)
	contain.Go(func() {
		err := store.ErrUnavailable // This stands if the read panics.
		defer func() { done <- err }()
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		after := strconv.FormatUint(v.Rev, 10) + "-0"
		err = s.client.XRead(ctx, &redis.XReadArgs{Streams: []string{s.keys[logKey], after}, Count: 1, Block: store.WaitLimit}).Err()
	})
	select {
	case <-ctx.Done():
		return ctx.Err()
	case err := <-done:
		if err == nil || errors.Is(err, redis.Nil) {
			return nil
		}
		return s.explain(err)
	}
}

func (s *backend) Archived(ctx context.Context, key string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	value, err := s.client.HGet(ctx, s.keys[archiveKey], key).Result()
	if errors.Is(err, redis.Nil) {
		return nil, store.ErrNotFound
	}
	if err != nil {
		return nil, s.explain(err)
	}
	return []byte(value), nil
}

// DropKey deletes one of the store's Redis keys, by the part of its name after the prefix.
func (s *backend) DropKey(ctx context.Context, name string) error {
	return s.client.Del(ctx, strings.TrimSuffix(s.keys[metaKey], "meta")+name).Err()
}

func (s *backend) Shared() bool { return true }

func (s *backend) Close() error { return s.client.Close() }
