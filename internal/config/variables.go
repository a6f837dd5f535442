package config

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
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

// readVariables returns the variables that it knows even if one is misspelt.
func readVariables(env map[string]string) (found source, err error) {
	names := map[string]string{}
	for _, st := range append(spellings(), configFile) {
		names[st.variable()] = st.name
	}
	found = source{}
	for _, variable := range slices.Sorted(maps.Keys(env)) {
		value := unquote(env[variable])
		if !strings.HasPrefix(variable, variablePrefix) || value == "" {
			continue
		}
		if name, ok := names[variable]; ok {
			found.add(name, variable, "", value)
		} else if near := Nearest(variable, slices.Sorted(maps.Keys(names))); distance(variable, near) <= typoDistance {
			err = cmp.Or(err, error(misspelt{fmt.Errorf("unknown variable %q: did you mean %s?", variable, near), names[near]}))
		}
	}
	return found, err
}

// publicVariables returns what the flags and variables set, without the secrets, and with every path in full.
func (l loader) publicVariables() []string {
	variables := []string{}
	for _, st := range append(new(Settings).table(), configFile) {
		if st.secret || !slices.ContainsFunc(l.sources, func(from source) bool { return from[st.name].values != nil }) {
			continue
		}
		e, _ := l.find(st) // It fails only for a secret.
		value := strings.Join(e.values, ",")
		if path, err := filepath.Abs(value); err == nil && (st.arg == argFile || st.arg == argDir) {
			value = path
		}
		variables = append(variables, st.variable()+"="+value)
	}
	return variables
}

// Variables returns the PVEGATE_* variables with which another process on this machine would load the
// same settings, apart from the secrets that were given as flags or variables.
func (s Settings) Variables() []string { return s.variables }

// Over returns environ on top of some defaults. An empty variable counts as unset, so it hides none of them.
func Over(defaults, environ []string) []string {
	return append(slices.Clip(defaults), slices.DeleteFunc(slices.Clone(environ), func(pair string) bool {
		_, value, _ := strings.Cut(pair, "=")
		return unquote(value) == ""
	})...)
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
