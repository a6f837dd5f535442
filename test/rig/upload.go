package rig

import (
	"context"
	"fmt"
	"net/http"

	"github.com/pvegate/pvegate/internal/pve"
)

// TryUpload sends an ISO to a storage, as a multipart form with the file last.
func (c Caller) TryUpload(ctx context.Context, node, storage, name, content string) (*pve.Reply, error) {
	const form = "--b\r\nContent-Disposition: form-data; name=\"content\"\r\n\r\niso\r\n" +
		"--b\r\nContent-Disposition: form-data; name=\"filename\"; filename=%q\r\n\r\n%s\r\n--b--\r\n"
	c.Header = c.Header.Clone()
	c.Header.Set("Content-Type", "multipart/form-data; boundary=b")
	return c.Try(ctx, http.MethodPost, "nodes/"+node+"/storage/"+storage+"/upload", fmt.Sprintf(form, name, content))
}

// Upload sends an ISO to pve1's storage local, where it becomes local:iso/NAME. It must get some answer.
func (c Caller) Upload(name, content string) *pve.Reply {
	reply, err := c.TryUpload(c.rig.Ctx, "pve1", "local", name, content)
	if err != nil {
		c.rig.t.Errorf("upload %s: %v", name, err)
		return &pve.Reply{Reason: err.Error()}
	}
	return reply
}
