package released

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheReleaseReadsWhatTodaysProgramArchives(t *testing.T) {
	t.Parallel()
	program, released := today(t), release(t)
	s := newSite(t, redis)
	before := s.serve(program, "PVEGATE_CONFIG="+s.write("hasty.yaml", []byte("callers: {ci@pve: {answer-after: 1ms}}")))
	c := before.client(ci, capmox)
	task := c.clone(cloned, "local-lvm")
	require.Equal(t, "OK", c.wait(task))
	require.Equal(t, http.StatusBadRequest, c.tryClone(cloned, "local-lvm").code)
	c.ok(http.MethodPut, guestPath(cloned)+"/config", "memory=512")
	before.stop()
	require.NoError(t, s.redis.Do("del", "{pvegate}:live").Err()) // As an hour later, the job is only in the archive.

	c = s.serve(released).client(ci, capmox)
	require.Equal(t, "OK", c.wait(task))
	var found []string
	for _, j := range c.history(cloned) {
		found = append(found, j.Call+" "+j.State+" "+j.Caller)
	}
	require.Equal(t, []string{"qemu-config done " + ci.ID, "qemu-clone failed " + ci.ID, "qemu-clone done " + ci.ID}, found)
}
