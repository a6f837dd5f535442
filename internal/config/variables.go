package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// typoDistance is how near an unknown variable must be to a known one to count
// as a mistake. Others are left alone: Kubernetes injects PVEGATE_PORT and its
// kin for a Service named pvegate, and the client commands have their own.
const typoDistance = 2

func environment(environ []string) map[string]string {
	env := make(map[string]string, len(environ))
	for _, pair := range environ {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = value
	}
	return env
}

func readVariables(env map[string]string) (source, error) {
	names := map[string]string{}
	for _, st := range append(spellings(), configFile) {
		names[st.variable()] = st.name
	}
	found := source{}
	for _, variable := range slices.Sorted(maps.Keys(env)) {
		value := unquote(env[variable])
		if !strings.HasPrefix(variable, variablePrefix) || value == "" {
			continue
		}
		if name, ok := names[variable]; ok {
			found.add(name, variable, "", value)
		} else if near := Nearest(variable, slices.Sorted(maps.Keys(names))); distance(variable, near) <= typoDistance {
			return nil, fmt.Errorf("unknown variable %q: did you mean %s?", variable, near)
		}
	}
	return found, nil
}

// unquote undoes what `docker run --env-file` and editors leave on a value.
func unquote(value string) string {
	value = strings.TrimSpace(value)
	for _, pair := range [][2]string{{`"`, `"`}, {`'`, `'`}, {"“", "”"}, {"‘", "’"}} {
		if rest, ok := strings.CutPrefix(value, pair[0]); ok {
			if inner, ok := strings.CutSuffix(rest, pair[1]); ok {
				return strings.TrimSpace(inner)
			}
		}
	}
	return value
}
