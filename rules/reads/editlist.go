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
func editList(c *engine.Call, edit func(in *pve.ListReader, out *pve.ListWriter) error) engine.Result {
	return c.List(func(out *pve.ListWriter) error {
		in, err := c.Proxmox.OpenList(c.Ctx, c.Request())
		if err != nil {
			return err
		}
		defer in.Close()
		err = edit(in, out)
		return cmp.Or(err, in.Err())
	})
}

func asJSON[T any](plain T) pve.Entry {
	raw, _ := json.Marshal(plain) // Plain data cannot fail.
	return raw
}
