package conformance

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// This file decides what the guard lets through. It reads requests with its own code, so that
// a mistake in pvegate's reading of them cannot also blind the guard.

var (
	guestCall = regexp.MustCompile(`^/api2/(?:json|extjs)/nodes/[\w.-]+/qemu/(\d+)((?:/[a-z_]+)*)/?$`)
	// volumeCall captures the ID that owns the volume. A linked clone's name begins with its base's.
	volumeCall = regexp.MustCompile(`^/api2/json/nodes/[\w.-]+/storage/[\w.-]+/content/[\w.-]+:(?:\w[\w.-]*/)*vm-(\d+)-[\w.-]+$`)
)

// allowedWrites lists the calls on a VM that the test or pvegate makes, with their parameters.
// None of these parameters but newid can name another guest or its disk.
var allowedWrites = map[string]string{
	"POST /clone":        "newid name full target storage format",
	"PUT /config":        "description protection",
	"POST /status/start": "",
	"POST /status/stop":  "",
	"POST /migrate":      "target targetstorage",
	"POST /move_disk":    "disk storage format delete",
	"DELETE ":            "",
}

// judge returns an error for a request that could change anything outside the range.
// For a clone that may pass, it returns the new ID.
func (s settings) judge(r *http.Request, body []byte) (newID int, err error) {
	if r.Method == http.MethodGet {
		return 0, nil
	}
	if match := volumeCall.FindStringSubmatch(r.URL.Path); match != nil && r.Method == http.MethodDelete && r.URL.RawQuery == "" && len(body) == 0 {
		_, err := s.inRange(match[1])
		return 0, err
	}
	match := guestCall.FindStringSubmatch(r.URL.Path)
	if match == nil {
		return 0, errors.New("it is not a call on a VM")
	}
	guest, call := match[1], r.Method+" "+match[2]
	known, ok := allowedWrites[call]
	if !ok {
		return 0, errors.New("the test makes no such call")
	}
	params, err := parameters(r, body)
	if err != nil {
		return 0, err
	}
	for name := range params {
		if name != unknownParameter && !slices.Contains(strings.Fields(known), name) {
			return 0, fmt.Errorf("the test sends no parameter %q", name)
		}
	}
	if call != "POST /clone" {
		_, err := s.inRange(guest)
		return 0, err
	}
	if guest != strconv.Itoa(s.template) {
		return 0, errors.New("only the template may be cloned")
	}
	if len(params["newid"]) != 1 {
		return 0, errors.New("a clone must name one newid")
	}
	return s.inRange(params.Get("newid"))
}

func (s settings) inRange(text string) (int, error) {
	id, err := strconv.Atoi(text)
	if err != nil || !s.ids.has(id) {
		return 0, fmt.Errorf("%s is outside the range %s", text, s.ids)
	}
	return id, nil
}

// parameters joins those of the query and the body. Go refuses a semicolon, at which Proxmox would split.
func parameters(r *http.Request, body []byte) (url.Values, error) {
	if !strings.HasPrefix(r.Header.Get("Content-Type"), "application/json") {
		return url.ParseQuery(r.URL.RawQuery + "&" + string(body))
	}
	params, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, err
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(body, &fields); err != nil {
		return nil, err
	}
	for name, value := range fields {
		params.Add(name, strings.Trim(string(value), `"`))
	}
	return params, nil
}
