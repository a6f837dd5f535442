package doctor

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/rs/zerolog"

	"github.com/pvegate/pvegate/internal/gateway"
)

func (d *doctor) checkStore(ctx context.Context) {
	const topic = "store"
	if text := gateway.IgnoredDataFile(d.Settings); text != "" {
		d.say(warning, topic, "%s", text)
	}
	switch {
	case d.running != nil && !d.running.Store.Healthy:
		d.say(failed, topic, "pvegate cannot use its %s store: %s", d.running.Store.Kind, cmp.Or(d.running.Store.Error, "see its log"))
	case d.Settings.RedisURL != "":
		d.checkRedis(ctx)
	case d.running != nil:
		d.say(ok, topic, "pvegate's %s store works", d.running.Store.Kind)
	case d.Remote():
		d.say(skipped, topic, "it can be checked only through a pvegate that answers")
	default:
		d.checkDataDir()
	}
}

// checkRedis passes on the warnings that opening the store logs.
func (d *doctor) checkRedis(ctx context.Context) {
	const topic = "store"
	log := zerolog.New(io.Discard).Hook(zerolog.HookFunc(func(_ *zerolog.Event, _ zerolog.Level, message string) {
		d.say(warning, topic, "%s", message)
	}))
	redis, err := gateway.OpenStore(ctx, d.Settings, log)
	if err != nil {
		d.say(failed, topic, "%v", err)
		return
	}
	defer redis.Close()
	d.say(ok, topic, "Redis answers")
}

// checkDataDir leaves the data file shut, since opening it writes to it.
func (d *doctor) checkDataDir() {
	const topic = "store"
	switch _, err := os.ReadDir(d.Settings.DataDir); {
	case errors.Is(err, fs.ErrNotExist):
		d.say(skipped, topic, "%s does not exist yet: `pvegate serve` makes it", d.Settings.DataDir)
	case err != nil:
		d.say(failed, topic, "cannot read the data directory (%v): run this as the user that pvegate serves as, or set another --data-dir", err)
	default:
		d.say(skipped, topic, "%s can be read, and `pvegate serve` checks the data file in it when it starts", d.Settings.DataDir)
	}
}
