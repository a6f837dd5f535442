package admin

import (
	"context"
	"net/http"

	"github.com/pvegate/pvegate/internal/admin/status"
)

// ReloadPattern is the call that Reload serves.
const ReloadPattern = "POST " + Root + "reload"

// Reload serves a replica's reload. It is for the admin listener alone: it acts on one
// replica, which a load balancer would choose, and its errors quote that machine's files.
func Reload(operator Login, reload func(context.Context) (string, error)) http.Handler {
	return serve(newDoor(operator), func(c call) (status.Message, error) {
		said, err := reload(c.Context())
		if err != nil {
			err = refuse(http.StatusUnprocessableEntity, "%s", err)
		}
		return status.Message{Message: said}, err
	})
}
