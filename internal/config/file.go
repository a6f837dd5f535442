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
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

var keyShaped = regexp.MustCompile(`^[\pL\d<_ .-]+$`)

// yamlFile reads nodes, not Go values: that keeps line numbers, and YAML never
// gets to take a fingerprint for a number.
type yamlFile struct{ path string }

func readFile(path, origin string) (found source, callers map[string]Caller, err error) {
	if path = fileIn(path); path == "" {
		return nil, nil, nil
	}
	data, err := readSmallFile(path)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: cannot read %q (%w): check the path and its permissions", origin, path, err)
	}
	return yamlFile{path: path}.read(data)
}

func (f yamlFile) read(data []byte) (found source, callers map[string]Caller, err error) {
	found = source{}
	root, err := f.parse(data)
	if err != nil {
		return nil, nil, err
	}
	err = f.eachKey(root, append([]setting{{name: callersKey}}, spellings()...), func(st setting, key, node *yaml.Node) (err error) {
		if st.name == callersKey {
			callers, err = f.callers(node)
			return err
		}
		return f.add(found, st, key, node)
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

// eachKey visits a mapping, with the setting that each key names. With known nil, any key is allowed.
func (f yamlFile) eachKey(mapping *yaml.Node, known []setting, visit func(st setting, key, value *yaml.Node) error) error {
	if mapping.Kind != yaml.MappingNode && !isNull(mapping) {
		return fmt.Errorf("%s: expected lines of the form \"key: value\", with a space after the colon", f.at(mapping))
	}
	var names []string
	settings, seen := map[string]setting{}, map[string]int{}
	for _, st := range known {
		names, settings[st.name] = append(names, st.name), st
	}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key := resolve(pair[0])
		if known != nil && !slices.Contains(names, key.Value) {
			// A line with a misplaced colon makes a key of its value, which may be a secret.
			shown := ""
			if utf8.RuneCountInString(key.Value) < 32 && keyShaped.MatchString(key.Value) {
				shown = fmt.Sprintf(" %q", key.Value)
			}
			near := Nearest(key.Value, names)
			err := fmt.Errorf("%s: unknown key%s: did you mean %q?", f.at(key), shown, near)
			if distance(key.Value, near) <= typoDistance {
				return misspelt{err, near}
			}
			return err
		}
		if line, ok := seen[key.Value]; ok {
			return fmt.Errorf("%s: %s is already set on line %d: keep one", f.at(key), quote(key.Value), line)
		}
		seen[key.Value] = key.Line
		if err := visit(settings[key.Value], key, resolve(pair[1])); err != nil {
			return err
		}
	}
	return nil
}

// add enters a key's value or, for a list, its items. A mapping is a list of NAME=VALUE.
func (f yamlFile) add(found source, st setting, key, node *yaml.Node) error {
	var values []string
	if node.Kind != yaml.ScalarNode && !st.list {
		return fmt.Errorf("%s: %s takes one value: put it in quotes if it has brackets or braces", f.at(key), st.name)
	} else if !isNull(node) {
		values = []string{node.Value}
	}
	for i, item := range node.Content {
		if item = resolve(item); item.Kind != yaml.ScalarNode {
			return fmt.Errorf("%s: %s takes a flat list: put each item in quotes", f.at(item), st.name)
		}
		if node.Kind == yaml.MappingNode && i%2 == 1 {
			values[len(values)-1] += "=" + item.Value
		} else {
			values = append(values, item.Value)
		}
	}
	found.add(st.name, f.at(key)+": "+st.name, filepath.Dir(f.path), values...)
	return nil
}

func (f yamlFile) at(node *yaml.Node) string { return fmt.Sprintf("%s line %d", f.path, node.Line) }

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
