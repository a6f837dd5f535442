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
	"regexp"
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

var (
	unsafeInName = regexp.MustCompile(`[^a-zA-Z0-9_.-]`)
	fileNames    = map[string]*regexp.Regexp{
		"iso":    regexp.MustCompile(`(?i).\.(iso|img)$`),
		"vztmpl": regexp.MustCompile(`(?i).\.tar(\.(gz|xz|zst|bz2))?$`),
		"import": regexp.MustCompile(`.\.(ova|qcow2|raw|vmdk)$`),
	}
	contentDirs = map[string]string{"iso": "template/iso", "vztmpl": "template/cache", "import": "import"}
)

// newFile returns the name that an upload or download gets, and its path. Proxmox drops
// any directory from the name that was asked for, and replaces each unusual character.
func (r *request) newFile(st *store) (name, file string, err error) {
	name, content := strings.TrimSuffix(r.Params["filename"], "\n"), r.Params["content"]
	name = unsafeInName.ReplaceAllString(name[strings.LastIndexAny(name, `/\`)+1:], "_")
	switch {
	case !st.files():
		err = die("can't upload to storage type '%s'", st.Type)
	case !fileNames[content].MatchString(name):
		err = badParam("filename", "wrong file extension")
	case !st.holds(content):
		err = die("storage '%s' does not support '%s' content", st.ID, content)
	}
	return name, st.path() + "/" + contentDirs[content] + "/" + name, err
}

// checkSum checks only SHA-256, since no other sum of a file is kept.
func (r *request) checkSum(sum string) error {
	if want := r.Params["checksum"]; r.Params["checksum-algorithm"] == "sha256" && !strings.EqualFold(want, sum) {
		return die("checksum mismatch: got '%s' != expect '%s'", sum, want)
	}
	return nil
}

// finishUpload answers before the file is in place. Its task takes no storage lock, and overwrites
// any file of that name. Both run on the node that got the upload, whichever node it is for.
func finishUpload(r *request) (any, error) {
	node := r.node(strings.Replace(r.Call.Node, "localhost", r.host.name, 1))
	if node == nil {
		return nil, die("no such cluster node '%s'", r.Call.Node)
	}
	st, err := r.store(node.name, r.Params["storage"])
	if err != nil {
		return nil, err
	}
	name, file, err := r.newFile(st)
	if err != nil {
		return nil, err
	}
	if r.upload == nil {
		return nil, die("missing temporary file name")
	}
	return r.fork("imgcopy", "", 0, func(p *proc) error {
		p.logf("starting file import from: /var/tmp/pveupload-%s", r.upload.sha256[:32])
		if err := cmp.Or(p.injectedFailure(), r.checkSum(r.upload.sha256)); err != nil {
			return err
		}
		p.logf("target node: %s", r.Call.Node)
		p.logf("target file: %s", file)
		p.logf("file size is: %d", r.upload.size)
		if err := p.mainStep(p.timings.Load().Import); err != nil {
			return err
		}
		st.putFile(r.Params["content"], name, r.upload.size).SHA256 = r.upload.sha256
		p.logf("finished file import successfully")
		return nil
	})
}

func mayDownload(r *request) error {
	if err := onStorage("Datastore.AllocateTemplate")(r); err != nil {
		return err
	}
	if r.may("/", "Sys.Audit") && r.may("/", "Sys.Modify") || needs("/nodes/", "node", "Sys.AccessNetwork")(r) == nil {
		return nil
	}
	return errDenied
}

// downloadURL fetches nothing: the file's content is the text of its URL. Unlike an upload,
// it fails if the file exists, unless a checksum shows that to be the one that is wanted.
func downloadURL(r *request, st *store) (any, error) {
	url, content := r.Params["url"], r.Params["content"]
	if !strings.HasPrefix(url, "http://") && !strings.HasPrefix(url, "https://") {
		return nil, badParam("url", "value does not match the regex pattern")
	}
	name, file, err := r.newFile(st)
	if err != nil {
		return nil, err
	}
	return r.fork("download", name, 0, func(p *proc) error {
		if err := p.injectedFailure(); err != nil {
			return err
		}
		p.logf("downloading %s to %s", url, file)
		if old := st.volumes[content+"/"+name]; old != nil {
			if !r.has("checksum") {
				return die("refusing to override existing file '%s'", file)
			}
			return r.checkSum(old.SHA256)
		}
		sum := sha256.Sum256([]byte(url))
		if err := cmp.Or(p.mainStep(p.timings.Load().Import), r.checkSum(hex.EncodeToString(sum[:]))); err != nil {
			return err
		}
		st.putFile(content, name, int64(len(url))).SHA256 = hex.EncodeToString(sum[:])
		p.logf("download of '%s' to '%s' finished", url, file)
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
