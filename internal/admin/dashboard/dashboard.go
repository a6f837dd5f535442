// Package dashboard serves the dashboard's files. They hold no data, so they
// need no login: the page gets everything from the status API.
package dashboard

import (
	"embed"
	"net/http"
	"strings"
)

// Root is where the dashboard is on the main listener.
const Root = "/pvegate/"

// policy lets only these files run, and makes the browser refuse any string as
// markup. The page shares its origin with Proxmox's web UI, and so its cookie.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

//go:embed assets
var assets embed.FS

// The system's own table of types is wrong on some machines, and a browser then refuses the scripts.
var contentTypes = map[string]string{
	"html": "text/html; charset=utf-8", "css": "text/css; charset=utf-8", "js": "text/javascript; charset=utf-8", "svg": "image/svg+xml",
}

// Serve answers a request for a path under Root.
func Serve(w http.ResponseWriter, r *http.Request) {
	name := strings.TrimPrefix(r.URL.Path, Root)
	if name == "" {
		name = "index.html"
	}
	content, err := assets.ReadFile("assets/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "the dashboard's files can only be read", http.StatusMethodNotAllowed)
		return
	}
	_, extension, _ := strings.Cut(name, ".")
	w.Header().Set("Content-Type", contentTypes[extension])
	w.Header().Set("Content-Security-Policy", policy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Referrer-Policy", "no-referrer")
	w.Header().Set("Cache-Control", "no-cache")
	_, _ = w.Write(content) // It fails only if the client has gone.
}
