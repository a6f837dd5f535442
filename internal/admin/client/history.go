package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/pvegate/pvegate/internal/admin/status"
)

// HistoryPage asks the history with any of its parameters.
func (c *Client) HistoryPage(ctx context.Context, params url.Values) (status.History, error) {
	return do[status.History](ctx, c, http.MethodGet, "history?"+params.Encode())
}
