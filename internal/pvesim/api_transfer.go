package pvesim

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"math/rand/v2"
	"mime"
	"mime/multipart"
	"net/http"
	"path"
	"strings"
)

// upload is what is kept of an uploaded file. Its bytes are not.
type upload struct {
	size   int64
	sha256 string
}

// uploadStorage returns the storage of an upload. Only the plain spelling of the path is one.
func uploadStorage(c *Call) string {
	if c.Method != http.MethodPost || c.Format == "" || !strings.HasSuffix(c.Path, "/upload") {
		return ""
	}
	if p := strings.Split(c.Path, "/"); len(p) == 6 && p[1] == "nodes" && p[2] != "" && p[3] == "storage" {
		return p[4]
	}
	return ""
}

func (r *request) readUpload(body io.Reader, contentType string) error {
	media, options, err := mime.ParseMediaType(contentType)
	if err != nil || media != "multipart/form-data" || formats[r.Format] == "" {
		return errors.New("not a multipart upload")
	}
	r.args = decodeForm(r.query)
	for parts := multipart.NewReader(body, options["boundary"]); r.upload == nil; {
		part, err := parts.NextRawPart()
		if err != nil {
			return err
		}
		if part.FileName() == "" {
			value, err := io.ReadAll(io.LimitReader(part, 2048))
			if err != nil {
				return err
			}
			r.args[part.FormName()] = param{text: string(value)}
			continue
		}
		sum := sha256.New()
		size, err := io.Copy(sum, part)
		if err != nil {
			return err
		}
		r.args["filename"] = param{text: part.FileName()}
		r.upload = &upload{size, hex.EncodeToString(sum.Sum(nil))}
	}
	_, err = io.Copy(io.Discard, body)
	return err
}

func (st *store) putFile(content, name string, size int64) *Volume {
	v := &Volume{
		ID: st.ID + ":" + content + "/" + name, Node: st.node, Storage: st.ID,
		Content: content, Format: strings.TrimPrefix(path.Ext(name), "."), Size: size,
	}
	st.volumes[volumeKey(v.ID)] = v
	return v
}

// finishUpload takes no storage lock. It runs on the node that got the upload,
// whichever node it is for, and so does its task.
func finishUpload(r *request) (any, error) {
	node := r.node(strings.Replace(r.Call.Node, "localhost", r.host.name, 1))
	if node == nil {
		return nil, die("no such cluster node '%s'", r.Call.Node)
	}
	st, err := r.store(node.name, r.Params["storage"])
	content := r.Params["content"]
	switch {
	case err != nil:
		return nil, err
	case !st.files():
		return nil, die("can't upload to storage type '%s'", st.Type)
	case r.upload == nil:
		return nil, die("missing temporary file name")
	case content == "iso" && !strings.HasSuffix(r.Params["filename"], ".iso") && !strings.HasSuffix(r.Params["filename"], ".img"):
		return nil, badParam("filename", "wrong file extension")
	case !st.holds(content):
		return nil, die("storage '%s' does not support '%s' content", st.ID, content)
	}
	return r.fork("imgcopy", "", 0, func(p *proc) error {
		if err := p.injectedFailure(); err != nil {
			return err
		}
		p.logf("starting file import from: /var/tmp/pveupload-%s", r.upload.sha256[:32])
		if want := r.Params["checksum"]; r.Params["checksum-algorithm"] == "sha256" && !strings.EqualFold(want, r.upload.sha256) {
			return die("checksum mismatch: got '%s' != expect '%s'", r.upload.sha256, want)
		}
		st.putFile(content, r.Params["filename"], r.upload.size).SHA256 = r.upload.sha256
		p.logf("finished file import successfully")
		return nil
	})
}

// DownloadContent returns the bytes that file-restore/download sends for a volume of that size.
func DownloadContent(size int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }

// download streams as many bytes as the volume has, whichever file in it is asked for.
func download(r *request, st *store) (any, error) {
	volid, err := r.volid(st)
	if err != nil {
		return nil, err
	}
	_, v, err := r.volume(volid)
	if err := cmp.Or(r.checkVolumeAccess(volid, -1), err); err != nil {
		return nil, err
	}
	return &reply{status: 200, contentType: "application/octet-stream", stream: DownloadContent(v.Size), length: v.Size}, nil
}
