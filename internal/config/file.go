package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const callersKey = "callers"

var (
	callerKeys = []string{"id-range", "id-exclude", "answer", "answer-after"}
	// callerName is user@realm, with !token for a token.
	callerName = regexp.MustCompile(`^[^\s:/]+@[A-Za-z][\w.-]+(![A-Za-z][\w.-]*)?$`)
	keyShaped  = regexp.MustCompile(`^[\pL\d<_ .-]{1,31}$`)
)

// yamlFile reads nodes, not Go values: that keeps line numbers, and YAML never
// gets to take a fingerprint for a number.
type yamlFile struct{ path string }

func readFile(path entry) (layer, map[string]Caller, error) {
	data, err := readSmallFile(path.value)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: cannot read %q (%w): check the path and its permissions", path.origin, path.value, err)
	}
	f := yamlFile{path: path.value}
	root, err := f.parse(data)
	if err != nil {
		return nil, nil, err
	}
	known := []string{callersKey}
	settings := map[string]setting{}
	for _, st := range spellings() {
		known, settings[st.name] = append(known, st.name), st
	}
	found := layer{}
	var callers map[string]Caller
	err = f.eachKey(root, known, func(key, node *yaml.Node) (err error) {
		if key.Value == callersKey {
			callers, err = f.callers(node)
			return err
		}
		value, err := f.text(key, node, settings[key.Value].list)
		found.add(key.Value, entry{value: value, origin: f.at(key) + ": " + key.Value, dir: filepath.Dir(f.path)})
		return err
	})
	return found, callers, err
}

// parse returns the file's one document, or an empty mapping.
func (f yamlFile) parse(data []byte) (*yaml.Node, error) {
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			if root == nil {
				root = &yaml.Node{Kind: yaml.MappingNode}
			}
			return root, nil
		case err != nil:
			return nil, fmt.Errorf("%s is not valid YAML: %s", f.path, explainSyntax(err))
		case isNull(document.Content[0]):
		case root != nil:
			return nil, fmt.Errorf("%s: a second YAML document starts here: remove the --- line", f.at(&document))
		default:
			root = document.Content[0]
		}
	}
}

func explainSyntax(err error) string {
	cause := strings.TrimPrefix(err.Error(), "yaml: ")
	switch {
	case strings.Contains(cause, "unknown anchor"):
		// The library quotes the text, which may be a secret that starts with *.
		return "a value starts with * but names no anchor: put it in quotes"
	case strings.Contains(cause, "UTF-8"), strings.Contains(cause, "control characters"):
		return cause + ": save the file as UTF-8"
	}
	return cause + ": use plain spaces, not tabs or no-break spaces, and quote values such as \"[::1]:8006\""
}

// eachKey visits a mapping. With known nil, any key is allowed.
func (f yamlFile) eachKey(mapping *yaml.Node, known []string, visit func(key, value *yaml.Node) error) error {
	if isNull(mapping) {
		return nil
	}
	if mapping.Kind != yaml.MappingNode {
		return fmt.Errorf("%s: expected lines of the form \"key: value\", with a space after the colon", f.at(mapping))
	}
	seen := map[string]int{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key := resolve(pair[0])
		if known != nil && !slices.Contains(known, key.Value) {
			// A line with a misplaced colon makes a key of its value.
			shown := ""
			if keyShaped.MatchString(key.Value) {
				shown = fmt.Sprintf(" %q", key.Value)
			}
			return fmt.Errorf("%s: unknown key%s: did you mean %q?", f.at(key), shown, Nearest(key.Value, known))
		}
		if line, ok := seen[key.Value]; ok {
			return fmt.Errorf("%s: %s is already set on line %d: keep one", f.at(key), quote(key.Value), line)
		}
		seen[key.Value] = key.Line
		if err := visit(key, resolve(pair[1])); err != nil {
			return err
		}
	}
	return nil
}

// text renders a value as it would be typed in a flag.
func (f yamlFile) text(key, node *yaml.Node, list bool) (string, error) {
	if node.Kind == yaml.ScalarNode {
		if isNull(node) {
			return "", nil
		}
		return strings.TrimSpace(node.Value), nil
	}
	if !list {
		return "", fmt.Errorf("%s: %s takes one value: put it in quotes if it has brackets or braces", f.at(key), key.Value)
	}
	var items []string
	step := 1
	if node.Kind == yaml.MappingNode {
		step = 2
	}
	for group := range slices.Chunk(node.Content, step) {
		var parts []string
		for _, part := range group {
			if part = resolve(part); part.Kind != yaml.ScalarNode {
				return "", fmt.Errorf("%s: %s takes a flat list: put each item in quotes", f.at(part), key.Value)
			}
			parts = append(parts, part.Value)
		}
		items = append(items, strings.Join(parts, "="))
	}
	return strings.Join(items, ","), nil
}

func (f yamlFile) callers(mapping *yaml.Node) (map[string]Caller, error) {
	callers := map[string]Caller{}
	err := f.eachKey(mapping, nil, func(name, body *yaml.Node) error {
		if !callerName.MatchString(name.Value) {
			return fmt.Errorf("%s: not a caller: write a user as name@pve, or a token as name@pve!id without its secret", f.at(name))
		}
		var caller Caller
		err := f.eachKey(body, callerKeys, func(key, node *yaml.Node) error {
			value, err := f.text(key, node, key.Value == "id-exclude")
			if err != nil || value == "" {
				return err
			}
			if err := caller.set(key.Value, value); err != nil {
				return fmt.Errorf("%s: %s: %w", f.at(key), key.Value, err)
			}
			return nil
		})
		if err != nil {
			return err
		}
		if err := caller.validate(); err != nil {
			return fmt.Errorf("%s: %w", f.at(name), err)
		}
		callers[name.Value] = caller
		return nil
	})
	return callers, err
}

func (c *Caller) set(key, value string) (err error) {
	switch key {
	case "id-range":
		c.IDs.Range, err = parseRange(value)
	case "id-exclude":
		c.IDs.Exclude, err = parseSpans(value)
	case "answer":
		c.Answer, err = choose(value, []string{"hold", "task"})
	case "answer-after":
		c.AnswerAfter, err = parseDuration(value)
	}
	return err
}

func (c Caller) validate() error {
	if c.Answer == "hold" && c.AnswerAfter != 0 {
		return errors.New("answer-after does nothing with \"answer: hold\": remove one")
	}
	return c.IDs.validate()
}

func (f yamlFile) at(node *yaml.Node) string { return fmt.Sprintf("%s line %d", f.path, node.Line) }

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
