package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// callTimeout bounds a call with all its retries.
	callTimeout = 2 * time.Second
	// ackTimeout bounds the wait for Redis's replicas.
	ackTimeout = time.Second
)

// redisStore is a store that several processes share. lua/prelude.lua describes its keys.
type redisStore struct {
	client   redis.UniversalClient
	address  redisAddress
	keys     []string
	replicas int
	keep     Retention
}

// The places in redisStore.keys.
const (
	metaKey = iota
	liveKey
	logKey
	archiveKey
	orderKey
)

func redisKeys(prefix string) []string {
	tag := "{" + prefix + "}:"
	return []string{metaKey: tag + "meta", liveKey: tag + "live", logKey: tag + "log", archiveKey: tag + "archive", orderKey: tag + "order"}
}

func (s *redisStore) Since(ctx context.Context, v Version) (Changes, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	lists, err := stringLists(sinceScript.Run(ctx, s.client, s.keys, format, v.Rev, v.Stamp, rand.Text()), 4)
	if err != nil {
		return Changes{}, s.explain(err)
	}
	head, stamps, records, deleted := lists[0], lists[1], lists[2], lists[3]
	rev, revErr := strconv.ParseUint(head[1], 10, 64)
	micros, timeErr := strconv.ParseInt(head[3], 10, 64)
	if revErr != nil || timeErr != nil {
		return Changes{}, s.explain(errBadReply)
	}
	ch := Changes{
		Version: Version{rev, head[2]},
		Now:     time.UnixMicro(micros),
		Live:    pairs(records),
		Full:    head[0] != "changes",
		Lost:    head[0] == "lost",
		Stamps:  stamps,
	}
	for _, key := range deleted {
		ch.Live = append(ch.Live, Record{Key: key})
	}
	return ch, nil
}

func (s *redisStore) Commit(ctx context.Context, c Commit) error {
	if err := c.validate(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()

	var outcome string
	var err error
	if s.replicas == 0 {
		outcome, err = commitScript.Run(ctx, s.client, s.keys, s.commitArgs(c)...).Text()
	} else {
		outcome, err = s.commitAndWait(ctx, c)
	}
	switch {
	case err != nil:
		return s.explain(err)
	case outcome == "applied":
		return nil
	case outcome == "conflict":
		return ErrConflict
	}
	return ErrTooOld
}

func (s *redisStore) commitArgs(c Commit) []any {
	args := make([]any, 0, 9+3*len(c.Live)+2*len(c.Archive))
	args = append(args, format, c.Base.Rev, c.Base.Stamp, c.Stamp, logLength,
		s.keep.Age.Microseconds(), s.keep.Records, len(c.Archive)+trimSlack, len(c.Live))
	for _, r := range c.Live {
		action := "set"
		if r.Value == nil {
			action = "delete"
		}
		args = append(args, action, r.Key, r.Value)
	}
	for _, r := range c.Archive {
		args = append(args, r.Key, r.Value)
	}
	return args
}

// commitAndWait pipelines the commit with WAIT, which counts only its own connection's writes.
func (s *redisStore) commitAndWait(ctx context.Context, c Commit) (string, error) {
	primary, err := s.primary(ctx)
	if err != nil {
		return "", err
	}
	pipe := primary.Pipeline()
	// Not by its hash: a server without the script would still wait, and use up the call's time.
	commit := commitScript.Eval(ctx, pipe, s.keys, s.commitArgs(c)...)
	wait := pipe.Do(ctx, "wait", s.replicas, ackTimeout.Milliseconds())
	if _, err := pipe.Exec(ctx); err != nil {
		if cluster, ok := s.client.(*redis.ClusterClient); ok {
			cluster.ReloadState(ctx)
		}
		return "", err
	}
	outcome, err := commit.Text()
	if acks, _ := wait.Int(); outcome == "applied" && acks < s.replicas {
		return "", fmt.Errorf("%d of %d replicas acknowledged a commit, so it may not last", acks, s.replicas)
	}
	return outcome, err
}

// primary returns a client of the one server that holds the keys.
func (s *redisStore) primary(ctx context.Context) (redis.UniversalClient, error) {
	if cluster, ok := s.client.(*redis.ClusterClient); ok {
		return cluster.MasterForKey(ctx, s.keys[metaKey])
	}
	return s.client, nil
}

func (s *redisStore) Wait(ctx context.Context, v Version) error {
	// go-redis does not interrupt a blocked read when its context is cancelled.
	done := make(chan error, 1)
	go func() {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		after := strconv.FormatUint(v.Rev, 10) + "-0"
		done <- s.client.XRead(ctx, &redis.XReadArgs{Streams: []string{s.keys[logKey], after}, Count: 1, Block: waitLimit}).Err()
	}()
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

func (s *redisStore) Archived(ctx context.Context, key string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	value, err := s.client.HGet(ctx, s.keys[archiveKey], key).Result()
	if errors.Is(err, redis.Nil) {
		return nil, ErrNotFound
	}
	if err != nil {
		return nil, s.explain(err)
	}
	return []byte(value), nil
}

func (s *redisStore) ScanArchive(ctx context.Context, visit func(Record) bool) error {
	return scanPages(ctx, visit, func(before uint64) (archivePage, error) {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		lists, err := stringLists(pageScript.Run(ctx, s.client, s.keys, format, before, pageLength), 2)
		if err != nil {
			return archivePage{}, s.explain(err)
		}
		last, err := strconv.ParseUint(lists[0][0], 10, 64)
		return archivePage{pairs(lists[1]), last}, err
	})
}

func (s *redisStore) Shared() bool { return true }

func (s *redisStore) Close() error { return s.client.Close() }
