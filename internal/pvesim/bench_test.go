package pvesim_test

import (
	"fmt"
	"io"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
)

// repeat sends one request over and over. The times include the client and its TLS.
func repeat(b *testing.B, c cluster, path string) {
	text := c.text("GET", "/api2/json"+path, "", "")
	var w wire
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		if i%100 == 0 {
			w = c.dial()
		}
		if a := w.send(text).read(); a.status != "200 OK" {
			b.Fatal(a.status)
		}
		if i%100 == 99 {
			_ = w.Close()
		}
	}
}

func BenchmarkTaskStatus(b *testing.B) {
	c := start(b)
	repeat(b, c, "/nodes/pve1/tasks/"+c.ok("POST", clonePath, "newid=100").UPID+"/status")
}

func BenchmarkConfig(b *testing.B) { repeat(b, start(b), vms+"9000/config") }

func BenchmarkNextIDBehind10000Guests(b *testing.B) {
	c := start(b)
	c.SeedGuests("pve1", 10000, 10000)
	c.SetNextIDRange(10000, 0)
	repeat(b, c, "/cluster/nextid")
}

func reportHeap(b *testing.B) {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	b.ReportMetric(float64(m.HeapAlloc)/(1<<20), "heap-MiB")
}

func Benchmark10000Clones(b *testing.B) {
	for b.Loop() {
		c := start(b, func(cfg *pvesim.Config) {
			cfg.KeepTasks = 100
			cfg.Timings.TaskStart, cfg.Timings.Allocate = 0, 0
		})
		for batch := range 100 {
			w := c.dial()
			for i := range 100 {
				w.send(c.text("POST", clone, form, fmt.Sprint("newid=", 10000+100*batch+i))).read()
			}
			require.NoError(b, w.Close())
		}
		require.NoError(b, c.WaitIdle(c.ctx))
		reportHeap(b)
		require.Len(b, c.Created(), 10000)
		c.Close()
	}
}

func BenchmarkUpload1GiB(b *testing.B) {
	const size, tail = 1 << 30, "\r\n--b--\r\n"
	const head = "--b\r\nContent-Disposition: form-data; name=\"filename\"; filename=\"a.iso\"\r\n\r\n"
	c := start(b)
	b.SetBytes(size)
	for b.Loop() {
		w := c.dial().send(c.text("POST", "/api2/json/nodes/pve1/storage/local/upload?content=iso", "multipart/form-data; boundary=b", "",
			fmt.Sprint("Content-Length: ", len(head)+size+len(tail))) + head)
		_, err := io.Copy(w, pvesim.DownloadContent(size))
		require.NoError(b, err)
		reportHeap(b)
		require.Equal(b, "200 OK", w.send(tail).read().status)
	}
}
