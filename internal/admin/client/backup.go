package client

import (
	"bytes"
	"context"
	"net/http"
	"time"

	"github.com/pvegate/pvegate/internal/store/backup"
)

// backupWithin allows for a full archive in a Redis that is far away.
const backupWithin = 10 * time.Minute

// Backup fetches a backup from the admin listener.
func (c *Client) Backup(ctx context.Context) (file []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, backupWithin)
	defer cancel()
	err = c.call(ctx, http.MethodGet, "backup", nil, func(body []byte) bool {
		file = body
		return bytes.HasPrefix(body, []byte(backup.Magic))
	})
	return file, err
}
