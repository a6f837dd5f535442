package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/pvegate/pvegate/internal/core/limits"
)

const (
	callersKey = "callers"
	notACaller = "not a caller: write a user as name@pve, or a token as name@pve!id without its secret"
)

var (
	// callerName is user@realm, with !token for a token.
	callerName = regexp.MustCompile(`^[^\s:/]+@[A-Za-z][\w.-]+(![A-Za-z][\w.-]*)?$`)
	teamName   = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,63}$`)
)

// Caller is what the file sets for one user or token, or for a team of them.
type Caller = limits.Team

// callerTable lists what one entry under callers may set.
func callerTable(c *Caller, members *[]string) []setting {
	return []setting{
		{name: "members", field: many(members, each(parseCaller))},
		{name: "id-range", field: one(&c.IDs.Span, ParseRange)},
		{name: "id-exclude", field: many(&c.IDs.Exclude, parseSpans)},
		{name: "strict", field: one(&c.Strict, parseBool)},
		{name: "priority", field: one(&c.Priority, parsePriority)},
		{name: "max-queued", field: one(&c.MaxQueued, atLeast(1))},
		{name: "max-running", field: one(&c.MaxRunning, atLeast(1))},
		{name: "answer", choices: []string{"hold", "task"}, field: one(&c.Answer, text)},
		{name: "answer-after", field: one(&c.AnswerAfter, parseDuration)},
	}
}

// callers returns the entry of each user and token that the mapping names.
func (f yamlFile) callers(mapping *yaml.Node) (map[string]Caller, error) {
	callers := map[string]Caller{}
	return callers, f.eachKey(mapping, nil, func(_ setting, name, body *yaml.Node) error {
		var members []string
		caller, found := Caller{Name: name.Value}, source{}
		table := callerTable(&caller, &members)
		err := f.eachKey(body, table, func(st setting, key, node *yaml.Node) error { return f.add(found, st, key, node) })
		if err := cmp.Or(err, loader{sources: []source{found}}.decode(table)); err != nil {
			return err
		}
		if callerName.MatchString(name.Value) {
			members = append(members, name.Value)
		} else if len(members) == 0 || !teamName.MatchString(name.Value) {
			return fmt.Errorf("%s: %s; a team has a plain name and lists its members", f.at(name), notACaller)
		}
		if err := cmp.Or(validateCaller(caller), enter(callers, caller, members)); err != nil {
			return fmt.Errorf("%s: %w", f.at(name), err)
		}
		return nil
	})
}

// enter gives each member the entry, unless that contradicts an earlier one.
func enter(callers map[string]Caller, c Caller, members []string) error {
	for _, other := range callers {
		if c.Strict && other.Strict && c.IDs.Span.Overlaps(other.IDs.Span) {
			return fmt.Errorf("its strict range overlaps that of %s: part them, or list both under one entry's members", other.Name)
		}
	}
	for _, member := range members {
		if other, taken := callers[member]; taken && other.Name != c.Name {
			return fmt.Errorf("%s already belongs to the entry %s: keep it in one", member, other.Name)
		}
		callers[member] = c
	}
	return nil
}

func validateCaller(c Caller) error {
	switch {
	case c.Answer == "hold" && c.AnswerAfter != 0:
		return errors.New("answer-after does nothing with \"answer: hold\": remove one")
	case c.Strict && c.IDs.Span == (limits.Span{}):
		return errors.New("strict does nothing without id-range: add one")
	}
	return validateIDs(c.IDs)
}

// parseCaller never quotes the value, which may be a token with its secret.
func parseCaller(value string) (string, error) {
	if !callerName.MatchString(value) {
		return "", errors.New(notACaller)
	}
	return value, nil
}

func parsePriority(value string) (int, error) {
	n, err := strconv.ParseInt(value, 10, 16)
	if err != nil {
		return 0, fmt.Errorf("%s is not a priority: write a small whole number, above 0 to go first or below 0 to go last", quote(value))
	}
	return int(n), nil
}
