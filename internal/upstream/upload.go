package upstream

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/pvegate/pvegate/internal/contain"
)

// upload streams a long body while its request watches for an early reply.
type upload struct {
	ended atomic.Bool
	// err may be read once ended is set.
	err error
}

func startUpload(c *conn, body io.ReadCloser, length int64) *upload {
	u := new(upload)
	contain.Go(func() {
		defer body.Close()
		if fault := contain.Run(func() { u.err = stream(c, body, length) }); fault != nil {
			u.err = fault
		}
		u.ended.Store(true)
		if u.err != nil {
			c.abort()
		}
	})
	return u
}

// stream returns an error only if no reply can be expected.
func stream(c *conn, body io.Reader, length int64) error {
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	for length > 0 {
		n, readErr := body.Read(buffer[:min(length, bufferSize)])
		length -= int64(n)
		_ = c.socket.SetWriteDeadline(time.Now().Add(c.node.limits.stall))
		if _, err := c.tls.Write(buffer[:n]); errors.Is(err, os.ErrDeadlineExceeded) {
			return errors.New("the node stopped reading the request's body")
		} else if err != nil {
			// The node hung up, most likely after a refusal that is still to be read.
			return nil
		}
		if readErr != nil && length > 0 {
			return fmt.Errorf("reading the request's body: %w", unexpected(readErr))
		}
	}
	return nil
}

// unexpected is for reads that more bytes were to follow.
func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
