package proxy

import (
	"bytes"
	"io"
	"mime"
	"mime/multipart"
	"net/http"

	"github.com/pvegate/pvegate/internal/pve"
)

// maxPeek covers the few short fields that come before an upload's file, and the reply that names a task.
const maxPeek = 16 << 10

// peek lets read see the start of a body, and returns a body that still has all of it.
func peek(body io.ReadCloser, read func(io.Reader)) io.ReadCloser {
	var start bytes.Buffer
	read(io.TeeReader(io.LimitReader(body, maxPeek), &start))
	return struct {
		io.Reader
		io.Closer
	}{io.MultiReader(&start, body), body}
}

// uploadedName returns the name of the file in an upload, or "".
func (x *exchange) uploadedName() (name string) {
	_, params, _ := mime.ParseMediaType(x.r.Header.Get("Content-Type")) // Without a boundary no part is found.
	x.r.Body = peek(x.r.Body, func(start io.Reader) {
		for form := multipart.NewReader(start, params["boundary"]); name == ""; {
			part, err := form.NextRawPart()
			if err != nil {
				return
			}
			name = part.FileName()
		}
	})
	return name
}

// reportTask tells the call's route which task Proxmox has started for a call that passed through.
func (x *exchange) reportTask(resp *http.Response) {
	resp.Body = peek(resp.Body, func(start io.Reader) {
		body, _ := io.ReadAll(start) // The client meets the same error.
		if task, started := (&pve.Reply{Status: resp.StatusCode, Body: body}).Task(); started {
			x.OnTask(task)
		}
	})
}
