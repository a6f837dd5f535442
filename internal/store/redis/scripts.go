package redis

import (
	"embed"
	"errors"

	"github.com/redis/go-redis/v9"

	"github.com/pvegate/pvegate/internal/store"
)

//go:embed lua
var sources embed.FS

// source joins the prelude and the named files of lua/ into one script.
func source(names ...string) (text string) {
	for _, name := range append([]string{"prelude"}, names...) {
		part, err := sources.ReadFile("lua/" + name + ".lua")
		if err != nil {
			panic(err) // The files are built in.
		}
		text += string(part)
	}
	return text
}

var (
	// checkScript shows that scripts may run and that the format is known.
	checkScript = redis.NewScript(source() + "return 1")
	sinceScript = redis.NewScript(source("turn", "since"))
	roomScript  = redis.NewScript(source("archive", "room"))
	commitText  = source("archive", "turn", "commit")
	commitHash  = redis.NewScript(commitText).Hash()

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
