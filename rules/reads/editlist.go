package reads

import (
	"cmp"
	"encoding/json"

	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

// editList answers a read with Proxmox's list, as edit copies it from in to out. Edit may change
// entries, leave them out, or put more. It runs only once Proxmox has accepted the call, and so the caller.
//
// The list is never in memory whole. Hundreds of clients may read at once and slowly, so edit
// must not collect its entries either, and should make each entry of its own only when it puts it.
func editList(c *engine.Call, edit listEdit) engine.Result {
	in, err := c.Proxmox.OpenList(c.Ctx, c.Request())
	if err != nil {
		return engine.Fail(err)
	}
	return edited(c, in, edit)
}

type listEdit func(in *pve.ListReader, out *pve.ListWriter) error

func edited(c *engine.Call, in *pve.ListReader, edit listEdit) engine.Result {
	return c.List(func(out *pve.ListWriter) error {
		defer in.Close()
		err := edit(in, out)
		return cmp.Or(err, in.Err())
	})
}

// editForAll is editList for an edit that depends only on the credential, and on what is known once Proxmox has answered.
// Where many clients have shared one call to Proxmox, the list is edited and compressed once for them all.
func editForAll(c *engine.Call, edit listEdit) engine.Result {
	in, err := c.Proxmox.OpenList(c.Ctx, c.Request())
	if err != nil {
		return engine.Fail(err)
	}
	result := edited(c, in, edit)
	if shared := in.Shared(); shared != nil && c.AcceptsGzip {
		defer in.Close()
		result.Stream, result.Err = result.Stream.Compressed(shared, c.Target.Format)
	}
	return result
}

func asJSON[T any](plain T) pve.Entry {
	raw, _ := json.Marshal(plain) // Plain data cannot fail.
	return raw
}
