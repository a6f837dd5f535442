package doctor

import (
	"context"

	"github.com/pvegate/pvegate/internal/contain"
	"github.com/pvegate/pvegate/internal/observe/notify/service"
)

const testText = "This is a test from pvegate doctor. Failed jobs and findings will be sent here."

// checkNotify sends from this process, so it needs no pvegate to be serving.
func (d *doctor) checkNotify(ctx context.Context) {
	const topic = "notify"
	services, err := service.Open(d.Settings.Notify)
	switch {
	case err != nil:
		d.say(failed, topic, "%v", err)
	case len(services) == 0 && d.TestNotify:
		d.say(failed, topic, "there is no URL to test: give the --config or PVEGATE_NOTIFY that pvegate serves with")
	case len(services) > 0 && !d.TestNotify:
		d.say(skipped, topic, "add --test-notify to send a test to each URL")
		return
	}
	failures := make([]error, len(services))
	var wg contain.Group
	for i, s := range services {
		wg.Go(func() { failures[i] = s.Send(ctx, "test", testText) })
	}
	wg.Wait()
	for i, s := range services {
		if failures[i] != nil {
			d.say(failed, topic, "%s did not take the test: %v", s.Name, failures[i])
		} else {
			d.say(ok, topic, "%s took the test", s.Name)
		}
	}
}
