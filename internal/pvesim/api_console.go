package pvesim

import (
	"crypto/sha1"
	"encoding/base64"
	"encoding/binary"
	"io"
	"strconv"
	"strings"
)

const (
	consolePort   = 5900
	maxFrameBytes = 1 << 20
)

func (r *request) consoleTicket() string {
	return "PVEVNC:" + r.signature(r.user+":"+r.Call.Node+":"+strconv.Itoa(r.VMID))
}

// openConsole serves termproxy and vncproxy, for a guest or a node.
func openConsole(r *request) (any, error) {
	taskType, id := "vncshell", ""
	if r.VMID != 0 {
		taskType, id = "vncproxy", strconv.Itoa(r.VMID)
		if r.guests[r.VMID] == nil {
			_, err := r.load(qemu, r.VMID)
			return nil, err
		}
	}
	upid, err := r.fork(taskType, id, r.VMID, func(*proc) error { return nil })
	return object{"user": r.user, "ticket": r.consoleTicket(), "port": strconv.Itoa(consolePort), "upid": upid}, err
}

func consoleSocket(r *request) (any, error) {
	if r.Params["vncticket"] != r.consoleTicket() {
		return nil, refuse(401, "permission denied - invalid PVEVNC ticket\n")
	}
	upgrade, key := strings.ToLower(r.Header.Get("Upgrade")), r.Header.Get("Sec-WebSocket-Key")
	var err error
	switch version := r.Header.Get("Sec-WebSocket-Version"); {
	case upgrade == "":
		return object{"port": r.Params["port"]}, nil
	case upgrade != "websocket":
		err = die("unable to upgrade to protocol '%s'", upgrade)
	case version != "13":
		err = die("unsupported websocket-version '%s'", version)
	case key == "":
		err = die("missing websocket-key")
	}
	if err != nil {
		return refusalOf(err).plain(), nil
	}
	accept := sha1.Sum([]byte(key + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"))
	login := r.user + ":" + r.Params["vncticket"] + "\n"
	out := &reply{
		status:  101,
		headers: []string{"Upgrade: websocket", "Connection: upgrade", "Sec-WebSocket-Accept: " + base64.StdEncoding.EncodeToString(accept[:])},
		tunnel:  func(c *conn) { c.echo(login) },
	}
	if protocol := r.Header.Get("Sec-WebSocket-Protocol"); protocol != "" {
		out.headers = append(out.headers, "Sec-WebSocket-Protocol: "+protocol)
	}
	return out, nil
}

// echo sends each frame back, except that a terminal's login line gets "OK".
func (c *conn) echo(login string) {
	const opClose, opPing, opPong = 0x88, 0x89, 0x8a
	for {
		first, payload, err := readFrame(c.in)
		if err != nil {
			return
		}
		if first == opPing {
			first = opPong
		} else if string(payload) == login {
			payload = []byte("OK")
		}
		header := []byte{first, byte(len(payload))}
		if len(payload) > 0xffff {
			header = binary.BigEndian.AppendUint64([]byte{first, 127}, uint64(len(payload)))
		} else if len(payload) > 125 {
			header = binary.BigEndian.AppendUint16([]byte{first, 126}, uint16(len(payload)))
		}
		_, _ = c.out.Write(append(header, payload...))
		if c.out.Flush() != nil || first == opClose {
			return
		}
	}
}

func readFrame(in io.Reader) (first byte, payload []byte, err error) {
	read := func(n uint64) []byte {
		b := make([]byte, n)
		if err == nil {
			_, err = io.ReadFull(in, b)
		}
		return b
	}
	header := read(2)
	length := uint64(header[1] & 0x7f)
	switch length {
	case 126:
		length = uint64(binary.BigEndian.Uint16(read(2)))
	case 127:
		length = binary.BigEndian.Uint64(read(8))
	}
	if length > maxFrameBytes {
		return 0, nil, errTooLarge
	}
	mask := read(4 * uint64(header[1]>>7))
	payload = read(length)
	for i := 0; len(mask) > 0 && i < len(payload); i++ {
		payload[i] ^= mask[i%4]
	}
	return header[0], payload, err
}
