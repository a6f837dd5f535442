package proxy

import (
	"io"
	"mime"
	"mime/multipart"
	"net/http"

	"github.com/pvegate/pvegate/internal/pve"
)

// uploadedName returns the name of the file in an upload, or "".
func (x *exchange) uploadedName() (name string) {
	_, params, _ := mime.ParseMediaType(x.r.Header.Get("Content-Type")) // Without a boundary no part is found.
	x.r.Body = peek(x.r.Body, maxPeek, func(start io.Reader) {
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
	resp.Body = peek(resp.Body, maxPeek, func(start io.Reader) {
		body, _ := io.ReadAll(start) // The client meets the same error.
		if task, started := (&pve.Reply{Status: resp.StatusCode, Body: body}).Task(); started {
			x.OnTask(task)
		}
	})
}
