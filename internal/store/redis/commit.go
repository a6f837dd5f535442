package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/pvegate/pvegate/internal/store"
)

// commitTries lets a commit get past a stale connection, a demoted primary or a full Redis.
const commitTries = 4

// refusal matches the errors that Redis gives before a script's first write. Any
// other may come from the middle of a script, which Redis does not roll back.
var refusal = regexp.MustCompile(`(^|-)(READONLY|OOM|NOREPLICAS|MISCONF|LOADING|BUSY|MASTERDOWN|CLUSTERDOWN|TRYAGAIN|MOVED|ASK|NOAUTH|NOSCRIPT|PVEGATEFORMAT) `)

func (s *backend) Commit(ctx context.Context, c store.Commit) error {
	if err := c.Validate(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()

	var outcome string
	var err error
	for try := range commitTries {
		stamp := &tracedArg{text: c.Stamp}
		outcome, err = s.send(ctx, s.commitArgs(c, stamp), try == 0)
		if err != nil && stamp.sent && !refusal.MatchString(err.Error()) {
			s.inDoubt.Store(c.Stamp, true)
		}
		if err == nil || errors.Is(err, errUnacknowledged) || ctx.Err() != nil {
			break
		}
		if strings.Contains(err.Error(), "OOM ") {
			s.makeRoom(ctx, c)
		}
	}
	if _, doubted := s.inDoubt.Load(c.Stamp); err != nil && doubted {
		return s.explain(err)
	} else if err != nil {
		return fmt.Errorf("%w: %w", store.ErrRefused, s.explain(err))
	}
	s.inDoubt.Delete(c.Stamp)
	switch outcome {
	case "applied":
		return nil
	case "conflict":
		return store.ErrConflict
	}
	return store.ErrTooOld
}

// tracedArg is an argument that notes when go-redis writes it to a connection.
// Until then no failure, of whatever kind, can have let the command reach Redis.
type tracedArg struct {
	text string
	sent bool
}

func (a *tracedArg) MarshalBinary() ([]byte, error) {
	a.sent = true
	return []byte(a.text), nil
}

// once is a command that go-redis does not repeat. It reports only its last try's
// error, so a refusal could hide an earlier try that was applied.
type once struct{ *redis.Cmd }

func (once) NoRetry() bool { return true }

func (s *backend) commitArgs(c store.Commit, stamp *tracedArg) []any {
	args := make([]any, 0, 14+3*len(c.Live)+2*len(c.Archive))
	args = append(args, store.Format, c.Base.Rev, c.Base.Stamp, stamp, store.LogLength,
		cmp.Or(c.KeepFor, s.keep.Age).Microseconds(), s.keep.Records, len(c.Archive)+store.TrimSlack,
		s.keep.Bytes, store.MaxAgeStep.Microseconds(), c.KeepFormat, len(c.Live))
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
	return append(args, s.name, s.turnLength(c))
}

// turnLength is in milliseconds. It is -1 for the repeat of a commit that is in doubt, which must not be
// turned away for another's turn: its base would still be current, so the earlier copy could yet be applied.
func (s *backend) turnLength(c store.Commit) int64 {
	if _, doubted := s.inDoubt.Load(c.Stamp); doubted {
		return -1
	}
	return c.Turn.Milliseconds()
}

var errUnacknowledged = errors.New("acknowledged a commit, so it may not last")

// send runs the commit script once, by its hash or else with its text.
func (s *backend) send(ctx context.Context, args []any, byHash bool) (string, error) {
	script := []any{"eval", commitText, len(s.keys)}
	// With WAIT, a server that lacks the script would still wait, and use up the call's time.
	if byHash && s.replicas == 0 {
		script = []any{"evalsha", commitHash, len(s.keys)}
	}
	for _, key := range s.keys {
		script = append(script, key)
	}
	commit := once{redis.NewCmd(ctx, slices.Concat(script, args)...)}
	if s.replicas == 0 {
		_ = s.client.Process(ctx, commit) // The command has the error.
		return commit.Text()
	}

	// WAIT counts only its own connection's writes, so the two go in one pipeline.
	primary, err := s.primary(ctx)
	if err != nil {
		return "", err
	}
	pipe := primary.Pipeline()
	_ = pipe.Process(ctx, commit) // It only queues.
	wait := pipe.Do(ctx, "wait", s.replicas, ackTimeout.Milliseconds())
	_, err = pipe.Exec(ctx)
	if cluster, ok := s.client.(*redis.ClusterClient); ok && err != nil {
		cluster.ReloadState(ctx)
	}
	outcome, err := commit.Text()
	// A WAIT that failed counts as none: its error says nothing about the commit.
	if acks, _ := wait.Int(); outcome == "applied" && acks < s.replicas {
		return "", fmt.Errorf("%d of %d replicas %w", acks, s.replicas, errUnacknowledged)
	}
	return outcome, err
}
