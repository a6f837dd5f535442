package admin

import (
	"context"
	"net/http"
	"strconv"
	"sync"

	"github.com/pvegate/pvegate/internal/admin/status"
)

// Backup serves the operator a backup. It belongs on the admin listener alone: no privilege in Proxmox earns one.
func Backup(operator Login, take func(context.Context) ([]byte, error)) http.Handler {
	var one sync.Mutex // Each is whole in memory.
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := operator(w, r); err != nil {
			write(w, http.StatusUnauthorized, status.Message{Message: err.Error()})
			return
		}
		one.Lock()
		file, err := take(r.Context())
		one.Unlock()
		if err != nil {
			write(w, http.StatusServiceUnavailable, status.Message{Message: "no backup was taken: " + err.Error()})
			return
		}
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Content-Length", strconv.Itoa(len(file)))
		_, _ = w.Write(file) // It fails only if the client has gone.
	})
}
