package faults

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

// The webhook refuses everything until the kill, so what it takes was sent after it.
func TestANotificationOutlivesAKillBeforeItsSend(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for store, replicas := range map[string]int{"embedded": 0, "redis": 1} {
		for moment, logged := range map[string]string{"at the failure": `"failed"`, "after a refused send": "was not delivered"} {
			t.Run(store+" "+moment, func(t *testing.T) {
				t.Parallel()
				inbox := testenv.NewInbox(t)
				inbox.Down.Store(true)
				f, setting := realFleet(t, rig.Options{Replicas: replicas}), "PVEGATE_NOTIFY="+inbox.URL
				victim := f.serve(setting)
				require.False(t, f.Root(rig.Terraform).At(victim.URL).Clone(500, "&name=web&storage=absent").OK())
				victim.await(logged, 1)
				victim.kill()

				inbox.Down.Store(false)
				heir := f.serve(setting)
				m := inbox.Next(f.Ctx, inbox.Messages)
				require.Equal(t, "pvegate: 1 failed job", m.Title)
				require.Regexp(t, `guest 500 "web".*\nCaller: root@pam!root\nCause: .*absent.*\nCure: `, m.Message)

				kept := victim.log() + heir.log() + string(f.Root("").At(heir.Admin).Get("/metrics").Body)
				files, _ := filepath.Glob(filepath.Join(f.DataDir, "*.db"))
				for _, file := range files {
					data, err := os.ReadFile(file)
					require.NoError(t, err)
					kept += string(data)
				}
				if f.Redis != nil {
					for _, key := range f.Redis.Do("KEYS", "*live").Val().([]any) {
						kept += f.Redis.Do("HGETALL", key).String()
					}
				}
				require.Contains(t, kept, "delivered/", "the store has been read")
				require.NotContains(t, kept, testenv.InboxSecret)
			})
		}
	}
}
