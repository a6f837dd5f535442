package config

// A reach says what a reload does with a setting.
type reach int

const (
	// atStart applies only after a restart.
	atStart reach = iota
	// local applies at once, and may differ between replicas.
	local
	// rule applies at once, and replicas should agree on it.
	rule
)

// Changes names the settings whose value in next differs: those that a reload applies, and those that need a restart.
func (s Settings) Changes(next Settings) (live, restart []string) {
	after := next.everything()
	for i, st := range s.everything() {
		switch {
		case st.show() == after[i].show():
		case st.reach == atStart:
			restart = append(restart, st.name)
		default:
			live = append(live, st.name)
		}
	}
	return live, restart
}

// Rules returns, by name, the values that replicas should agree on.
func (s Settings) Rules() map[string]string {
	values := map[string]string{}
	for _, st := range s.everything() {
		if st.reach == rule {
			values[st.name] = st.show()
		}
	}
	return values
}

// everything is the table and the callers, which only the file can set.
func (s *Settings) everything() []setting {
	return append(s.table(), setting{name: callersKey, reach: rule, field: one(&s.Callers, nil)})
}
