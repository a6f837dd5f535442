package main

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"os"
	"slices"
	texttemplate "text/template"
	"time"

	"github.com/pvegate/pvegate/internal/pvesim"
)

// chartStorage is slow enough for a batch to meet the lock's timeout, and is filled by two copies.
var chartStorage = pvesim.Storage{ID: "busy", Type: "lvmthin", Allocate: time.Second, Copy: 6 * time.Second, Saturates: 2}

// ready times each VM of a batch through a cold pvegate, and direct. With --chart, it also draws them.
func (l *lab) ready(ctx context.Context) ([]line, error) {
	w := fullClones(chartStorage, 20)
	all := []series{
		{Name: "through pvegate, all at once", Colour: "#0072b2", atOnce: w.n, gated: true},
		{Name: "direct, all at once", Colour: "#d55e00", atOnce: w.n},
		{Name: "direct, 10 at a time", Colour: "#777777", atOnce: 10},
	}
	err := together(len(all), len(all), func(i int) (err error) {
		all[i].batch, err = l.run(ctx, w, all[i].atOnce, all[i].gated, "")
		return err
	})
	if err == nil && l.chart != "" {
		err = os.WriteFile(l.chart, draw(all, w.n), 0o644) //nolint:gosec // It is a picture for the manual.
	}
	if err != nil {
		return nil, err
	}
	return []line{{work: w.cloneName("storage that two copies fill"), pvegate: all[0].spread(), beside: all[1].Name + ": " + all[1].spread() + "; " + all[2].Name + ": " + all[2].spread()}}, nil
}

// series is one line of the chart.
type series struct {
	Name, Colour string
	// Path and LegendY are in the picture's own units.
	Path    string
	LegendY int

	batch
	atOnce int
	gated  bool
}

func (s series) spread() string {
	if len(s.ready) == 0 {
		return "no VM"
	}
	return fmt.Sprintf("%d VMs, the first after %s, half after %s, the last after %s", len(s.ready), seconds(s.ready[0]), seconds(median(s.ready)), seconds(slices.Max(s.ready)))
}

// tick is a number on an axis, and its place.
type tick struct{ Value, At int }

//go:embed chart.svg
var chartText string

// draw plots how many VMs are ready over time. The plot's corners are those in chart.svg.
func draw(all []series, n int) []byte {
	const left, right, top, bottom, every = 56, 620, 20, 280, 10
	end := 0
	for _, s := range all {
		end = max(end, (int(s.took.Seconds())/every+1)*every)
	}
	x := func(second float64) int { return left + int(second/float64(end)*(right-left)) }
	y := func(count int) int { return bottom - count*(bottom-top)/n }
	var chart struct {
		Series         []series
		Seconds, Count []tick
	}
	for i, s := range all {
		s.Path, s.LegendY = fmt.Sprint("M", left, " ", bottom), top+16+20*i
		for count, at := range s.ready {
			s.Path += fmt.Sprint("H", x(at.Seconds()), "V", y(count+1))
		}
		if s.Path += fmt.Sprint("H", right); s.failed > 0 {
			s.Name += fmt.Sprintf(" (%d fail)", s.failed)
		}
		chart.Series = append(chart.Series, s)
	}
	for second := 0; second <= end; second += every {
		chart.Seconds = append(chart.Seconds, tick{second, x(float64(second))})
	}
	for count := 0; count <= n; count += 5 {
		chart.Count = append(chart.Count, tick{count, y(count)})
	}
	var picture bytes.Buffer
	_ = texttemplate.Must(texttemplate.New("chart").Parse(chartText)).Execute(&picture, chart) // A test draws one.
	return picture.Bytes()
}
