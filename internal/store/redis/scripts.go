package redis

import (
	_ "embed"
	"errors"

	"github.com/redis/go-redis/v9"

	"github.com/pvegate/pvegate/internal/store"
)

var (
	//go:embed lua/prelude.lua
	preludeSource string
	//go:embed lua/commit.lua
	commitSource string
	//go:embed lua/since.lua
	sinceSource string
	//go:embed lua/page.lua
	pageSource string

	// checkScript shows that scripts may run and that the format is known.
	checkScript = redis.NewScript(preludeSource + "return 1")
	commitText  = preludeSource + commitSource
	commitHash  = redis.NewScript(commitText).Hash()
	sinceScript = redis.NewScript(preludeSource + sinceSource)
	pageScript  = redis.NewScript(preludeSource + pageSource)

	errBadReply = errors.New("a script's reply has the wrong shape")
)

// stringLists decodes the reply of a script that returns n lists of strings.
func stringLists(cmd *redis.Cmd, n int) ([][]string, error) {
	reply, err := cmd.Slice()
	if err != nil {
		return nil, err
	}
	if len(reply) != n {
		return nil, errBadReply
	}
	lists := make([][]string, n)
	for i, list := range reply {
		if lists[i], err = redis.NewCmdResult(list, nil).StringSlice(); err != nil {
			return nil, errBadReply
		}
	}
	return lists, nil
}

// pairs decodes a list of keys, each followed by its value.
func pairs(list []string) []store.Record {
	var records []store.Record
	for i := 0; i+1 < len(list); i += 2 {
		records = append(records, store.Record{Key: list[i], Value: []byte(list[i+1])})
	}
	return records
}
